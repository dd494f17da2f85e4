"""What a property test found, and how it is told."""

from dataclasses import dataclass
from typing import Literal

from harnessdsl.testing.transcript import Line, literal, render


@dataclass(frozen=True)
class Failure:
    """A broken `require`, or a broken guarantee of the language, which has no place."""

    name: str
    scope: Literal["call", "request", "episode", "guarantee"]
    file: str | None
    line: int | None
    conversation: list[Line]

    def __str__(self) -> str:
        if self.scope == "guarantee":
            head = [f"broken: the guarantee that {self.name}", "  This is a fault in harnessdsl: please report it."]
        else:
            head = [f'broken: require "{self.name}" each {self.scope}', f"  {self.file}:{self.line}"]
        return "\n".join([*map(literal, head), *(f"    {line}" for line in render(self.conversation))])


@dataclass(frozen=True)
class Unreached:
    """A clause that never applied, or a branch that was never taken."""

    clause: str
    file: str
    line: int


@dataclass(frozen=True)
class PropertyResult:
    failures: list[Failure]
    unreached: list[Unreached]
    uncalled: list[str]
    """The environment's tools that no call reached."""
    requirements: int
    guarantees: int
    seed: int
    cases: int
    tasks: int
    """How many the environment gave; the other tasks were generated."""
    replies: int
    tool_calls: int
    denied_calls: int
    endings: dict[str, int]
    """`cut_off` counts the conversations that were too long to finish."""
    warnings: list[str]
    """Those of `check`, as it prints them."""

    @property
    def ok(self) -> bool:
        return not self.failures

    def __str__(self) -> str:
        never = [f"  {literal(each.file)}:{each.line}: {literal(each.clause)}" for each in self.unreached]
        never += [f"  the tool {literal(name)}" for name in self.uncalled]
        parts = [*map(str, self.failures), "\n".join(["never reached:", *never]) if never else "", self._summary()]
        return "\n\n".join(filter(None, parts))

    def _summary(self) -> str:
        checked = f"{_count(self.requirements, 'requirement')} and {_count(self.guarantees, 'guarantee')}"
        tasks = f"the environment's {_count(self.tasks, 'task')} and more" if self.tasks else "generated tasks"
        lines = [
            f"Tried {_count(self.cases, 'generated conversation')} (seed {self.seed}) on {tasks}:",
            f"{_count(self.replies, 'model call')}, {_count(self.tool_calls, 'tool call')} let through"
            f" and {self.denied_calls:,} denied.",
        ]
        if cut := self.endings.get("cut_off"):
            lines.append(f"{_count(cut, 'conversation')} grew too long, and had no ending to check.")
        if self.ok:
            return "\n".join([*lines, f"passed: nothing broke {checked}. That is a search, not a proof."])
        return "\n".join([*lines, f"failed: {len(self.failures)} broken, of {checked}."])


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
