"""A harness in the search, with where it came from and how it did."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import unified_diff
from statistics import fmean
from typing import NamedTuple

from harnessdsl.evolution.diagnosis import Direction
from harnessdsl.language.cost import worst_case
from harnessdsl.language.program import Program
from harnessdsl.runs.budget import Price
from harnessdsl.runs.scores import Score, Scores
from harnessdsl.runtime.vocabulary import Task

PROPOSER, CROSSOVER, REVISION, MERGE, PRUNE = "proposer", "crossover", "revision", "merge", "prune"
UNTRIED, UNAFFORDABLE, VALIDATED = "not tried", "beyond the budget", "validated"
OPENING = "fitted moves"
SPECIALIST = "specialist"
STEPPING_STONE = "stepping stone"


class TaskScore(NamedTuple):
    """The means of one task's samples."""

    success: float
    reward: float
    cost: float

    @property
    def fitness(self) -> float:
        """Partial credit counts as much as success."""
        return (self.success + self.reward) / 2


@dataclass(eq=False)
class Candidate:
    number: int
    program: Program
    parents: Sequence["Candidate"] = ()
    operator: str = "base"
    rationale: str = ""
    """The failures that it is meant to fix, in words."""
    direction: Direction | None = None
    round: int = 0
    status: str = UNTRIED
    calls: int = 0
    """What the search had paid for when this lost or was validated."""
    tried: int = 0
    """The tasks of its trial, of which it has `fixed` and `broken` some."""
    fixed: int = 0
    broken: int = 0
    merit: float = 0.0
    """What its trial and those of its ancestors have gained over the base."""
    given_up: bool = False
    """The endpoint has refused one of its requests."""
    validation: Scores | None = None
    """None until it has run all the validation tasks."""
    task_scores: dict[str, TaskScore] = field(default_factory=dict)
    """For each task on which the search has run it."""
    episodes: dict[str, list[Score]] = field(default_factory=dict)
    sampled: Mapping[str, float] = field(default_factory=dict)
    """Its success on the validation tasks that it has played once more, at a higher temperature."""
    price: Price | None = None
    """The policy's, on the base of a search that has several priced models. Cost is then money, and not tokens."""

    @property
    def label(self) -> str:
        return f"#{self.number} {self.operator}" if self.parents else "the base"

    @property
    def cost(self) -> float:
        """The mean of a validation episode."""
        return self._cost_of(self.validation.episodes) if self.validation else 0.0

    @property
    def solved(self) -> dict[tuple[str, bool], float]:
        """Its success on each validation task, and with True, in the sampled episode."""
        usual = self.validation.by_task if self.validation else {}
        sides = ((usual, False), (self.sampled, True))
        return {(key, is_sampled): share for side, is_sampled in sides for key, share in side.items() if share}

    @property
    def size(self) -> int:
        return len(self.program.source)

    @property
    def base(self) -> "Candidate":
        return self.parents[0].base if self.parents else self

    @property
    def baseline(self) -> "Candidate":
        """What it must beat: its parent, or what its parent had to beat if that is a draft or a stepping stone."""
        parent = self.parents[0]
        return parent.baseline if self.operator == REVISION or parent.status == STEPPING_STONE else parent

    @property
    def is_proposed(self) -> bool:
        """The proposer wrote it, which may have cost more than all its episodes will."""
        return self.operator == PROPOSER or (self.operator == REVISION and self.parents[0].is_proposed)

    def descends_from(self, other: "Candidate") -> bool:
        return any(parent is other or parent.descends_from(other) for parent in self.parents)

    @property
    def asks_a_model(self) -> bool:
        return worst_case(self.program).model_calls > 0

    def record(self, scores: Scores) -> None:
        """An episode that could not be scored counts as a failure, so that no child gains by crashing the grader."""
        for task in scores.tasks:
            self.episodes[task.id] = []
        for score in scores.episodes:
            self.episodes[score.task].append(score)
        filled = scores.filled(False)
        for key, success in filled.by_task.items():
            self.task_scores[key] = TaskScore(success, filled.rewards[key], self._cost_of(self.episodes[key]))

    def scores(self, tasks: Sequence[Task]) -> Scores:
        """On those of the tasks that it has run."""
        run = [task for task in tasks if task.id in self.episodes]
        return Scores(run, [score for task in run for score in self.episodes[task.id]])

    def _cost_of(self, scores: Sequence[Score]) -> float:
        price = self.base.price
        return fmean([s.spend(price).cost if price else s.input_tokens + s.output_tokens for s in scores] or [0])


def diff(old: Program, new: Program, names: tuple[str, str] = ("base", "best"), context: int = 2) -> str:
    lines = unified_diff(old.source.split("\n"), new.source.split("\n"), *names, n=context, lineterm="")
    return "\n".join(lines)
