"""Compares ways to choose a harness's actions for a frozen model: by task score, maturity and calls.

The harness is that of `examples/control/`, or the base of a public set with the decision points that `control` adds.
The script and the forced check learn nothing. For each seed, the other three learn from one and the same buffer.
Replies are kept in --out, so a request is computed once, and the same command resumes.
"""

import argparse
import asyncio
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import fmean
from typing import Any

from learning.arms import EXAMPLES, PUBLIC, public_set, require_tasks
from learning.table import markdown
from searching.memo import Memo

import harnessdsl
from harnessdsl.controllers.decision_points import with_decision_points
from harnessdsl.files import write_json
from harnessdsl.language import ast
from harnessdsl.language.program import Program
from harnessdsl.language.snippets import parse_items
from harnessdsl.runs.habits import maturity_score
from harnessdsl.runs.maturity import judgements
from harnessdsl.runs.scores import Scores
from harnessdsl.runs.statistics import estimate
from harnessdsl.runs.store import EpisodeKey, Store
from harnessdsl.session.derived import write_derived
from harnessdsl.session.options.methods import ControlOptions
from harnessdsl.session.options.models import ModelOptions
from harnessdsl.session.roles import make_policy
from harnessdsl.session.setup import prepare

GENERATED = "generated"
PUBLIC_TASKS = 100
"""Of each split."""
LEARNERS = {"behaviour cloning": {"method": "bc"}, "AWR, as in the paper": {"correction": 0}, "AWR": {}}
BOUNDS = {"success": (0, 1), "maturity": (-1, 1), "calls": (0, 7), "checks": (0, 7)}

Figures = dict[str, dict[str, float]]
"""Each measure's value on each task."""


def with_forced_check(program: Program, *, derived: bool) -> Program:
    """The script with `check` as its first option: every draft is checked, and one that fails is repaired."""
    (passed,) = parse_items("workflow", "if len(chosen.next) > 0 and coverage != false { }")

    def force(node: ast.Node) -> ast.Node:
        if derived and isinstance(node, ast.Option) and node.name.value == "submit":
            return node.but(when=passed.condition)
        if not isinstance(node, ast.Choose):
            return node
        options = sorted(node.body.all(ast.Option), key=lambda option: option.name.value != "check")
        return node.but(body=node.body.but(items=tuple(options)))

    return program.with_harness(ast.rewrite(program.harness, force))


def harness_of(setting: str) -> tuple[Path, dict[str, Any]]:
    if setting == GENERATED:
        return EXAMPLES / "control/solver.harness", {}
    require_tasks(setting)
    base, options = public_set(setting)
    return base, options | {"limit": PUBLIC_TASKS}


def figures(folder: Path, split: str) -> Figures:
    """Of the controller that the folder has just scored, or else of its one harness."""
    with closing(Store(folder, read_only=True)) as store:
        harness = list(store.recall("members") or store.sources())[-1]
        tasks = [task for task in store.tasks() if task.split == split]
        scores = Scores(tasks, store.scores(harness), harness).only(task.id for task in tasks)
        events = judgements(store, scores)
        steps = {each.task: store.actions(EpisodeKey(harness, each.task, each.sample)) for each in events}
    return {
        "success": scores.by_task,
        "maturity": {score.task: maturity_score(fired) for score, fired in events.items()},
        "calls": {score.task: score.model_calls for score in events},
        "checks": {task: sum(event.response == "check" for event in own) for task, own in steps.items()},
    }


async def play(flags: argparse.Namespace) -> dict[str, list[Figures]]:
    """For each method, the figures of each seed."""
    (harness, shared), derived = harness_of(flags.setting), flags.setting != GENERATED
    setup = prepare(ControlOptions, harness, shared)
    script = with_decision_points(setup.program, setup.signature) if derived else setup.program
    files = {"script": flags.out / "script.harness", "forced check": flags.out / "forced.harness"}
    write_derived(script, files["script"])
    write_derived(with_forced_check(script, derived=derived), files["forced check"])
    chosen = ModelOptions(model=flags.model or setup.options.model, base_url=flags.base_url, dtype=flags.dtype)
    policy = make_policy(chosen)
    model = Memo(policy, flags.out / "memo.sqlite")
    shared |= {"model": model, "split": flags.split, "controller": "none", "limit": flags.limit or shared.get("limit")}
    results = defaultdict(list)
    try:
        await model.start()  # So that it stays loaded between the runs.
        for method, file in files.items():
            run = await harnessdsl.run_async(file, out=flags.out / f"{file.stem}-{flags.split}", **shared)
            results[method].append(figures(run.out, flags.split))
        for seed in flags.seed or (0, 1, 2):
            for method, options in LEARNERS.items():
                out = flags.out / f"seed-{seed}"
                learned = await harnessdsl.control_async(harness, seed=seed, out=out, **shared, **options)
                results[method].append(figures(out, flags.split))
                print(f"seed {seed}, {method}: {learned.success_rate:.1%}", *learned.warnings, flush=True)
            print(f"seed {seed}: {learned.support}, {learned.cost}", flush=True)
    finally:
        await model.close()
    return results


def cell(seeds: list[Figures], measure: str, against: list[Figures] | None = None) -> str:
    """The mean over seeds with its interval over tasks, or the paired difference from another method."""

    def on(task: str, runs: list[Figures]) -> float:
        return fmean(run[measure][task] for run in runs)

    low, high = BOUNDS[measure]
    tasks = sorted(set.intersection(*(set(run[measure]) for run in [*seeds, *(against or ())])))
    values = [[on(task, seeds) - (on(task, against) if against else 0)] for task in tasks]
    found = estimate(values, (low - high, high - low) if against else (low, high))
    scale, form = (100, ".1f") if measure == "success" else (1, ".2f")
    return "{} ({} to {})".format(*(format(scale * x, ("+z" if against else "") + form) for x in found))


def tables(results: dict[str, list[Figures]]) -> str:
    def table(title: str, rows: dict[str, list[str]], *extra: str) -> str:
        head = [title, "Success, %", "Maturity", "Model calls", "Checks", *extra]
        return markdown(head, [[name, *cells] for name, cells in rows.items()])

    def each(seeds: list[Figures]) -> str:
        return ", ".join(f"{100 * fmean(run['success'].values()):.1f}" for run in seeds)

    own = {method: [*(cell(seeds, measure) for measure in BOUNDS), each(seeds)] for method, seeds in results.items()}
    others = {method: seeds for method, seeds in results.items() if method != "AWR"}
    gains = {method: [cell(results["AWR"], measure, seeds) for measure in BOUNDS] for method, seeds in others.items()}
    return f"{table('Method', own, 'Each seed')}\n\n{table('AWR, less', gains)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--setting", choices=(GENERATED, *PUBLIC), default=GENERATED)
    parser.add_argument("--split", choices=("validation", "test"), default="test", help="the tasks that score")
    parser.add_argument("--seed", action="append", type=int, help="repeatable; 0, 1 and 2 by default")
    parser.add_argument("--limit", type=int, help="at most this many tasks of each split")
    parser.add_argument("--model", help="that of the example by default, or else the built-in one")
    parser.add_argument("--base-url")
    parser.add_argument("--dtype", help="of a local model")
    parser.add_argument("--out", type=Path, help="[runs/benchmarks/control/SETTING]")
    flags = parser.parse_args()
    flags.out = flags.out or Path("runs/benchmarks/control", flags.setting)
    try:
        results = asyncio.run(play(flags))
    except harnessdsl.HarnessError as error:
        raise SystemExit(f"error: {error}") from None
    write_json(flags.out / f"{flags.split}.json", {"version": 1, "results": results}, indent=None)
    print(tables(results))


if __name__ == "__main__":
    main()
