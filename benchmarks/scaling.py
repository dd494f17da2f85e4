"""Compares training on one harness, on 18 random ones and on the design, with equal episodes.

Each policy is scored under the design's held-out harnesses, and, where the tasks have a tool, inside mini-swe-agent,
through `transformers serve`. For a public set, which `harnessdsl data` fetches, the space is derived from its base.
A finished run is not made again.
"""

import asyncio
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil
from learning import runner
from learning.arms import EXAMPLES, PUBLIC, SMALL_POLICY, UNTRAINED, Arm, Result, public_set
from learning.command import main
from outside import agent
from outside.server import serve, whole_model

from harnessdsl.errors import InputError
from harnessdsl.routing.pool import Sibling
from harnessdsl.runs.database import digest
from harnessdsl.runtime.splits import select
from harnessdsl.session.options.methods import TrainOptions
from harnessdsl.session.setup import prepare
from harnessdsl.training.design import Designed
from harnessdsl.training.plan import ADAPTER
from harnessdsl.training.setup import TrainSetup

SIZE = {"updates": 6, "batch": 8, "validate_every": 0, "dtype": "float32"}
RECIPES = {
    UNTRAINED: {},
    "one-harness": {"recipe": "grpo"},
    "random": {"recipe": "scaling", "control": "random"},
    "design": {"recipe": "scaling"},
}
CONTRASTS = [("design", "one-harness"), ("design", "random"), ("random", "one-harness")]
OUTSIDE_TASKS = 32
"""The server answers one at a time, so these cost more than all the tasks under the held-out harnesses."""


def train_and_score(arm: Arm, seed: int, out: Path, develop: bool) -> None:
    trained = runner.run(arm, seed, out, develop, held_out)
    setup = prepare(TrainOptions, arm.base, arm.options_for(TrainOptions))
    if not (job := agent.job_in(setup.environment)):
        return
    path = replace(arm, setting=f"{arm.setting}-outside").path(out, seed)
    tasks = select([task for task in setup.environment.tasks() if task.id in trained.solved], None, OUTSIDE_TASKS)
    inputs = digest(trained.inputs, tasks, job, agent.STEPS)
    if not path.exists():
        adapter, started = arm.path(out, seed).with_suffix("") / ADAPTER, _cpu_seconds()
        policy = setup.options.model.removeprefix("local:") if arm.name == UNTRAINED else str(adapter)
        with whole_model(policy) as model, serve(model) as url:
            scores = asyncio.run(agent.score(job, setup.environment, tasks, model, url))
            seconds = _cpu_seconds() - started
        figures = {"solved": scores.by_task, "episode_tokens": scores.mean_tokens, "inputs": inputs}
        trained.model_copy(update=figures | {"cpu_seconds": seconds}).write(path)
    if Result.read(path).inputs != inputs:
        raise InputError(f"{path} is for other settings or tasks", "remove it, or give another --out")


def held_out(prepared: TrainSetup) -> list[Sibling]:
    return Designed.of(prepared.setup).dealt(prepared.splits.test)


def _cpu_seconds() -> float:
    """Of this process and all below it. Ask while the server runs, since its engine is a process of its own."""
    own = psutil.Process()
    return sum(sum(process.cpu_times()[:4]) for process in (own, *own.children(recursive=True)))


def arms(setting: str, base: Path, options: dict[str, Any]) -> list[Arm]:
    return [Arm(setting, name, base, SIZE | options | recipe, range(3)) for name, recipe in RECIPES.items()]


def public(setting: str) -> list[Arm]:
    base, tasks = public_set(setting)
    return arms(setting, base, tasks | SMALL_POLICY | {"updates": 8, "group_size": 6, "learning_rate": 0.001})


if __name__ == "__main__":
    generated = arms("one-turn", EXAMPLES / "scaling/short.harness", {})
    every = [*generated, *(arm for name in PUBLIC for arm in public(name))]
    main("scaling", __doc__, every, CONTRASTS, train_and_score)
