"""What a method is given, and what it gives back."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from harnessdsl.evolution.splits import Splits
from harnessdsl.language.program import Program
from harnessdsl.runs.progress import Progress
from harnessdsl.runs.scores import Score
from harnessdsl.runtime.interfaces import Model
from harnessdsl.runtime.vocabulary import Task
from harnessdsl.session.options.search import EvolveOptions
from harnessdsl.session.session import Session, open_session
from harnessdsl.session.setup import Setup, prepare

from .ledger import Ledger


@dataclass(frozen=True)
class Found:
    """The agent that a method ends with."""

    source: str
    play: Callable[[Sequence[Task]], Awaitable[Sequence[Score]]]
    facts: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Problem:
    base: Path
    options: Mapping[str, Any]
    """Those that name the tasks."""
    splits: Splits
    model: Ledger
    """The policy, and the proposer unless a method is given another."""
    seed: int
    calls: int
    """For the policy and the proposer together, a paired test against the base included."""
    folder: Path
    """Empty, and for this search alone."""

    @property
    def search_calls(self) -> int:
        """What is left for a method that has no test of its own, if each test episode takes one call."""
        return max(self.calls - 2 * len(self.splits.test), 0)

    def setup(self, max_calls: int | None = None) -> Setup:
        given = {**self.options, "model": self.model, "seed": self.seed, "max_calls": max_calls}
        return prepare(EvolveOptions, self.base, given)

    def session(
        self, max_calls: int | None = None, proposer: Model | None = None
    ) -> AbstractAsyncContextManager[Session]:
        """An evaluator and callers that pay once for each distinct call, and raise BudgetExhausted at the budget."""
        setup, models = self.setup(max_calls), {"policy": self.model, "proposer": proposer or self.model}
        return open_session(setup, setup.environment.with_stand_ins(), models, {}, self.folder, Progress())

    def found(self, program: Program, **facts: Any) -> Found:
        async def play(tasks: Sequence[Task]) -> Sequence[Score]:
            async with replace(self, folder=self.folder / "test").session() as session:
                (scores,) = await session.evaluator.evaluate([program], tasks, "test")
            return scores.episodes

        return Found(program.source, play, facts)


Method: TypeAlias = Callable[[Problem], Awaitable[Found]]
