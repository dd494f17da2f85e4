"""Successive halving: children run on growing batches, first of training tasks and then of validation tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from random import Random

from harnessdsl.evolution.candidate import PRUNE, UNAFFORDABLE, VALIDATED, Candidate
from harnessdsl.evolution.evaluation import CandidateEvaluator
from harnessdsl.evolution.modes import Mode
from harnessdsl.evolution.trial import TRIAL_TASKS, PairedTrial

_TRIAL_BATCHES = (9, 18, TRIAL_TASKS)
_FIRST_IN_VALIDATION = 16
_FINALISTS = 2
_TELLING_TASKS = 4
_OWN_TASKS = 2


@dataclass
class Racer:
    evaluator: CandidateEvaluator
    mode: Mode
    candidates: Sequence[Candidate]
    """All of the search's, the base first."""

    async def train(
        self, children: Sequence[Candidate], rng: Random, title: str
    ) -> tuple[list[PairedTrial], list[PairedTrial]]:
        """Every child's trial on training tasks, and the trials of those that are worth validating, the best first."""
        if not children:
            return [], []
        evaluator, splits = self.evaluator, self.evaluator.splits
        evaluator.budget.checkpoint([child.program.fingerprint for child in children])  # The proposer has been paid.
        tasks = rng.sample(splits.train, len(splits.train))
        trials = alive = [PairedTrial.in_training(child, tasks, evaluator) for child in children]
        later = {child: len(PairedTrial.of(child, splits.validation, evaluator).order) for child in children}
        for batch in _TRIAL_BATCHES if evaluator.ablations.racing else _TRIAL_BATCHES[-1:]:
            admitted = self._affordable(alive, batch, later)
            alive = [trial for trial in alive if trial in admitted or trial.child.episodes]
            await evaluator.run({trial.child: trial.left(batch) for trial in admitted}, title)
            for trial in alive:
                _record(trial)
            alive = self._halved([trial for trial in alive if self._passes(trial) or _is_open(trial)], _FINALISTS)
            unfinished = [trial for trial in alive if trial.left()]
            if len(unfinished) <= _FINALISTS and all(map(self._passes, unfinished)):
                break
        return trials, list(filter(self._passes, alive))

    async def validate(
        self, children: Sequence[Candidate], rng: Random, title: str, *, patient: bool = False
    ) -> list[Candidate]:
        """The children that ran all the validation tasks. If `patient`, all that may beat the base do."""
        evaluator, validation = self.evaluator, self.evaluator.splits.validation
        children = await self._keep_must_pass(children, title)
        tasks = rng.sample(validation, len(validation))
        alive = [PairedTrial.of(child, tasks, evaluator, child.base if patient else None) for child in children]
        batch = _FIRST_IN_VALIDATION if evaluator.ablations.racing else len(tasks)
        first = True
        while first or any(trial.left() for trial in alive):
            admitted = self._affordable(alive, batch, {trial.child: len(trial.order[batch:]) for trial in alive})
            alive = admitted if admitted or first else alive[:1]  # One that is under way may as well try.
            await evaluator.run({trial.child: trial.left(batch) for trial in alive}, title)
            for trial in alive:
                trial.child.status = "outrun in validation"
            if patient:
                alive = [t for t in alive if not (t.scoreless or _is_hopeless(t))]
            elif evaluator.ablations.racing:
                slack = (1.5 if first else 0.5) / len(tasks)  # At first a child may seem one task behind.
                contenders = [t for t in alive if not t.scoreless and self.mode.contends(t, self.candidates, slack)]
                spared = [t for t in alive if t.child.is_proposed and not (t.scoreless or _is_behind(t))]
                alive = list(dict.fromkeys([*self._halved(contenders, _FINALISTS if first else 1), *spared]))
            batch *= 2
            first = False
        await evaluator.run({trial.child: validation for trial in alive}, title)
        finished = [trial.child for trial in alive if not trial.scoreless]
        for child in finished:
            child.validation = child.scores(validation).filled(False)
            child.status = VALIDATED
        return finished

    def _passes(self, trial: PairedTrial) -> bool:
        """A tie passes if the child is shorter."""
        tie_passes = trial.child.operator == PRUNE
        return not trial.scoreless and (self.mode.merit(trial) > 0 or (tie_passes and trial.gain >= 0))

    def _halved(self, trials: Sequence[PairedTrial], fewest: int) -> list[PairedTrial]:
        """The best first. Those with tasks still to run lose their worse half, but for those that are no rivals."""
        trials = sorted(trials, key=self.mode.merit, reverse=True)
        unfinished = [trial for trial in trials if trial.left()]
        worse = unfinished[max(ceil(len(unfinished) / 2), fewest) :]
        kept: list[PairedTrial] = []
        for trial in trials:
            if trial not in worse or _complements(trial, kept):
                kept.append(trial)
        return kept

    def _affordable(
        self, trials: Sequence[PairedTrial], batch: int, later: Mapping[Candidate, int]
    ) -> list[PairedTrial]:
        admitted = self.evaluator.budget.admit([(t.child, len(t.left(batch)), later[t.child]) for t in trials])
        for trial in trials:
            if trial.child not in admitted:
                trial.child.status = UNAFFORDABLE
        return [trial for trial in trials if trial.child in admitted]

    async def _keep_must_pass(self, children: Sequence[Candidate], title: str) -> list[Candidate]:
        """Those that pass each must-pass task as often as the base does."""
        base = self.candidates[0].task_scores
        tasks = [task for task in self.evaluator.splits.must_pass if task.id in base and base[task.id].success]
        await self.evaluator.run(dict.fromkeys(children, tasks), title)
        kept = []
        for child in children:
            own = child.task_scores
            if lost := [t.id for t in tasks if t.id not in own or own[t.id].success < base[t.id].success]:
                child.status = "fails a must-pass task"
                self.evaluator.say(f"  {child.label} fails the must-pass task {lost[0]}")
            else:
                kept.append(child)
        return kept


def _record(trial: PairedTrial) -> None:
    child = trial.child
    child.status = "dropped in its trial"
    child.merit = child.baseline.merit + trial.gain
    child.tried = len(trial.task_scores)
    child.fixed = len(trial.fixed)
    child.broken = len(trial.broken)


def _complements(trial: PairedTrial, others: Sequence[PairedTrial]) -> bool:
    """It breaks nothing and fixes tasks that the others do not, so it can be merged with them."""
    return not trial.broken and len(set(trial.fixed).difference(*(other.fixed for other in others))) >= _OWN_TASKS


def _is_hopeless(trial: PairedTrial) -> bool:
    """It is several tasks behind, or has met several failures and gained nothing on them."""
    met = sum(task.id in trial.child.task_scores for task in trial.strata[0])
    is_idle = met >= _TELLING_TASKS and not trial.fixed and trial.gain <= 0
    return is_idle or _is_behind(trial)


def _is_behind(trial: PairedTrial) -> bool:
    return len(trial.broken) - len(trial.fixed) >= _TELLING_TASKS


def _is_open(trial: PairedTrial) -> bool:
    """A proposer's child goes on until it is several tasks behind."""
    is_spared = trial.child.is_proposed and not _is_behind(trial)
    return bool(trial.left()) and (is_spared or len(trial.fixed) > len(trial.broken))
