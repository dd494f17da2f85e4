"""Makes children from a proposer, crossover and mutation, and keeps the record of every candidate."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from random import Random

from harnessdsl.errors import Outage
from harnessdsl.evolution.admission import Gate, Refused
from harnessdsl.evolution.candidate import Candidate, diff
from harnessdsl.evolution.evidence import Evidence
from harnessdsl.evolution.proposer import Proposer
from harnessdsl.evolution.variation import Proposal, Variation
from harnessdsl.runs.progress import Progress
from harnessdsl.runtime.caller import Place

_PROPOSER_STRIKES = 2
_DRAWS_FOR_EACH_CHILD = 4


class Nursery:
    def __init__(self, gate: Gate, variation: Variation, proposer: Proposer | None, progress: Progress) -> None:
        self.gate, self.variation, self.proposer, self.progress = gate, variation, proposer, progress
        self.candidates = [Candidate(0, gate.base)]
        self.yields: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """For each operator, how many children were refused, tried, validated and the best so far."""
        self._tried: list[str] = []
        self._strikes = 0

    async def breed(self, parents: Sequence[Candidate], evidence: Evidence, count: int, rng: Random) -> list[Candidate]:
        """Up to `count` children of the first parent, whom the evidence is about. The second is its mate."""
        first, parent = len(self.candidates), parents[0]
        if self.proposer and self._strikes < _PROPOSER_STRIKES:
            await self._consult(self.proposer, parent, evidence, rng)
        for draw in range(count * _DRAWS_FOR_EACH_CHILD):
            if len(self.candidates) - first == count:
                break
            if draw == 0 and parents[1:]:
                self._admit(self.variation.cross(parent.program.harness, parents[1].program.harness, rng), parents[:2])
            else:
                self._admit(self.variation.mutant(evidence, rng), [parent])
        return self.candidates[first:]

    def note_trial(self, child: Candidate, gain: float) -> None:
        self.yields[child.operator]["tried"] += 1
        lines = diff(child.parents[0].program, child.program, context=0).split("\n")[2:]
        changes = " ".join(" ".join(line.split()) for line in lines if not line.startswith("@@"))
        self._tried.append(f"- {child.operator}: {changes[:160]} ({gain:+.0%} in training)")

    async def _consult(self, proposer: Proposer, parent: Candidate, evidence: Evidence, rng: Random) -> None:
        self.progress.stage("the proposer reads the failures", 0)
        place = Place("", 0, len(self.candidates), "proposer")
        try:
            reason = self._admit(await proposer.propose(evidence, self._tried, place, rng), [parent])
        except (Refused, Outage) as error:
            reason = str(error)
            self.yields["proposer"]["refused"] += 1
        self._strikes = self._strikes + 1 if reason else 0
        if reason:
            self._tried.append(f"Your last reply was refused: {reason}")
            self.progress.say(f"  the proposer's edit is refused: {reason}")
        if self._strikes == _PROPOSER_STRIKES:
            self.progress.say("  it is not asked again; name a stronger model with --proposer")

    def _admit(self, proposal: Proposal | None, parents: Sequence[Candidate]) -> str | None:
        """Makes a candidate of the proposal, or gives the reason why not."""
        if proposal is None:
            return None
        try:
            program = self.gate.admit(proposal.harness)
        except Refused as error:
            self.yields[proposal.operator]["refused"] += 1
            return str(error)
        self.candidates.append(Candidate(len(self.candidates), program, parents, proposal.operator, proposal.direction))
        return None
