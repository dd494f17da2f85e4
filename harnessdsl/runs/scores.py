"""The few figures of each episode that scoring and searching need."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from harnessdsl.runs.statistics import Estimate, estimate
from harnessdsl.runtime.episode import Episode
from harnessdsl.runtime.vocabulary import Ending, Task


class Score(NamedTuple):
    task: str
    sample: int
    ending: Ending
    success: bool | None
    reward: float | None
    model_calls: int
    input_tokens: int
    output_tokens: int
    error: str

    @classmethod
    def of(cls, episode: Episode) -> "Score":
        replies, grade = [reply for _, reply in episode.exchanges], episode.grade
        return cls(
            episode.task_id,
            episode.sample,
            episode.ending,
            bool(grade.success) if grade else None,
            grade.reward if grade else None,
            len(replies),
            sum(reply.usage.input_tokens for reply in replies),
            sum(reply.usage.output_tokens for reply in replies),
            episode.error,
        )


@dataclass(frozen=True)
class Scores:
    """One harness's episodes on some tasks, in task order. Unscored episodes are in no mean."""

    tasks: Sequence[Task]
    episodes: Sequence[Score]

    @cached_property
    def scored(self) -> list[Score]:
        return [score for score in self.episodes if score.success is not None]

    @cached_property
    def by_task(self) -> dict[str, float]:
        """The share of each scored task's samples that succeeded."""
        samples = defaultdict(list)
        for score in self.scored:
            samples[score.task].append(bool(score.success))
        return {task: fmean(outcomes) for task, outcomes in samples.items()}

    @property
    def success_rate(self) -> float:
        return _mean(self.by_task.values())

    @property
    def mean_reward(self) -> float:
        return _mean(score.reward or 0.0 for score in self.scored)

    @property
    def mean_calls(self) -> float:
        return _mean(score.model_calls for score in self.scored)

    @property
    def mean_input_tokens(self) -> float:
        return _mean(score.input_tokens for score in self.scored)

    @property
    def mean_output_tokens(self) -> float:
        return _mean(score.output_tokens for score in self.scored)

    @property
    def mean_tokens(self) -> float:
        return self.mean_input_tokens + self.mean_output_tokens

    def only(self, task_ids: Iterable[str]) -> "Scores":
        kept = set(task_ids)
        return Scores([task for task in self.tasks if task.id in kept], [s for s in self.episodes if s.task in kept])

    def success(self) -> Estimate:
        return self._estimate(self.by_task, (0, 1))

    def gain_over(self, other: "Scores") -> Estimate:
        """The paired difference in success, on the tasks that both have scored."""
        gains = {task: value - other.by_task[task] for task, value in self.by_task.items() if task in other.by_task}
        return self._estimate(gains, (-1, 1))

    def _estimate(self, values: dict[str, float], bounds: tuple[float, float]) -> Estimate:
        groups = defaultdict(list)
        for task in self.tasks:
            if task.id in values:
                groups[task.group, task.id if task.group is None else None].append(values[task.id])
        return estimate(list(groups.values()), bounds)


def _mean(values: Iterable[float]) -> float:
    return fmean(list(values) or [0.0])
