"""What follows the last round: the leader is pruned, and the pool is filled."""

from collections.abc import Awaitable, Callable
from random import Random
from typing import TypeAlias

from harnessdsl.evolution import pool
from harnessdsl.evolution.pruning import accepted_edits, without_edit, without_idle_clauses
from harnessdsl.evolution.selection import ranked
from harnessdsl.evolution.selector import Selector
from harnessdsl.evolution.variation import Proposal
from harnessdsl.runs.quoting import unseen

Step: TypeAlias = Callable[[Selector, Random], Awaitable[None]]


async def prune(selector: Selector, rng: Random) -> None:
    """Takes back each accepted edit that the leader does as well without, and drops clauses that never apply."""
    for edit in accepted_edits(selector.incumbent.leader):
        await selector.collector.catch_up(selector.incumbent.leader, "pruning")
        await _shorten(selector, without_edit(selector.incumbent.leader, edit), rng)
    leader, splits = selector.incumbent.leader, selector.evaluator.splits
    await selector.collector.catch_up(leader, "pruning")
    episodes = selector.evaluator.episodes(leader, [*unseen(leader.program, splits.train), *splits.validation])
    await _shorten(selector, without_idle_clauses(leader, selector.candidates[0], episodes), rng)


async def _shorten(selector: Selector, proposal: Proposal, rng: Random) -> None:
    if child := selector.factory.shorter(selector.incumbent.leader, proposal):
        _, passed = await selector.race([child], rng, "pruning")
        await selector.validate([trial.child for trial in passed], rng, "pruning")


async def validate_specialists(selector: Selector, rng: Random) -> None:
    """Each of the winner's edits alone, since merging has absorbed them. One may already have lost a race."""
    base = selector.candidates[0]
    for proposal in pool.specialists(selector.incumbent.leader, base):
        if child := selector.factory.adopt(proposal, [base]):
            selector.factory.bandit.counts[child.operator]["tried"] += 1
        fingerprint = selector.factory.validator.base.with_harness(proposal.harness).fingerprint
        same = [each for each in selector.candidates if each.program.fingerprint == fingerprint]
        if waiting := [each for each in same if not (each.validation or each.given_up)]:
            await selector.validate(waiting, rng, "pool", patient=True)


async def fill_pool(selector: Selector, rng: Random) -> None:
    """Samples the best on the tasks that the base fails, and adds runners-up to them while there is room."""
    candidates, mode = selector.candidates, selector.mode
    base = candidates[0]
    failed = [task for task in selector.evaluator.splits.validation if base.task_scores[task.id].success < 1]
    for each in dict.fromkeys([base, *ranked(candidates)[: 2 * mode.size]]):
        await selector.evaluator.sample(each, failed)
    for child in pool.runners_up(candidates)[: 2 * mode.size]:
        if len(mode.pool(selector.incumbent.leader, candidates)) < mode.size:
            await selector.validate([child], rng, "pool", patient=True)
            if child.validation:
                await selector.evaluator.sample(child, failed)
