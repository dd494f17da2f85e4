"""A pool at work in a program: each live task goes to the harness that ranks first for it."""

import logging
from collections.abc import Mapping
from typing import Any

from harnessdsl.commands.agent import Agent
from harnessdsl.commands.async_agent import AsyncAgent, live_task
from harnessdsl.errors import InputError
from harnessdsl.language.program import Program
from harnessdsl.routing.conduct import opening_of
from harnessdsl.routing.ranker import Ranker, Ranking
from harnessdsl.routing.session import measure
from harnessdsl.routing.setup import prepare_route
from harnessdsl.routing.state import named
from harnessdsl.routing.voters import Voter
from harnessdsl.runs.progress import Progress
from harnessdsl.runtime.caller import Caller
from harnessdsl.runtime.interfaces import Model
from harnessdsl.runtime.vocabulary import Task
from harnessdsl.session.blocking import wait_for
from harnessdsl.session.options.base import File
from harnessdsl.session.options.runs import PlayOptions
from harnessdsl.session.roles import voter_role
from harnessdsl.session.setup import Setup


class _Warnings(Progress):
    def say(self, text: str) -> None:
        logging.getLogger("harnessdsl").warning("%s", text)


class AsyncRouter(AsyncAgent):
    """An AsyncAgent for a pool: a folder of harnesses, or one from `evolve`. It takes the options of `route`."""

    def __init__(self, file: File, **options: Any) -> None:
        """Members with no evidence play the validation tasks now, out of the agent's budget."""
        super().__init__(file, **options)
        anchor = self._route.state.anchor(self._route.pool, self._route.policy)
        if anchor.unmeasured:
            anchor = wait_for(measure(self._route, self._budget, _Warnings()))
        self._ranker = Ranker(anchor.evidence, anchor.profiles)

    async def rank(self, text: str) -> Ranking:
        """Every harness of the pool, the base included, or the first `top_k` where that is given."""
        task = named(live_task(self.setup, (), "", text, (), {}))
        if self._route.voters:
            await self.driver()
        return await self._ranker.rank(task, self._route.live_top_k)

    def _load(self, file: File, options: Mapping[str, Any]) -> tuple[list[Setup[PlayOptions]], Model]:
        self._route = route = prepare_route(file, options, live=True)
        if route.state.anchors and all(known.policy != route.policy for known in route.state.anchors):
            raise InputError(
                f"the pool has no evidence under this policy ({route.model.name}), only under another",
                "run `route` once with the same model and settings: it re-anchors on the validation tasks",
            )
        return [*route.setups], route.model

    def _voters(self) -> dict[str, Model]:
        return {voter_role(model, seat): model for seat, model in enumerate(self._route.voters)}

    def _started(self, callers: Mapping[str, Caller]) -> None:
        self._ranker.voters = [Voter(callers[role]) for role in self._voters()]

    async def choose(self, task: Task) -> Program:
        ranking = await self.rank(opening_of(task))
        return self._route.pool.members[ranking.siblings[0]].program


class Router(Agent):
    """An Agent for a pool: a folder of harnesses, or one from `evolve`. It takes the options of `route`."""

    _kind = AsyncRouter
    _agent: AsyncRouter

    def rank(self, text: str) -> Ranking:
        """Every harness of the pool, the base included, or the first `top_k` where that is given."""
        return self._wait(lambda: self._agent.rank(text))
