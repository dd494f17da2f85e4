"""The siblings that are kept beside the winner: small edits of the base that solve different tasks."""

from collections.abc import Sequence
from dataclasses import replace

from harnessdsl.evolution import edits
from harnessdsl.evolution.candidate import SPECIALIST, STEPPING_STONE, Candidate, diff
from harnessdsl.evolution.outcome import Member
from harnessdsl.evolution.pruning import accepted_edits
from harnessdsl.evolution.selection import ranked
from harnessdsl.evolution.variation import Proposal


def siblings(winner: Candidate, candidates: Sequence[Candidate], size: int) -> list[Candidate]:
    """A greedy cover of the tasks that the base fails, and further ones, since a sampled rescue may fail.

    The winner covers nothing here, or it would absorb every specialist that it was merged from. Nor does a later cover
    take a candidate that solves all that a chosen one does.
    """
    base, chosen = candidates[0], list[Candidate]()
    rest = [c for c in ranked(candidates) if c.parents and c.asks_a_model and c.solved != winner.solved]
    while cover := _cover(base, rest):
        chosen += cover
        rest = [c for c in rest if all(_adds(kept, [base, c]) for kept in chosen)]
    return chosen[:size]


def _cover(base: Candidate, candidates: Sequence[Candidate]) -> list[Candidate]:
    """It takes the candidates with the fewest edits first."""
    chosen: list[Candidate] = []
    while gains := {each: gain for each in candidates if (gain := _adds(each, [base, *chosen]))}:
        chosen.append(min(gains, key=lambda each: (len(accepted_edits(each)), -gains[each])))
    return chosen


def specialists(winner: Candidate, base: Candidate) -> list[Proposal]:
    """Each of the winner's edits, made to the base alone."""
    start = base.program.harness
    return [
        Proposal(edits.graft(start, edit.baseline.program.harness, edit.program.harness), SPECIALIST, edit.rationale)
        for edit in accepted_edits(winner)
    ]


def runners_up(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The children that lost their race, the best first: those that fixed something, then other variants of a gain."""
    lost = [c for c in candidates if not (c.validation or c.given_up or c.status == STEPPING_STONE)]
    promising = [c for c in lost if c.fixed or (c.broken and c.baseline.parents)]
    return sorted(promising, key=lambda child: (not child.fixed, -child.merit))


def members(pool: Sequence[Candidate], base: Candidate) -> list[Member]:
    """With each one's locality and complementarity. The winner is first, and stands outside the others' union."""
    found = []
    for each in pool:
        changed = sum(line[:1] in ("+", "-") for line in diff(base.program, each.program).split("\n")[2:])
        others = [other for other in dict.fromkeys([*pool[1:], base]) if other is not each]
        found.append(replace(Member.of(each), changed_lines=changed, alone=round(_adds(each, others), 2)))
    return found


def _adds(candidate: Candidate, others: Sequence[Candidate]) -> float:
    covered = [other.solved for other in others]
    return sum(
        max(share - max((each.get(key, 0) for each in covered), default=0), 0)
        for key, share in candidate.solved.items()
    )
