"""The training loop: sample, learn, record, save."""

import time
from collections.abc import Callable, Sequence

from harnessdsl.errors import InputError, RunError
from harnessdsl.routing.pool import Sibling
from harnessdsl.routing.state import Anchor
from harnessdsl.runs.evaluator import Evaluator
from harnessdsl.runs.scores import Scores
from harnessdsl.runtime.vocabulary import Task
from harnessdsl.training.actor import Actor
from harnessdsl.training.board import board
from harnessdsl.training.checkpoint import load_checkpoint, save_adapter, save_checkpoint
from harnessdsl.training.groups import flattened, grouped
from harnessdsl.training.history import TrainingLog, Update, Validation
from harnessdsl.training.learner import Learner, off_loop
from harnessdsl.training.metrics import line, measure, no_signal
from harnessdsl.training.plan import ADAPTER, BEST_CHECKPOINT, CHECKPOINT, Plan
from harnessdsl.training.recipe import Recipe
from harnessdsl.training.router import RescueRouter
from harnessdsl.training.rows import batch_rows

_WARN_AFTER, _STOP_AFTER = 2, 10
"""Updates from the start with no signal at all."""


class NoSignal(RunError):
    """It stops a run only once."""


class Trainer:
    def __init__(
        self,
        plan: Plan,
        recipe: Recipe,
        actor: Actor,
        learner: Learner,
        router: RescueRouter | None,
        evaluator: Evaluator,
    ) -> None:
        self.plan, self.recipe, self.actor, self.learner, self.router = plan, recipe, actor, learner, router
        self.history = TrainingLog(evaluator.store)
        self.folder = evaluator.store.folder
        self.progress = evaluator.progress
        self.done = 0
        self.kept = 0
        """The updates behind the adapter that training leaves."""

    @property
    def updates(self) -> list[Update]:
        """Those that the weights have had."""
        return self.history.updates[: self.done]

    @property
    def learning(self) -> list[Update]:
        """Those of them that were allowed to move the weights."""
        return [update for update in self.updates if self.recipe.learns(update.update - 1)]

    async def train(self, until: Callable[[], bool] = lambda: False) -> None:
        """Goes on from the checkpoint. Episodes that were played since it was saved are read from the store."""
        await self._resume()
        with board(self.history, self.done, self.progress.say) as plot:
            try:
                await self._validate(plot)
                while self.done < self.plan.updates and not until():
                    self._tell(await self._update(), plot)
                    await self._save()
                    self._check_signal()
                    await self._validate(plot)
            except RunError as error:
                kept = (
                    f"The weights after {self.done} of {self.plan.updates} updates are kept in {self.folder / ADAPTER}"
                )
                raise type(error)(error.message, f"{error.hint or 'see to that'}. {kept}") from error
        self.kept = self.done
        if self.plan.keeps_best:
            await self.learner.model.close()
            self.kept, _ = await off_loop(load_checkpoint, self.folder / BEST_CHECKPOINT, self.learner)
            await off_loop(save_adapter, self.folder, self.learner)

    async def test(self, tasks: Sequence[Task], harnesses: Sequence[Sibling] = ()) -> tuple[Scores, Scores]:
        """Each task under its harness or else the base, before training and after it."""
        self.actor.begin(0)
        async with self.learner.untrained():
            before = await self.actor.score(tasks, "test, before training", harnesses)
        if not any(update.step for update in self.updates[: self.kept]):
            return before, before
        self.actor.begin(self.kept)
        return before, await self.actor.score(tasks, "test, after training", harnesses)

    async def _resume(self) -> None:
        if self.history.updates:  # With none, a checkpoint is that of other settings, which scored nothing.
            self.done, memory = await off_loop(load_checkpoint, self.folder / CHECKPOINT, self.learner)
            if memory and self.router:
                self.router.anchor = Anchor.model_validate_json(memory)
        if self.done > self.plan.updates:
            hint = f"give --updates {self.done} or more, or another --out"
            raise InputError(f"{self.folder} has already been trained for {self.done} updates", hint)
        await off_loop(save_adapter, self.folder, self.learner)
        self.actor.begin(self.done)

    async def _update(self) -> Update:
        self.history.store.record("result", None)  # It was that of earlier weights.
        started = time.monotonic()
        if self.router:
            await self.router.reanchor(self.actor)
        batch = await self.recipe.sample(self.actor, self.plan.tasks(self.done))
        if self.router:
            self.router.observe(self.actor)
        groups, sampled = grouped(flattened(batch), self.recipe.grouping), time.monotonic()
        self.progress.stage(f"update {self.done + 1}, learning", 0)
        rows = batch_rows(groups, self.actor.model.prompt_ids) if self.recipe.learns(self.done) else []
        step = await self.learner.learn(rows)
        return measure(self.actor, batch, self.recipe.grouping, step, sampled - started, time.monotonic() - sampled)

    async def _save(self) -> None:
        memory = self.router.anchor.model_dump_json() if self.router else ""
        await off_loop(save_checkpoint, self.folder / CHECKPOINT, self.learner, self.done + 1, memory)
        await off_loop(save_adapter, self.folder, self.learner)
        self.done += 1
        self.actor.begin(self.done)

    async def _validate(self, plot: Callable[[Validation], None]) -> None:
        if self.plan.validates(self.done):
            scores = await self.actor.score(self.plan.validation, "validation")
            if count := len(scores.scored):
                mean, low, high = scores.success()
                self._tell(Validation(update=self.done, success=mean, interval=(low, high), n=count), plot)
            if self.plan.keeps_best:
                await self._keep_if_best(scores.filled(False).success_rate)

    async def _keep_if_best(self, success: float) -> None:
        """A tie goes to the later weights. The file holds its own score, so that a kill cannot part the two."""
        path = self.folder / BEST_CHECKPOINT
        _, best = await off_loop(load_checkpoint, path) if self.done else (0, "")
        if success >= float(best or 0):
            await off_loop(save_checkpoint, path, self.learner, self.done, repr(success))

    def _tell(self, record: Update | Validation, plot: Callable[..., None]) -> None:
        self.history.add(record)
        self.progress.say(line(record, self.plan.updates))
        plot(record)

    def _check_signal(self) -> None:
        count = sum(map(self.recipe.learns, range(self.done))) if self.recipe.learns(self.done - 1) else 0
        if count not in (_WARN_AFTER, _STOP_AFTER) or not (found := no_signal(self.learning)):
            return
        if count == _WARN_AFTER:
            self.progress.say(f"warning: {found[0]}: {found[1]}.")
        elif self.done < self.plan.updates:
            raise NoSignal(found[0], f"{found[1]}; the same command goes on regardless")
