"""Makes children from a proposer, crossover and mutation, and keeps the record of every candidate."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import chain, islice
from random import Random

from harnessdsl.evolution import edits
from harnessdsl.evolution.bandit import OperatorBandit
from harnessdsl.evolution.candidate import MERGE, PROPOSER, REVISION, VALIDATED, Candidate
from harnessdsl.evolution.diagnosis import Direction
from harnessdsl.evolution.directions import named, stakes_of
from harnessdsl.evolution.evidence import Evidence
from harnessdsl.evolution.operators import OPENINGS, OPERATORS
from harnessdsl.evolution.operators.base import Operator
from harnessdsl.evolution.outcome import Repair
from harnessdsl.evolution.proposer.history import SearchHistory
from harnessdsl.evolution.proposer.proposer import Proposer
from harnessdsl.evolution.revision import without_harm
from harnessdsl.evolution.solutions import Solutions
from harnessdsl.evolution.trial import PairedTrial
from harnessdsl.evolution.validator import Refused, Validator
from harnessdsl.evolution.variation import Proposal, combine, cross, mutate
from harnessdsl.language.program import Program
from harnessdsl.runtime.episode import Episode

_DRAWS_FOR_EACH_CHILD = 12
"""Beyond one for each operator, since most of them do not apply to any one parent."""


class CandidateFactory:
    def __init__(
        self,
        validator: Validator,
        solutions: Solutions,
        proposer: Proposer | None,
        operators: Sequence[Operator] = OPERATORS,
        *,
        directed: bool = True,
    ) -> None:
        """Unless `directed`, every operator is as likely as any other, whatever the failures are."""
        self.validator = validator
        self.solutions = solutions
        self.proposer = proposer
        self._arms: list[Operator | Proposer] = [*operators, *filter(None, [proposer])]
        self._directed = directed
        self.bandit = OperatorBandit()
        self.candidates = [Candidate(0, validator.base, status=VALIDATED)]
        self.repairs: list[Repair] = []
        self.round = 0
        self.prices: Mapping[str | None, float] = {}
        """Of the models that a step may move to."""
        self.archive: Sequence[Candidate] = ()
        """The candidates that the proposer is shown as the ones to beat."""
        self.episodes: Callable[[Candidate], Sequence[Episode]] = lambda candidate: ()
        """A candidate's on training tasks, for the proposer."""

    def evidence(self, parent: Program, episodes: Sequence[Episode]) -> Evidence:
        """From its scored training episodes, which also add to the banks that children may name."""
        validator = self.validator
        self.solutions.learn(episodes)
        solved, lessons = self.solutions.solved(), self.solutions.lessons()
        validator.base = self.solutions.attach(validator.base)
        tasks = {task.id: task for task in validator.splits.train}
        parent = validator.base.with_harness(parent.harness)
        known = (validator.signature, validator.capabilities, solved, lessons, self.prices)
        return Evidence(parent, episodes, tasks, *known, withheld=validator.withheld)

    def opening(self, parent: Candidate, evidence: Evidence, rng: Random) -> list[Candidate]:
        """One child for each combination of large moves that fits the evidence."""
        proposals = [combine(moves, evidence, rng) for moves in OPENINGS] if evidence.failures else []
        children = [child for proposal in proposals if (child := self.adopt(proposal, [parent]))]
        for child in children:
            self.bandit.counts[child.operator]["tried"] += 1
        return children

    async def offspring(
        self, parent: Candidate, evidence: Evidence, count: int, rng: Random, goals: Sequence[Direction] = ()
    ) -> list[Candidate]:
        """Up to `count` mutants, each for a group of failures or for one of `goals`. It plays no episode."""
        failed = [episode.task_id for episode, _ in evidence.failures]
        if not (count and (failed or goals)):
            return []
        if not self._directed:
            direction = named("any failure", failed, evidence) if failed else goals[0]
            pulls = iter(lambda: (rng.choice(self._arms), direction), None)
            return await self._make(parent, evidence, pulls, count, rng)
        proposed = await self.proposer.find_directions(evidence, rng) if self.proposer else []
        stakes = stakes_of(evidence, proposed, goals)
        self.repairs += [Repair(self.round, parent.number, each.name, each.cause, [*each.tasks]) for each in stakes]
        first = [(self.proposer, max(stakes, key=stakes.__getitem__))] if self.proposer else []
        return await self._make(parent, evidence, chain(first, self.bandit.pulls(self._arms, stakes, rng)), count, rng)

    def crossover(self, parents: Sequence[Candidate], rng: Random) -> list[Candidate]:
        """A child of two parents, if there are two. With an ancestor, it could only undo an edit, as pruning does."""
        if len(parents) < 2 or parents[0].descends_from(parents[1]):
            return []
        child = self.adopt(cross(parents[0].program.harness, parents[1].program.harness, rng), parents)
        return [child] if child else []

    def shorter(self, parent: Candidate, proposal: Proposal) -> Candidate | None:
        """The proposal as a child, if it is new and shorter than the parent."""
        is_shorter = len(parent.program.with_harness(proposal.harness).source) < parent.size
        return self.adopt(proposal, [parent]) if is_shorter else None

    def merge(self, siblings: Sequence[Candidate]) -> Candidate | None:
        """The first, with the edits of the others. Of edits of one kind for one direction, only the first counts."""
        kinds = list(map(_kind_of_edit, siblings))
        siblings = [each for place, each in enumerate(siblings) if kinds.index(kinds[place]) == place]
        if len(siblings) < 2:
            return None
        harness = reduce(
            lambda onto, other: edits.graft(onto, other.baseline.program.harness, other.program.harness),
            siblings[1:],
            siblings[0].program.harness,
        )
        rationale = "; ".join(dict.fromkeys(sibling.rationale for sibling in siblings))
        if merged := self.adopt(Proposal(harness, MERGE, rationale), siblings):
            merged.merit = siblings[0].merit + sum(other.merit - other.baseline.merit for other in siblings[1:])
            self.bandit.counts[MERGE]["tried"] += 1
        return merged

    async def revise(
        self, trial: PairedTrial, evidence: Evidence, episodes: Sequence[Episode], rng: Random
    ) -> Candidate | None:
        """A child's one second draft, from the episodes of its trial. The proposer revises its own."""
        child = trial.child
        if not (self.proposer and child.is_proposed):
            return self.adopt(without_harm(trial, episodes), [child], child.direction)
        broken = [episode for episode in episodes if episode.task_id in trial.broken]
        history = SearchHistory(self.candidates, self.archive, self.episodes, child, broken)
        evidence = replace(evidence, parent=child.program, episodes=episodes, direction=child.direction)
        return await self.proposer.propose(
            evidence,
            history,
            lambda draft: self._admit([child], child.direction, replace(draft, operator=REVISION)),
            rng,
        )

    def adopt(
        self, proposal: Proposal | None, parents: Sequence[Candidate], direction: Direction | None = None
    ) -> Candidate | None:
        """A candidate, if there is a proposal and it is new and valid."""
        if proposal is None or self.validator.base.with_harness(proposal.harness).fingerprint in self.validator.known:
            return None
        try:
            return self._admit(parents, direction, proposal)
        except Refused:
            self.bandit.counts[proposal.operator]["refused"] += 1
            return None

    async def _make(
        self,
        parent: Candidate,
        evidence: Evidence,
        pulls: Iterator[tuple[Operator | Proposer, Direction]],
        count: int,
        rng: Random,
    ) -> list[Candidate]:
        children: list[Candidate] = []
        asked = 0
        for arm, direction in islice(pulls, count * _DRAWS_FOR_EACH_CHILD + len(self._arms)):
            if len(children) == count:
                break
            aimed = replace(evidence, direction=direction)
            child = None
            if isinstance(arm, Operator):
                child = self.adopt(mutate(arm, aimed, rng), [parent], direction)
            elif not arm.given_up and asked < count:
                asked += 1
                history = SearchHistory(self.candidates, self.archive, self.episodes)
                child = await arm.propose(aimed, history, partial(self._admit, [parent], direction), rng)
                self.bandit.counts[arm.name]["refused"] += child is None
            children += filter(None, [child])
        return children

    def _admit(self, parents: Sequence[Candidate], direction: Direction | None, proposal: Proposal) -> Candidate:
        program, number = self.validator.admit(proposal.harness), len(self.candidates)
        self.candidates.append(
            Candidate(number, program, parents, proposal.operator, proposal.rationale, direction, self.round)
        )
        return self.candidates[-1]


def _kind_of_edit(child: Candidate) -> object:
    """A proposer's edits have no kinds, so they are told apart by what they solve."""
    if child.operator == PROPOSER:
        return child.solved
    return child.rationale, (child.direction and child.direction.trigger) or child.operator
