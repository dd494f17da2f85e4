"""A paired trial of a child against its baseline: which tasks to run first, and the estimated gain."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

from harnessdsl.evolution.candidate import Candidate, TaskScore
from harnessdsl.evolution.evaluation import CandidateEvaluator
from harnessdsl.runs.quoting import unseen
from harnessdsl.runtime.vocabulary import Task

TRIAL_TASKS = 30
_TRIAL_SOLVED = 10


@dataclass(frozen=True, eq=False)
class PairedTrial:
    child: Candidate
    baseline: Candidate
    twins: Mapping[str, Candidate]
    """For each task on which the child never diverges from a relative, that relative."""
    strata: Sequence[Sequence[Task]]
    """The other tasks: those that the baseline fails, and those that it solves."""
    order: Sequence[Task]
    """The tasks to run, the most telling first."""

    @classmethod
    def of(
        cls, child: Candidate, tasks: Sequence[Task], evaluator: CandidateEvaluator, baseline: Candidate | None = None
    ) -> "PairedTrial":
        """Any batch has failed and solved tasks in the proportion of the whole."""
        baseline = baseline or child.baseline
        before = baseline.task_scores
        tasks = [task for task in tasks if task.id in before]
        twins = {task.id: twin for task in tasks if (twin := evaluator.twin(child, task))}
        failed = [task for task in tasks if task.id not in twins and before[task.id].success < 1]
        solved = [task for task in tasks if task.id not in twins and before[task.id].success == 1]
        return cls(child, baseline, twins, (failed, solved), _interleave((failed, len(failed)), (solved, len(solved))))

    @classmethod
    def in_training(cls, child: Candidate, tasks: Sequence[Task], evaluator: CandidateEvaluator) -> "PairedTrial":
        """Two failed tasks for each solved one, those of the child's direction first."""
        targets = child.direction.tasks if child.direction else ()
        tasks = sorted(unseen(child.program, tasks), key=lambda task: task.id not in targets)
        trial = cls.of(child, tasks, evaluator)
        failed, solved = trial.strata
        order = _interleave((failed, 2), (solved[:_TRIAL_SOLVED], 1))
        order += [] if evaluator.ablations.racing else [task for task in tasks if task.id in trial.twins]
        return cls(child, trial.baseline, trial.twins, trial.strata, order[:TRIAL_TASKS])

    def left(self, batch: int | None = None) -> list[Task]:
        return [task for task in self.order[:batch] if task.id not in self.child.episodes]

    @property
    def gain(self) -> float:
        """Over the baseline, in fitness on the whole split."""
        return self._change(attrgetter("fitness"))

    @property
    def extra_cost(self) -> float:
        return self._change(attrgetter("cost"))

    @property
    def fixed(self) -> list[str]:
        return [
            key for key, score in self.task_scores.items() if score.success > self.baseline.task_scores[key].success
        ]

    @property
    def broken(self) -> list[str]:
        return [
            key for key, score in self.task_scores.items() if score.success < self.baseline.task_scores[key].success
        ]

    @property
    def task_scores(self) -> dict[str, TaskScore]:
        """The child's, on the tasks that it has run or that a twin speaks for."""
        own = self.child.task_scores
        run = {task.id: own[task.id] for stratum in self.strata for task in stratum if task.id in own}
        return {key: twin.task_scores[key] for key, twin in self.twins.items()} | run

    @property
    def scoreless(self) -> bool:
        """It was refused, or it has run and no episode could be scored."""
        scores = [score for own in self.child.episodes.values() for score in own]
        return self.child.given_up or (bool(scores) and all(score.success is None for score in scores))

    def _change(self, measure: Callable[[TaskScore], float]) -> float:
        """The tasks of a stratum that were not run count as those that were, shrunk by one task of no change."""
        changes = {
            key: measure(score) - measure(self.baseline.task_scores[key]) for key, score in self.task_scores.items()
        }
        total = sum(changes[key] for key in self.twins)
        for stratum in self.strata:
            seen = [changes[task.id] for task in stratum if task.id in changes]
            total += sum(seen) * (len(stratum) + 1) / (len(seen) + 1)
        return round(total / max(len(self.twins) + sum(map(len, self.strata)), 1), 12)


def _interleave(*parts: tuple[Sequence[Task], int]) -> list[Task]:
    """The tasks of each part, at that part's pace."""
    turns = [((place + 0.5) / pace, task) for tasks, pace in parts for place, task in enumerate(tasks)]
    return [task for _, task in sorted(turns, key=lambda turn: turn[0])]
