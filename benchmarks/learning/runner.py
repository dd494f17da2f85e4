"""Trains one arm on one seed, as `train` does, and scores it."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import inf
from pathlib import Path

from harnessdsl.errors import InputError
from harnessdsl.routing.pool import Sibling
from harnessdsl.runs.database import digest
from harnessdsl.runs.progress import Progress
from harnessdsl.runs.scores import Scores
from harnessdsl.session.options.methods import TrainOptions
from harnessdsl.training.history import Update
from harnessdsl.training.population import sibling
from harnessdsl.training.run import Training, open_training
from harnessdsl.training.setup import TrainSetup, prepare_training
from harnessdsl.training.trainer import NoSignal

from .arms import UNTRAINED, Arm, Result


def run(
    arm: Arm, seed: int, out: Path, develop: bool = False, deal: Callable[[TrainSetup], Sequence[Sibling]] | None = None
) -> Result:
    """The stored result, which is made or finished if there is none. To `develop` is to score on validation tasks.

    `deal` gives each scored task a harness in place of the base.
    """
    path = arm.path(out, seed)
    prepared = prepare_training(arm.base, {**arm.options_for(TrainOptions), "seed": seed, "out": path.with_suffix("")})
    whole = prepared.splits
    splits = whole.cut([len(whole.train), arm.validation, arm.test])
    prepared = replace(prepared, splits=replace(splits, test=whole.validation) if develop else splits)
    dealt = deal(prepared) if deal else ()
    size = prepared.setup.options.updates, arm.episodes
    inputs = digest(prepared.settings(), size, *(one.program.fingerprint for one in dealt))

    async def train() -> Result:
        async with open_training(prepared, Log(f"{arm.setting} {arm.name} {seed}")) as training:
            return await _measured(training, arm, inputs, dealt)

    if not path.exists():
        asyncio.run(train()).write(path)
    if (result := Result.read(path)).inputs != inputs:
        raise InputError(f"{path} is for other settings or tasks", "give another --out")
    return result


async def _measured(training: Training, arm: Arm, inputs: str, dealt: Sequence[Sibling]) -> Result:
    trainer, started = training.trainer, time.process_time()
    if arm.name != UNTRAINED:
        train = partial(trainer.train, until=lambda: _episodes(trainer.updates) >= (arm.episodes or inf))
        try:
            await train()
        except NoSignal:  # A control gets all its episodes, even if it has learned nothing so far.
            await train()
    tokens, updates = training.session.evaluator.meter.spent.tokens, trainer.updates
    scores = await _scores(training, dealt)
    return Result(
        seed=training.prepared.setup.options.seed,
        inputs=inputs,
        solved=scores.by_task,
        episode_tokens=scores.mean_tokens,
        curve=await _curve(training),
        training_episodes=_episodes(updates),
        anchoring_episodes=sum(update.episodes["anchoring"] for update in updates),
        training_tokens=int(tokens),
        all_failed=sum(len(update.all_failed) for update in updates),
        rescued=sum(len(update.rescued) for update in updates),
        cpu_seconds=time.process_time() - started,
    )


def _episodes(updates: Sequence[Update]) -> int:
    return sum(update.episodes["first"] + update.episodes["extra"] for update in updates)


async def _curve(training: Training) -> dict[int, float]:
    trainer, updates = training.trainer, training.trainer.updates
    curve = {_episodes(updates[: each.update]): each.success for each in trainer.history.validations}
    if curve:  # The last update may fall between two validations.
        curve[_episodes(updates)] = (await trainer.actor.score(trainer.plan.validation, "validation")).success_rate
    return curve


async def _scores(training: Training, dealt: Sequence[Sibling]) -> Scores:
    actor, tasks, harness = training.trainer.actor, training.prepared.splits.test, training.trainer.actor.base
    if training.population and training.population.generations:
        harness = sibling((await training.population.finalists(actor, training.trainer.done))[0][0])
    return await actor.score(tasks, "test", dealt or [harness] * len(tasks))


class Log(Progress):
    def __init__(self, title: str) -> None:
        self._title = title

    def say(self, text: str) -> None:
        logging.getLogger("learning").info("%s: %s", self._title, text)
