"""The search. Training tasks drive proposals, validation tasks choose, and no test task is run here."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from random import Random

from harnessdsl.errors import BudgetExhausted, Outage, RunError
from harnessdsl.evolution.admission import Gate, Refused, quoted
from harnessdsl.evolution.candidate import Candidate, diff
from harnessdsl.evolution.evidence import Evidence
from harnessdsl.evolution.plan import Splits, cost_of_test
from harnessdsl.evolution.proposer import Proposer
from harnessdsl.evolution.selection import advantage, complementary, ranked
from harnessdsl.evolution.variation import Proposal, Variation
from harnessdsl.language import ast
from harnessdsl.language.program import Program
from harnessdsl.runs.budget import Spend
from harnessdsl.runs.evaluator import Evaluator
from harnessdsl.runs.scores import Scores
from harnessdsl.runtime.caller import Place
from harnessdsl.runtime.episode import Episode
from harnessdsl.runtime.interfaces import Abilities
from harnessdsl.runtime.vocabulary import Task

_TRIAL_FAILED, _TRIAL_SOLVED = 14, 6
_PRACTICE_TASKS, _PRACTICE_SAMPLES, _PRACTICE_TEMPERATURE = 16, 4, 0.8
_VALIDATED = 2
_PROPOSER_STRIKES = 2


@dataclass
class Search:
    base: Program
    splits: Splits
    evaluator: Evaluator
    abilities: Abilities
    proposer: Proposer | None = None
    seed: int = 0
    children: int = 6
    examples: bool = True
    variation: Variation = field(default_factory=Variation)

    def __post_init__(self) -> None:
        self.signature, self.say = self.evaluator.driver.signature, self.evaluator.progress.say
        self.gate = Gate(self.base, self.signature, self.abilities, [*self.splits.validation, *self.splits.test])
        self.candidates = [Candidate(0, self.base)]
        self.yields: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """For each operator, how many children were refused, tried, validated and the best so far."""
        self.solutions: dict[str, Episode] = {}
        self.tried: list[str] = []
        self.strikes = 0

    def most_episodes(self, rounds: int) -> int:
        """For the search and the test together, retries aside."""
        train, validation, test = self.splits.sizes
        trial = min(train, _TRIAL_FAILED + _TRIAL_SOLVED)
        children = max(self.children, 2)  # The proposer and crossover always have their turn.
        practice = min(train, _PRACTICE_TASKS) * _PRACTICE_SAMPLES * self.examples
        tasks = validation + rounds * (train + children * trial + _VALIDATED * validation) + 2 * test
        return tasks * len(self.evaluator.samples) + rounds * practice

    async def run(self, rounds: int) -> None:
        await self.validate(self.candidates, "base: validation")
        try:
            for number in range(1, rounds + 1):
                if not await self.round(number, f"round {number}/{rounds}"):
                    break
        except BudgetExhausted:
            self.say("The search stops here: the rest of the budget is kept for the test.")
        finally:
            self.evaluator.meter.reserve = Spend()

    async def round(self, number: int, title: str) -> bool:
        """Repairs the best harness so far. False when it has nothing left to repair."""
        rng = Random(f"{self.seed} {number}")
        parent, *mates = complementary(ranked(self.candidates), 3)
        evidence, scores = await self.study(parent, f"{title}: diagnosis")
        if not evidence.failures:
            self.say(f"{title}: {parent.label} fails no training task, so there is nothing to repair.")
            return False
        causes = ", ".join(f"{cause} ({count})" for cause, count in evidence.causes.most_common(4))
        failures = f"{len(evidence.failures)} of {len(evidence.episodes)}"
        self.say(f"{title}: {parent.label} fails {failures} in training: {causes}")
        await self.practice(parent, number, rng, f"{title}: practice")
        evidence = replace(evidence, solutions=dict(self.solutions))
        children = await self.breed(parent, mates, evidence, number, rng)
        promising = await self.try_out(children, scores, rng, f"{title}: {len(children)} children")
        await self.validate(promising, f"{title}: validation")
        return True

    async def study(self, parent: Candidate, title: str) -> tuple[Evidence, Scores]:
        """Runs the parent on the training tasks, except those that its own examples came from."""
        own = quoted(parent.program, self.splits.train)
        tasks = [task for task in self.splits.train if task not in own]
        (scores,) = await self.evaluator.evaluate([parent.program], tasks, title)
        episodes = self.learn_from(parent.program, scores)
        by_id = {task.id: task for task in self.splits.train}
        return Evidence(parent.program, episodes, by_id, dict(self.solutions), self.signature, self.abilities), scores

    async def practice(self, parent: Candidate, number: int, rng: Random, title: str) -> None:
        """Samples the training tasks that nothing has solved yet, in the hope of a success to show as an example."""
        unsolved = [task for task in self.splits.train if task.id not in self.solutions]
        if self.examples and unsolved and not parent.program.harness.block("prompt").locked:
            first = len(self.evaluator.samples) + (number - 1) * _PRACTICE_SAMPLES
            evaluator = self.evaluator.resampling(_PRACTICE_TEMPERATURE, range(first, first + _PRACTICE_SAMPLES))
            (scores,) = await evaluator.evaluate([parent.program], _sample(unsolved, [], _PRACTICE_TASKS, rng), title)
            self.learn_from(parent.program, scores)

    def learn_from(self, program: Program, scores: Scores) -> list[Episode]:
        """Keeps the neatest solution to each training task, as material for examples."""
        episodes = self.evaluator.episodes(program, scores)
        for episode in episodes:
            if episode.success and self.examples:
                known = self.solutions.get(episode.task_id, episode)
                self.solutions[episode.task_id] = min(known, episode, key=_untidiness)
        return episodes

    async def breed(
        self, parent: Candidate, mates: Sequence[Candidate], evidence: Evidence, number: int, rng: Random
    ) -> list[Candidate]:
        first = len(self.candidates)
        if self.proposer and self.strikes < _PROPOSER_STRIKES:
            await self.consult(self.proposer, parent, evidence, number, rng)
        for mate in mates[:1]:
            if proposal := self.variation.cross(parent.program.harness, mate.program.harness, rng):
                self.admit(proposal, [parent, mate])
        for _ in range(self.children * 4):
            if len(self.candidates) - first < self.children and (proposal := self.variation.mutant(evidence, rng)):
                self.admit(proposal, [parent])
        return self.candidates[first:]

    async def consult(
        self, proposer: Proposer, parent: Candidate, evidence: Evidence, number: int, rng: Random
    ) -> None:
        self.evaluator.progress.stage("the proposer reads the failures", 0)
        try:
            proposal = await proposer.propose(evidence, self.tried, Place("", 0, number, "proposer"), rng)
            reason = self.admit(proposal, [parent])
        except (Refused, Outage) as error:
            reason = str(error)
            self.yields["proposer"]["refused"] += 1
        self.strikes = self.strikes + 1 if reason else 0
        if reason:
            self.tried.append(f"Your last reply was refused: {reason}")
            self.say(f"  the proposer's edit is refused: {reason}")
        if self.strikes == _PROPOSER_STRIKES:
            self.say("  it is not asked again; name a stronger model with --proposer")

    def admit(self, proposal: Proposal, parents: Sequence[Candidate]) -> str | None:
        """Makes a candidate of the proposal, or gives the reason why not."""
        try:
            program = self.gate.admit(proposal.harness)
            if not self.examples and len(ast.find(program.harness, ast.Example)) > len(
                ast.find(self.base.harness, ast.Example)
            ):
                raise Refused("examples are turned off")
        except Refused as error:
            self.yields[proposal.operator]["refused"] += 1
            return str(error)
        self.candidates.append(Candidate(len(self.candidates), program, parents, proposal.operator, proposal.direction))
        return None

    async def try_out(self, children: Sequence[Candidate], parent: Scores, rng: Random, title: str) -> list[Candidate]:
        """The children that gain most on a sample of the training tasks that the parent failed and solved."""
        failed, solved = (
            [task for task in parent.tasks if (parent.by_task.get(task.id) == 1) is ok] for ok in (False, True)
        )
        shown = [task for child in children for task in quoted(child.program, parent.tasks)]
        strata = [
            (failed, _sample(failed, shown, _TRIAL_FAILED, rng)),
            (solved, _sample(solved, shown, _TRIAL_SOLVED, rng)),
        ]
        trial = [task for _, sample in strata for task in sample]
        results = await self.evaluator.evaluate([child.program for child in children], trial, title)
        gains = {}
        for child, scores in zip(children, results, strict=True):
            own = {task.id for task in quoted(child.program, trial)}
            scores = scores.only(task.id for task in trial if task.id not in own)
            self.learn_from(child.program, scores)
            parts = [
                (len(whole), advantage(scores.only(task.id for task in sample), parent)) for whole, sample in strata
            ]
            gains[child] = tuple(sum(size * gain[i] for size, gain in parts) / len(parent.tasks) for i in (0, 1))
            self.yields[child.operator]["tried"] += 1
            self.tried.append(f"{_edit_summary(child)} ({gains[child][0]:+.0%} in training)")
        ordered = sorted(gains, key=gains.__getitem__, reverse=True)
        return [child for child in ordered[:_VALIDATED] if gains[child] > (0, 0)]

    async def validate(self, candidates: Sequence[Candidate], title: str) -> None:
        for candidate in candidates:
            (scores,) = await self.evaluator.evaluate([candidate.program], self.splits.validation, title)
            if not (scores.scored or candidate.parents):
                raise RunError(
                    f"no validation episode could be scored: {scores.episodes[0].error}", "mend that, then run again"
                )
            candidate.validation = scores
            leads = ranked(self.candidates)[0] is candidate
            if candidate.parents:
                self.yields[candidate.operator].update(validated=1, best=leads)
            name = f"{candidate.label} (for: {candidate.direction})" if candidate.parents else candidate.label
            news = ", a new best" if leads and candidate.parents else ""
            self.say(f"  {name} solves {scores.success_rate:.0%} in validation{news}")
            self.evaluator.meter.reserve = self.cost_of_test(self.winner(), rival=True)

    def cost_of_test(self, winner: Candidate, *, rival: bool = False) -> Spend:
        """What testing the base and `winner` may cost. With `rival`, there is room for two even if the base leads."""
        base, price = self.candidates[0], self.evaluator.meter.price("policy")
        episodes = len(self.splits.test) * len(self.evaluator.samples)
        tested = [base, winner] if rival or winner is not base else [base]
        return sum((cost_of_test(c.program, c.validation, price, episodes) for c in tested if c.validation), Spend())

    def winner(self) -> Candidate:
        """The best candidate whose test the budget can still bear."""
        meter = self.evaluator.meter
        affordable = (c for c in ranked(self.candidates) if not (meter.spent + self.cost_of_test(c)).over(meter.budget))
        return next(affordable, self.candidates[0])


def _sample(tasks: Sequence[Task], shown: Sequence[Task], size: int, rng: Random) -> list[Task]:
    """Tasks that some child's example came from are taken last, since they tell nothing about that child."""
    return sorted(rng.sample(tasks, len(tasks)), key=shown.__contains__)[:size]


def _untidiness(episode: Episode) -> tuple[int, int]:
    return len(episode.tool_calls), sum(len(str(call.args)) for call, _ in episode.tool_calls) + len(
        str(episode.answer)
    )


def _edit_summary(child: Candidate) -> str:
    lines = diff(child.parents[0].program, child.program, context=0).split("\n")[2:]
    changes = " ".join(" ".join(line.split()) for line in lines if not line.startswith("@@"))
    return f"- {child.operator}: {changes[:160]}"
