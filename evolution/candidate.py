"""A harness in the search, with where it came from and how it did."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import unified_diff

from harnessdsl.language.program import Program
from harnessdsl.runs.scores import Scores


@dataclass(eq=False)
class Candidate:
    number: int
    program: Program
    parents: Sequence["Candidate"] = ()
    operator: str = "base"
    direction: str = ""
    validation: Scores | None = None
    """None unless it did well enough on training tasks to be validated."""

    @property
    def label(self) -> str:
        return f"#{self.number} {self.operator}" if self.parents else "the base"


def diff(old: Program, new: Program, names: tuple[str, str] = ("base", "best"), context: int = 2) -> str:
    lines = unified_diff(old.source.split("\n"), new.source.split("\n"), *names, n=context, lineterm="")
    return "\n".join(lines)
