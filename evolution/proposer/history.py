"""What the proposer is told of the search so far."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harnessdsl.evolution.candidate import UNTRIED, Candidate, diff
from harnessdsl.evolution.proposer.traces import trace
from harnessdsl.runtime.episode import Episode
from harnessdsl.runtime.history import clip

_LONGEST_HISTORY = 60_000
"""In characters. Past it, the oldest edits keep only their outcomes."""
_BROKEN_SHOWN = 2


@dataclass(frozen=True)
class SearchHistory:
    candidates: Sequence[Candidate]
    """All that have been made, the base first."""
    archive: Sequence[Candidate] = ()
    """The ones to beat."""
    episodes: Callable[[Candidate], Sequence[Episode]] = lambda candidate: ()
    """A candidate's, on training tasks."""
    draft: Candidate | None = None
    """The proposer's own child, if it is to revise that."""
    broken: Sequence[Episode] = ()
    """The draft's episodes on tasks that its parent solved."""

    def sections(self) -> dict[str, str]:
        best = "\n".join(f"- {each.label}: {outcome(each)}" for each in self.archive)
        sections = {
            "Already tried": self._edits(),
            "The best harnesses so far for their cost. Be more accurate, or cheaper": best,
        }
        if draft := self.draft:
            result = f"It fixed {draft.fixed} tasks and broke {draft.broken}. Keep what helped, and fix what it broke."
            sections["Your last edit, which is in the harness above"] = f"{_edit(draft)}\n{result}"
            for number, episode in enumerate(self.broken[:_BROKEN_SHOWN], 1):
                sections[f"Episode {number} that your edit broke"] = trace(episode, draft.program.harness)
        return sections

    def _edits(self) -> str:
        entries, room = [], _LONGEST_HISTORY
        for child in reversed(self.candidates[1:]):
            room -= len(edit := _edit(child))
            head = f"### {child.label}, from {child.parents[0].label}, for: {clip(child.rationale, 300, 'head')}"
            entries.append("\n".join([head, outcome(child), *[edit] * (room >= 0)]))
        return "\n\n".join([f"The base: {outcome(self.candidates[0])}", *reversed(entries)])


def outcome(candidate: Candidate) -> str:
    """Of validation it gives only totals."""
    if candidate.status == UNTRIED and candidate.parents:
        return "about to be tried"
    parts = [candidate.status]
    if candidate.tried:
        parts.append(f"of {candidate.tried} training tasks it fixed {candidate.fixed} and broke {candidate.broken}")
    if scores := candidate.validation:
        total = f"{scores.success_rate:.0%} of {len(scores.by_task)} tasks"
        parts.append(
            f"{total}, with a mean reward of {scores.mean_reward:.2f}, for {scores.mean_tokens:,.0f} tokens each"
        )
    return "; ".join(parts)


def _edit(child: Candidate) -> str:
    return "\n".join(diff(child.parents[0].program, child.program, context=1).split("\n")[2:])
