"""A population's records as the search's candidates, scored on the episodes that training has already paid for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from harnessdsl.evolution.candidate import Candidate
from harnessdsl.evolution.evaluation import CandidateEvaluator
from harnessdsl.evolution.factory import CandidateFactory
from harnessdsl.evolution.solutions import with_search_files
from harnessdsl.language.parser import parse
from harnessdsl.language.program import Program
from harnessdsl.runs.quoting import unseen
from harnessdsl.runs.scores import Scores
from harnessdsl.training.history import Entry, Generation, Variant
from harnessdsl.training.plan import GREEDY, STRIDE
from harnessdsl.training.ratings import Ratings
from harnessdsl.training.schedule import Schedule

_DECAY = 0.9
"""The share of its weight that an episode keeps at each change of the policy."""


@dataclass
class Lineage:
    """Each revision starts from the records alone. To `pareto`, a candidate's `validation` is its training score."""

    evaluator: CandidateEvaluator
    base: Program
    schedule: Schedule
    _programs: dict[str, Program] = field(default_factory=dict)

    def candidates(self, past: Sequence[Generation]) -> list[Candidate]:
        """All that these generations made, by number, with no scores."""
        found = [Candidate(0, self.base)]
        for child in (child for generation in past for child in generation.born):
            if child.source not in self._programs:
                base = with_search_files(self.base, self.evaluator.store)
                self._programs[child.source] = base.with_harness(parse(child.source))
            parents = [found[number] for number in child.parents]
            found.append(
                Candidate(child.number, self._programs[child.source], parents, child.operator, child.direction)
            )
        return found

    def ratings(self, candidates: Sequence[Candidate], update: int) -> Ratings:
        """From every training episode so far."""
        versions = [self.schedule.policy_version(each) for each in range(update)]
        episodes = {each.number: self._played(each, 0, update).scored for each in candidates}
        return Ratings(episodes, lambda played: _DECAY ** (versions[-1] - versions[played]))

    def scored(self, members: Sequence[Candidate], since: int, update: int) -> Generation:
        """On the tasks that all of them played, unless there is none."""
        played = {member.number: self._played(member, since, update) for member in members}
        shared = sorted(set.intersection(*(set(scores.by_task) for scores in played.values())))
        version = self.schedule.policy_version(update - 1)
        entries = [
            Entry(number=number, policy=version, success=own.success_rate, tokens=own.mean_tokens, n=len(own.by_task))
            for number, scores in played.items()
            if (own := scores.only(shared or scores.by_task)).scored
        ]
        return Generation(update=update, since=since, tasks=shared, scored=entries, active=[*played])

    def _played(self, member: Candidate, since: int, update: int) -> Scores:
        """Its training episodes between two revisions, less those on tasks that it quotes."""
        stored = self.evaluator.store.scores(member.program.fingerprint)
        episodes = [s for s in stored if since <= s.sample // STRIDE < update and s.sample % STRIDE != GREEDY]
        ids = {score.task for score in episodes}
        tasks = unseen(member.program, [task for task in self.evaluator.splits.train if task.id in ids])
        return Scores(tasks, episodes).only(task.id for task in tasks)

    def recall(self, factory: CandidateFactory, generations: Sequence[Generation]) -> dict[int, Entry]:
        """Gives each candidate its latest episodes and score, and returns the entries of those scores."""
        latest = {entry.number: (generation, entry) for generation in generations for entry in generation.scored}
        for number, (generation, entry) in sorted(latest.items()):
            candidate = factory.candidates[number]
            candidate.record(scores := self._played(candidate, generation.since, generation.update))
            candidate.validation = scores.only(generation.tasks or scores.by_task)
            candidate.status = f"{entry.success:.0%} with the model after {entry.policy} updates"
            if candidate.parents:
                gains = scores.gains_over(
                    self._played(candidate.baseline, generation.since, generation.update)
                ).values()
                candidate.tried = len(gains)
                candidate.fixed, candidate.broken = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
        return {number: entry for number, (_, entry) in latest.items()}

    def credit(self, factory: CandidateFactory, generations: Sequence[Generation]) -> None:
        """Effort moves to the operators whose children outlive their first revision."""
        for generation, following in pairwise(generations):
            for child in generation.born:
                factory.bandit.counts[child.operator].update(tried=1, improved=child.number in following.active)


def variant(child: Candidate) -> Variant:
    return Variant(
        number=child.number,
        parents=[parent.number for parent in child.parents],
        operator=child.operator,
        direction=child.rationale,
        fingerprint=child.program.fingerprint,
        source=child.program.source,
    )
