"""Collects the evidence about a parent on training tasks."""

from harnessdsl.evolution.candidate import Candidate
from harnessdsl.evolution.coaching import MOST_COACHED, coached
from harnessdsl.evolution.evaluation import CandidateEvaluator
from harnessdsl.evolution.evidence import Evidence
from harnessdsl.evolution.factory import CandidateFactory
from harnessdsl.runs.quoting import unseen
from harnessdsl.runtime.episode import Episode
from harnessdsl.runtime.splits import in_sampling_order
from harnessdsl.runtime.vocabulary import Task

MINIBATCH = 16
_ENOUGH_FAILURES = 12


class EvidenceCollector:
    def __init__(self, evaluator: CandidateEvaluator, factory: CandidateFactory) -> None:
        self._evaluator = evaluator
        self._factory = factory
        self._solutions = factory.solutions
        self._train = in_sampling_order(evaluator.splits.train)
        self._hard: set[str] = set()
        self._coached: set[str] = set()
        factory.episodes = self._episodes

    async def collect(self, parent: Candidate, title: str, failures: int = _ENOUGH_FAILURES) -> Evidence:
        """Runs it on a minibatch, and on more until it has shown that many failures. Tasks failed before come first."""
        await self.catch_up(parent, f"{title}: diagnosis")
        tasks = sorted(self.not_run(parent), key=lambda task: task.id not in self._hard)
        tasks = tasks[: int(min(self._evaluator.budget.for_diagnosis(parent), len(tasks)))]
        shown = _count_failures(parent, self._train)
        for start in range(0, len(tasks), MINIBATCH):
            await self._evaluator.run({parent: (batch := tasks[start : start + MINIBATCH])}, f"{title}: diagnosis")
            if (shown := shown + _count_failures(parent, batch)) >= failures:
                break
        episodes = self.learn_from(parent)
        failed = [episode for episode in episodes if not episode.success]
        self._hard.update(episode.task_id for episode in failed)
        await self._coach(parent, failed, f"{title}: second tries")
        evidence = self._factory.evidence(parent.program, episodes)
        causes = ", ".join(f"{cause} ({count})" for cause, count in evidence.causes.most_common(3)) or "none"
        self._evaluator.say(f"{title}: {parent.label} fails {len(failed)} of {len(episodes)} in training: {causes}")
        return evidence

    def not_run(self, candidate: Candidate) -> list[Task]:
        """The training tasks that could still tell something about it."""
        return [task for task in unseen(candidate.program, self._train) if task.id not in candidate.episodes]

    async def catch_up(self, candidate: Candidate, title: str) -> None:
        """Runs it on the training tasks on which it repeats a relative, which takes no new call."""
        free = [task for task in self.not_run(candidate) if self._evaluator.twin(candidate, task)]
        await self._evaluator.run({candidate: free}, title)

    def learn_from(self, candidate: Candidate) -> list[Episode]:
        """Its training episodes, whose successes join the solutions."""
        self._solutions.learn(episodes := self._episodes(candidate))
        return episodes

    def _episodes(self, candidate: Candidate) -> list[Episode]:
        return self._evaluator.episodes(candidate, unseen(candidate.program, self._train))

    async def _coach(self, parent: Candidate, failed: list[Episode], title: str) -> None:
        if not self._solutions.needs_episodes or parent.program.harness.block("prompt").locked:
            return
        unsolved = {
            episode.task_id: episode
            for episode in failed
            if episode.grade and episode.grade.feedback and episode.task_id not in self._coached
            if episode.task_id not in self._solutions
        }
        chosen = list(unsolved.values())[: int(min(self._evaluator.budget.for_coaching(parent), MOST_COACHED))]
        ids = {episode.task_id for episode in chosen}
        self._coached |= ids
        second = Candidate(parent.number, coached(parent.program, chosen), [parent], "with feedback")
        tasks = [task for task in self._train if task.id in ids]
        await self._evaluator.run({second: tasks}, title)
        # An episode that was told the answer and skipped the tools would teach guessing.
        needs_tools = bool(self._factory.validator.signature.tools)
        self._solutions.learn([e for e in self._evaluator.episodes(second, tasks) if e.tool_calls or not needs_tools])


def _count_failures(candidate: Candidate, tasks: list[Task]) -> int:
    return sum(not score.success for score in candidate.scores(tasks).scored)
