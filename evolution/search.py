"""The search. Training tasks drive proposals, validation tasks choose, and no test task is run here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

from harnessdsl.errors import BudgetExhausted, RunError
from harnessdsl.evolution.candidate import Candidate
from harnessdsl.evolution.evidence import Evidence
from harnessdsl.evolution.nursery import Nursery
from harnessdsl.evolution.plan import Splits, cost_of_test, task_cost, tasks_within
from harnessdsl.evolution.selection import complementary, ranked
from harnessdsl.evolution.solutions import MOST_COACHED, Solutions
from harnessdsl.evolution.trial import TRIAL_TASKS, Trial, unseen
from harnessdsl.language.program import Program
from harnessdsl.runs.budget import Spend
from harnessdsl.runs.evaluator import Evaluator
from harnessdsl.runs.scores import Scores
from harnessdsl.runtime.vocabulary import Ending, Task

_VALIDATED = 2
_MOST_OUTAGES = 0.2


@dataclass
class Search:
    splits: Splits
    evaluator: Evaluator
    nursery: Nursery
    seed: int = 0
    children: int = 6

    def __post_init__(self) -> None:
        self.candidates, self.gate = self.nursery.candidates, self.nursery.gate
        self.meter, self.say = self.evaluator.meter, self.evaluator.progress.say
        self.stopped: str | None = None
        self.solutions, self.hard = Solutions(), frozenset[str]()

    def most_episodes(self, rounds: int) -> int:
        """For the search and the test together, retries aside."""
        train, validation, test = self.splits.sizes
        coached = min(train, MOST_COACHED) * self.gate.examples
        each_round = train + coached + self.children * min(train, TRIAL_TASKS) + _VALIDATED * validation
        return (validation + rounds * each_round + 2 * test) * self.evaluator.samples

    async def run(self, rounds: int) -> None:
        await self.validate(self.candidates[0], "base: validation")
        try:
            for number in range(1, rounds + 1):
                if not await self.round(f"round {number}/{rounds}"):
                    break
        except BudgetExhausted:
            tried = sum(counts["tried"] for counts in self.nursery.yields.values())
            self.stopped = f"The budget ended the search after {tried} children; the rest was kept for the test."
            self.say(self.stopped)
        finally:
            self.meter.reserve = Spend()

    async def round(self, title: str) -> bool:
        """Repairs the best harness so far. False when it has nothing left to repair."""
        rng = Random(f"{self.seed} {title}")
        parents = complementary(ranked(self.candidates), 2)
        evidence, scores = await self.study(parents[0], title)
        if not evidence.failures:
            return False
        if self.gate.examples and not self.gate.signature.has_user:
            evidence = await self.coach(evidence, f"{title}: second tries")
        count = self.evaluator.store.decide(title, lambda: self.affordable_children(scores))
        children = await self.nursery.breed(parents, evidence, count, rng)
        for child in await self.try_out(children, scores, rng, f"{title}: {len(children)} children"):
            await self.validate(child, f"{title}: validation")
        return True

    async def evaluate(self, programs: Sequence[Program], tasks: Sequence[Task], title: str) -> list[Scores]:
        """A child that the endpoint refuses has no scores. An outage stops the search before it can decide anything."""
        refusals: dict[str, str] | None = None if self.gate.base in programs else {}
        results = await self.evaluator.evaluate(programs, tasks, title, refusals)
        for reason in dict.fromkeys((refusals or {}).values()):
            self.say(f"  a child is given up: {reason}")
        results = [
            s.only([]) if p.fingerprint in (refusals or ()) else s for p, s in zip(programs, results, strict=True)
        ]
        episodes = [score for scores in results for score in scores.episodes]
        outages = [score for score in episodes if score.ending is Ending.OUTAGE]
        if len(outages) > _MOST_OUTAGES * len(episodes) or (refusals is None and episodes and not results[0].scored):
            hint = f"mend that, then run again with --out {self.evaluator.store.folder}"
            raise RunError(f"too few episodes could be scored to go on: {(outages or episodes)[0].error}", hint)
        return results

    async def study(self, parent: Candidate, title: str) -> tuple[Evidence, Scores]:
        program, train = parent.program, self.splits.train
        (scores,) = await self.evaluate([program], unseen(program, train), f"{title}: diagnosis")
        self.solutions.learn(episodes := self.evaluator.episodes(program, scores))
        evidence = Evidence(
            program,
            episodes,
            {task.id: task for task in train},
            {},
            self.gate.signature,
            self.gate.abilities,
            self.hard,
        )
        self.hard |= {episode.task_id for episode, _ in evidence.failures}
        causes = ", ".join(f"{cause} ({count})" for cause, count in evidence.causes.most_common(4))
        failures = f"{len(evidence.failures)} of {len(episodes)}"
        self.say(f"{title}: {parent.label} fails {failures} in training: {causes or 'nothing is left to repair'}")
        return evidence, scores

    async def coach(self, evidence: Evidence, title: str) -> Evidence:
        """Adds the solutions, after a second try with the grader's feedback at tasks that nothing has solved."""
        coached, tasks = self.solutions.coaching(evidence)
        if tasks and not evidence.parent.harness.block("prompt").locked:
            (scores,) = await self.evaluate([coached], tasks, title)
            self.solutions.learn(
                self.evaluator.episodes(coached, scores), must_use_tools=bool(self.gate.signature.tools)
            )
        return replace(evidence, solutions=dict(self.solutions.by_task))

    def affordable_children(self, parent: Scores) -> int:
        """As many as the budget can try and still validate one."""
        meter, cost = self.meter, task_cost(parent, self.meter.price("policy"), self.evaluator.samples)
        tasks = (
            tasks_within(meter.budget - meter.spent - meter.reserve - meter.headroom, cost)
            - len(self.splits.validation)
            - 1
        )
        if (count := int(min(self.children, max(tasks, 0) / min(len(parent.tasks), TRIAL_TASKS)))) == 0:
            raise BudgetExhausted("no child can be afforded")
        return count

    async def try_out(self, children: Sequence[Candidate], parent: Scores, rng: Random, title: str) -> list[Candidate]:
        """The few children that are worth validating."""
        programs = [child.program for child in children]
        trial, verdicts = Trial.draw(parent, programs, rng), {}
        for child, scores in zip(children, await self.evaluate(programs, trial.tasks, title), strict=True):
            scores = scores.only(task.id for task in unseen(child.program, trial.tasks))
            self.solutions.learn(self.evaluator.episodes(child.program, scores))
            verdicts[child] = trial.judge(scores)
            self.nursery.note_trial(child, verdicts[child].gain)
        promising = [child for child in children if verdicts[child].promising]
        return sorted(promising, key=verdicts.__getitem__, reverse=True)[:_VALIDATED]

    async def validate(self, candidate: Candidate, title: str) -> None:
        (scores,) = await self.evaluate([candidate.program], self.splits.validation, title)
        candidate.validation, outcome = scores, f"solves {scores.success_rate:.0%} in validation"
        if candidate.parents:
            leads = ranked(self.candidates)[0] is candidate
            self.nursery.yields[candidate.operator].update(validated=1, best=leads)
            self.say(f"  {candidate.label} (for: {candidate.direction}) {outcome}{', a new best' * leads}")
        else:
            self.say(f"The base {outcome}.")
        self.meter.reserve = self.cost_of_test(self.candidates[0]) + self.cost_of_test(self.winner())

    def cost_of_test(self, candidate: Candidate) -> Spend:
        assert candidate.validation
        episodes = len(self.splits.test) * self.evaluator.samples
        return cost_of_test(candidate.program, candidate.validation, self.meter.price("policy"), episodes)

    def winner(self) -> Candidate:
        """The best candidate whose test the budget can still bear, beside that of the base."""
        base = self.candidates[0]
        left = self.meter.budget - self.meter.spent - self.cost_of_test(base)
        return next(c for c in ranked(self.candidates) if c is base or not self.cost_of_test(c).over(left))
