"""The router: a pool's siblings in order for a task, by vote or by the nearest tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from operator import attrgetter
from random import Random

from harnessdsl.routing.ballots import ballot_schema, points, question, read_ballot
from harnessdsl.routing.conduct import EpisodeSummary, opening_of
from harnessdsl.routing.evidence import PoolEvidence
from harnessdsl.routing.profiles import Profile
from harnessdsl.routing.voters import Voter
from harnessdsl.runs.concurrency import map_concurrently
from harnessdsl.runtime.caller import CallSite
from harnessdsl.runtime.episode import Episode
from harnessdsl.runtime.similarity import Index
from harnessdsl.runtime.vocabulary import Task

NEIGHBORS = 5
_SYMPTOMS = (attrgetter("traits"), attrgetter("error"))
_TRUST = 0.8
"""The chance that a sibling's success on a similar task repeats. Below 1, a second good sibling is worth something."""


@dataclass(frozen=True)
class Ranking:
    task: str
    siblings: list[str]
    """The best first."""
    scores: list[float]
    """The points of each, or with no voters its mean success on the nearest tasks."""
    nearest: list[str]
    ballots: int = 0
    invalid_ballots: int = 0


class Ranker:
    """It sees at once what is folded into `evidence`. Its `profiles` stay until they are replaced."""

    def __init__(self, evidence: PoolEvidence, profiles: Mapping[str, Profile], voters: Sequence[Voter] = ()) -> None:
        self.evidence, self.profiles, self.voters = evidence, profiles, voters
        self._indexes: dict[tuple[str, ...], Index[str]] = {}

    async def rank(self, task: Task, top_k: int) -> Ranking:
        """The whole pool, for a task that is yet to be tried. `task.text` is what it opens with."""
        evidence = self.evidence
        nearest = list(self._nearest(task.text, list(evidence.tasks)))
        if self.voters and len(evidence.siblings) > 1:
            return await self._vote(task, top_k, evidence.siblings, nearest)
        count = min(NEIGHBORS, len(evidence.tasks)) or 1
        scores = {name: round(evidence.success_on(name, nearest, count), 9) + 0.0 for name in evidence.siblings}
        best = self._by_score(scores)[:top_k]
        return Ranking(task.id, best, [scores[name] for name in best], nearest)

    async def rescuers(
        self, task: Task, failures: Sequence[Episode], top_k: int, candidates: Sequence[str]
    ) -> list[str]:
        """The candidates that together are likeliest to solve a task that the base has just failed.

        Only tasks that the base failed are evidence. They count for more where they read alike, or failed alike.
        """
        failed = self.evidence.failed_by_base()
        task = replace(task, text=opening_of(task, next(iter(failures), None)))
        nearest = self._nearest(task.text, failed)
        summaries = list(map(EpisodeSummary.of, failures))
        if self.voters and len(candidates) > 1:
            return (await self._vote(task, top_k, candidates, list(nearest), next(iter(summaries), None))).siblings
        weights = {other: 1 / len(failed) + nearest.get(other, 0) for other in failed}
        of_base = self.evidence.tallies[self.evidence.base]
        for summary, symptom in product(summaries, _SYMPTOMS):
            alike = [other for other in failed if symptom(of_base[other].conduct) == symptom(summary)]
            for other in alike:
                weights[other] += 1 / (len(alike) + 1) / len(summaries)
        return self.cover(weights, top_k, candidates)

    def cover(self, weights: Mapping[str, float], top_k: int, candidates: Sequence[str]) -> list[str]:
        """Greedy set cover: in turn, the candidate that solves the most weight of the tasks that are still unsolved."""
        chances = {name: self.evidence.chances(name, list(weights)) for name in candidates}
        unsolved, chosen = dict(weights), list[str]()
        while chances and len(chosen) < top_k:
            gains = {name: sum(unsolved[task] * own[task] for task in own) for name, own in chances.items()}
            chosen.append(self._by_score(gains)[0])
            for task, chance in chances.pop(chosen[-1]).items():
                unsolved[task] *= 1 - _TRUST * chance
        return chosen

    def _by_score(self, scores: Mapping[str, float]) -> list[str]:
        """Ties go to validation success, and then to the pool's order."""
        success = self.evidence.validation_success
        return sorted(scores, key=lambda name: (-round(scores[name], 9), -round(success(name), 9)))

    def _nearest(self, text: str, among: Sequence[str]) -> dict[str, float]:
        if (key := tuple(among)) not in self._indexes:
            self._indexes[key] = Index({task: self.evidence.tasks[task] for task in among})
        return self._indexes[key].nearest(text, NEIGHBORS)

    async def _vote(
        self,
        task: Task,
        top_k: int,
        candidates: Sequence[str],
        nearest: list[str],
        failure: EpisodeSummary | None = None,
    ) -> Ranking:
        async def ballot(seat: int) -> list[str] | None:
            voter, site = self.voters[seat], CallSite(task.id, 0, seat, "voter")
            shuffled = Random(voter.caller.sampling(site).seed).sample(candidates, len(candidates))
            asked = question(task.text, shuffled, nearest, self.evidence, self.profiles, failure)
            return read_ballot(await voter.ask(asked, ballot_schema(shuffled), site, "vote"), shuffled)

        ballots = await map_concurrently(ballot, range(len(self.voters)), len(self.voters))
        scores = points(filter(None, ballots), candidates)
        best = self._by_score(scores)[:top_k]
        return Ranking(task.id, best, [scores[name] for name in best], nearest, len(ballots), ballots.count(None))
