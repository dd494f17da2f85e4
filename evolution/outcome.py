"""What a search chose, as plain data. It is stored before the test tasks are opened."""

from dataclasses import dataclass
from typing import Any

from harnessdsl.evolution.candidate import Candidate
from harnessdsl.evolution.search import Search
from harnessdsl.evolution.selection import complementary, ranked
from harnessdsl.language.parser import parse
from harnessdsl.language.program import Program

_POOL_SIZE = 8


@dataclass(frozen=True)
class Member:
    number: int
    operator: str
    direction: str
    parents: list[int]
    fingerprint: str
    validation: float | None
    source: str

    @classmethod
    def of(cls, candidate: Candidate) -> "Member":
        program, parents = candidate.program, [parent.number for parent in candidate.parents]
        score = candidate.validation.success_rate if candidate.validation else None
        return cls(
            candidate.number,
            candidate.operator,
            candidate.direction,
            parents,
            program.fingerprint,
            score,
            program.source,
        )

    def program(self, base: Program) -> Program:
        return base.with_harness(parse(self.source))


@dataclass(frozen=True)
class Outcome:
    pool: list[Member]
    """The winner, then the siblings that solve validation tasks which those before them do not, and the base."""
    candidates: list[Member]
    operators: dict[str, dict[str, int]]
    stopped: str | None

    @classmethod
    def of(cls, search: Search) -> "Outcome":
        pool = complementary([search.winner(), *ranked(search.candidates)], _POOL_SIZE)
        members = [Member.of(candidate) for candidate in dict.fromkeys([*pool, search.candidates[0]])]
        stages = ("refused", "tried", "validated", "best")
        operators = {
            name: {stage: int(counts[stage]) for stage in stages} for name, counts in search.nursery.yields.items()
        }
        return cls(members, [Member.of(candidate) for candidate in search.candidates], operators, search.stopped)

    @classmethod
    def restore(cls, data: dict[str, Any]) -> "Outcome":
        pool, candidates = ([Member(**member) for member in data[name]] for name in ("pool", "candidates"))
        return cls(pool, candidates, data["operators"], data["stopped"])
