"""A child's first try, on a few of the training tasks that its parent failed and a few that it solved."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from harnessdsl.evolution.admission import quoted
from harnessdsl.evolution.selection import advantage
from harnessdsl.language.program import Program
from harnessdsl.runs.scores import Scores
from harnessdsl.runtime.vocabulary import Task

TRIAL_TASKS = 24


class Verdict(NamedTuple):
    gain: float
    """In success over all training tasks, as the sample suggests."""
    promising: bool
    """It mends more of the sample than it breaks."""


@dataclass(frozen=True)
class Trial:
    parent: Scores
    strata: Sequence[tuple[int, Sequence[Task]]]
    """For the failed tasks and for the solved: how many there are, and those that were drawn."""

    @classmethod
    def draw(cls, parent: Scores, children: Sequence[Program], rng: Random) -> "Trial":
        """A task that some child's example came from is drawn last, since it tells nothing about that child."""
        shown = [task for child in children for task in quoted(child, parent.tasks)]
        tasks = sorted(rng.sample(parent.tasks, len(parent.tasks)), key=shown.count)
        failed = [task for task in tasks if parent.by_task.get(task.id, 1) < 1]
        solved = [task for task in tasks if parent.by_task.get(task.id) == 1]
        from_failed = min(len(failed), max(TRIAL_TASKS // 2, TRIAL_TASKS - len(solved)))
        return cls(parent, [(len(failed), failed[:from_failed]), (len(solved), solved[: TRIAL_TASKS - from_failed])])

    @property
    def tasks(self) -> list[Task]:
        return [task for _, drawn in self.strata for task in drawn]

    def judge(self, scores: Scores) -> Verdict:
        gains = [
            (size, advantage(scores.only(task.id for task in drawn), self.parent)[0]) for size, drawn in self.strata
        ]
        failed, solved = (scores.only(task.id for task in drawn) for _, drawn in self.strata)
        untested = not failed.episodes and advantage(solved, self.parent) >= (
            0,
            0,
        )  # Its examples are all the failures.
        gain = sum(size * gain for size, gain in gains) / len(self.parent.by_task)
        return Verdict(gain, untested or advantage(scores, self.parent) > (0, 0))


def unseen(program: Program, tasks: Sequence[Task]) -> list[Task]:
    """The tasks that none of the harness's own examples came from. Only these are evidence about it."""
    own = quoted(program, tasks)
    return [task for task in tasks if task not in own]
