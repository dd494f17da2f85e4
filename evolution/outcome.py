"""What a search chose, as plain data. It is stored before the test tasks are opened."""

from dataclasses import dataclass, field, replace
from typing import Any

from harnessdsl.evolution.candidate import Candidate
from harnessdsl.language.parser import parse
from harnessdsl.language.program import Program


@dataclass(frozen=True)
class Member:
    number: int
    operator: str
    direction: str
    parents: list[int]
    fingerprint: str
    validation: float | None
    """Its success on all the validation tasks. None if it did not run them all."""
    source: str
    round: int = 0
    calls: int = 0
    """All the calls that the search had paid for when it had done with this candidate."""
    fate: str = ""
    """In a few words, such as "dropped in its trial", "outrun in validation" or "validated"."""
    tried: int = 0
    """The training tasks of its trial."""
    mended: int = 0
    """Those that its parent failed and it solves."""
    broken: int = 0
    tokens: float | None = None
    """The mean of a validation episode."""
    merit: float = 0.0
    """What its trial and those of its ancestors gained on training tasks."""
    changed_lines: int | None = None
    """In the pool, its locality: the lines in its diff from the base."""
    alone: float | None = None
    """In the pool, its complementarity: the validation episodes that neither the base nor another sibling solves."""
    money: float | None = None
    """The mean of a validation episode, where the search had several priced models."""

    @property
    def cost(self) -> float:
        """What the front is by."""
        return (self.tokens or 0) if self.money is None else self.money

    @classmethod
    def of(cls, candidate: Candidate) -> "Member":
        program, scores = candidate.program, candidate.validation
        copied = ("number", "operator", "round", "calls", "tried", "broken", "merit")
        return cls(
            parents=[parent.number for parent in candidate.parents],
            fingerprint=program.fingerprint,
            validation=scores.success_rate if scores else None,
            tokens=scores.mean_tokens if scores else None,
            money=candidate.cost if scores and candidate.base.price else None,
            source=program.source,
            direction=candidate.rationale,
            fate=candidate.status,
            mended=candidate.fixed,
            **{name: getattr(candidate, name) for name in copied},
        )

    def candidate(self, base: Program, parents: list[Candidate]) -> Candidate:
        """Without its scores."""
        return Candidate(
            self.number,
            self.program(base),
            parents,
            self.operator,
            self.direction,
            round=self.round,
            status=self.fate,
            tried=self.tried,
            fixed=self.mended,
            broken=self.broken,
            merit=self.merit,
        )

    def program(self, base: Program) -> Program:
        return base.with_harness(parse(self.source))


@dataclass(frozen=True)
class Repair:
    """A repair direction. The children that were aimed at it have its name as their `direction`."""

    round: int
    parent: int
    name: str
    cause: str
    tasks: list[str]


@dataclass(frozen=True)
class Milestone:
    """From this many paid calls on, this candidate would have been the winner."""

    calls: int
    number: int
    validation: float


@dataclass(frozen=True)
class Outcome:
    pool: list[Member]
    """The winner, its siblings and the base."""
    candidates: list[Member]
    operators: dict[str, dict[str, int]]
    stopped: str | None
    mode: str = "pool"
    directions: list[Repair] = field(default_factory=list)
    history: list[Milestone] = field(default_factory=list)
    front: list[int] = field(default_factory=list)
    """The candidates that no other beats in both validation success and cost."""
    logbook: list[dict[str, float]] = field(default_factory=list)
    """After each round: the calls so far, and the best and mean validation scores of the validated candidates."""

    @classmethod
    def restore(cls, data: dict[str, Any]) -> "Outcome":
        pool, candidates = ([Member(**member) for member in data[name]] for name in ("pool", "candidates"))
        directions = [Repair(**direction) for direction in data.get("directions", ())]
        history = [Milestone(**milestone) for milestone in data.get("history", ())]
        return replace(cls(**data), pool=pool, candidates=candidates, directions=directions, history=history)
