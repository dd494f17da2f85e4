"""The `gepa` package, evolving the base's system prompt.

Its makers recommend a frontier model for reflection, so it is limited wherever the policy is its proposer.

The set-up is its default: reflective mutation with its own prompt, Pareto selection and minibatches of three. Its FAQ
asks for a budget of 15 to 30 times the validation set and for as many training tasks as can be had, so it validates on
a twentieth of the budget and trains on the other validation tasks too. Its reflections see the grader's
feedback, which gives each task's label, and it is steered by the reward. Merging is off, since it takes two components.
"""

import asyncio
from collections.abc import Coroutine, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import gepa
from gepa.core.callbacks import ValsetEvaluatedEvent
from gepa.core.state import GEPAState

from harnessdsl.errors import BudgetExhausted, HarnessError, InputError, RunError
from harnessdsl.evolution import edits
from harnessdsl.evolution.proposer.traces import trace_lines
from harnessdsl.language import ast
from harnessdsl.language.program import Program
from harnessdsl.runtime.caller import CallSite
from harnessdsl.runtime.episode import Episode
from harnessdsl.runtime.interfaces import Model
from harnessdsl.runtime.splits import select
from harnessdsl.runtime.values import as_text
from harnessdsl.runtime.vocabulary import Ask, Message, Task
from harnessdsl.session.session import Session

from .problem import Found, Problem

T = TypeVar("T")

_CALLS_FOR_EACH_VALIDATION_TASK = 20
_REPLY_TOKENS = 768


async def with_gepa(problem: Problem, iterations: int | None = None, proposer: Model | None = None) -> Found:
    """An iteration on tasks that were all solved before is free, so by default there are no more of them than calls."""
    splits = problem.splits
    system = _system_prompt(problem.setup().program, splits.train)
    validation = select(splits.validation, None, max(problem.search_calls // _CALLS_FOR_EACH_VALIDATION_TASK, 1))
    async with problem.session(problem.search_calls, proposer) as session:
        adapter = Adapter(problem, session, iterations or problem.calls)
        with suppress(BudgetExhausted):
            await asyncio.to_thread(
                gepa.optimize,
                seed_candidate={"system": system},
                trainset=[*splits.train, *(task for task in splits.validation if task not in validation)],
                valset=validation,
                adapter=adapter,
                reflection_lm=adapter.reflect,
                cache_evaluation=True,
                stop_callbacks=adapter.should_stop,
                callbacks=[adapter],
                logger=adapter,
                seed=problem.seed,
            )
            if adapter.failure:
                raise adapter.failure
    return problem.found(adapter.best, reflections=adapter.reflections)


def _system_prompt(base: Program, tasks: Sequence[Task]) -> str:
    """As plain text. It may insert a field that is the same in every task."""

    def text(part: str | ast.Expression | None) -> str:
        match part:
            case str():
                return part
            case ast.Attribute(record=ast.Name(name="task"), field=ast.Word(value=name)):
                if len(values := {as_text(task.fields.get(name)) for task in tasks}) == 1:
                    return values.pop()
        raise InputError("GEPA needs one system prompt to start from", "give the base a `system` clause of plain text")

    system = base.harness.block("prompt").body.one(ast.System)
    return "".join(map(text, system.text.parts if system else [None]))


class Adapter:
    """All that GEPA calls, from its own thread."""

    propose_new_texts = None

    def __init__(self, problem: Problem, session: Session, iterations: int) -> None:
        self._problem, self._session, self._loop = problem, session, asyncio.get_running_loop()
        self._iterations = iterations
        self._base = self.best = problem.setup().program
        self.reflections = 0
        self.failure: HarnessError | None = None
        """Kept here, because GEPA logs what a reflection raises and carries on."""

    def evaluate(
        self, batch: list[Task], candidate: dict[str, str], capture_traces: bool = False
    ) -> gepa.EvaluationBatch[Episode, Any]:
        episodes = self._wait(self._play(self._program(candidate), batch))
        scores = [episode.grade.reward for episode in episodes]
        return gepa.EvaluationBatch([episode.answer for episode in episodes], scores, episodes)

    def make_reflective_dataset(
        self, candidate: dict[str, str], eval_batch: gepa.EvaluationBatch[Episode, Any], components_to_update: list[str]
    ) -> Mapping[str, Sequence[Mapping[str, str]]]:
        return {"system": [_record(episode) for episode in eval_batch.trajectories or ()]}

    def reflect(self, prompt: str) -> str:
        ask = Ask((Message("user", prompt),), max_tokens=_REPLY_TOKENS, purpose="proposer")
        site = CallSite("reflection", 0, self.reflections, "proposer")
        self.reflections += 1
        return self._wait(self._session.callers["proposer"].call(ask, site)).text

    def should_stop(self, gepa_state: GEPAState[Any, int]) -> bool:
        return self.failure is not None or gepa_state.i + 1 >= self._iterations

    def on_valset_evaluated(self, event: ValsetEvaluatedEvent) -> None:
        if event["is_best_program"]:
            self.best = self._program(event["candidate"])

    def log(self, message: str) -> None:
        with (self._problem.folder / "gepa.log").open("a", encoding="utf-8") as file:
            print(message, file=file)

    def _program(self, candidate: dict[str, str]) -> Program:
        base = self._base
        prompt = edits.add(base.harness.block("prompt"), ast.System(text=edits.text(candidate["system"])))
        return base.with_harness(base.harness.with_block(prompt))

    async def _play(self, program: Program, tasks: Sequence[Task]) -> list[Episode]:
        """One episode for each task. A minibatch may hold a task twice."""
        evaluator = self._session.evaluator
        (scores,) = await evaluator.evaluate([program], list({task.id: task for task in tasks}.values()), "gepa")
        if unscored := [score.error for score in scores.episodes if score.success is None]:
            raise RunError(f"GEPA has no place for an unscored episode: {unscored[0]}", "fix that, then run again")
        episodes = {episode.task_id: episode for episode in evaluator.episodes(program, scores)}
        return [episodes[task.id] for task in tasks]

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            return asyncio.run_coroutine_threadsafe(work, self._loop).result()
        except HarnessError as error:
            self.failure = error
            raise


def _record(episode: Episode) -> dict[str, str]:
    """The trace that our own proposer reads, under the headings that GEPA recommends."""
    task, *steps = trace_lines(episode)
    feedback = steps.pop() if episode.grade and episode.grade.feedback else ""
    verdict = "The response is correct." if episode.success else "The response is wrong."
    return {"Inputs": task, "Generated Outputs": "\n".join(steps), "Feedback": f"{verdict}\n{feedback}"}
