"""What a mutation may learn from. All of it comes from training tasks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from harnessdsl.evolution.diagnosis import Cause, diagnose
from harnessdsl.language.program import Program
from harnessdsl.runtime.episode import Episode
from harnessdsl.runtime.interfaces import Abilities
from harnessdsl.runtime.vocabulary import Task
from harnessdsl.signature import Signature


@dataclass(frozen=True)
class Evidence:
    parent: Program
    episodes: Sequence[Episode]
    """The parent's scored episodes."""
    tasks: Mapping[str, Task]
    solutions: Mapping[str, Episode]
    """For each task that some harness has solved, the neatest episode that did. Empty if examples are turned off."""
    signature: Signature
    abilities: Abilities
    hard: frozenset[str] = frozenset()
    """The tasks that an earlier parent failed, and that this one may solve only thanks to its examples."""

    @cached_property
    def failures(self) -> list[tuple[Episode, Cause]]:
        has_tools = bool(self.signature.tools)
        return [(episode, diagnose(episode, has_tools=has_tools)) for episode in self.episodes if not episode.success]

    @cached_property
    def successes(self) -> list[Episode]:
        return [episode for episode in self.episodes if episode.success]

    @cached_property
    def causes(self) -> Counter[Cause]:
        return Counter(cause for _, cause in self.failures)
