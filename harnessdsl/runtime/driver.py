"""Serves an executor's requests from a model and an environment."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from harnessdsl.errors import InputError, Outage, RunError
from harnessdsl.runtime.caller import Caller, Place
from harnessdsl.runtime.episode import Episode
from harnessdsl.runtime.executor import Executor
from harnessdsl.runtime.interfaces import Environment, World
from harnessdsl.runtime.vocabulary import (
    Ask,
    Choose,
    Ending,
    Event,
    Grade,
    Note,
    Reply,
    Request,
    RunFunction,
    RunTool,
    Submit,
    Task,
    TellUser,
)


def first_option(choice: Choose) -> str:
    return choice.options[0]


@dataclass
class Driver:
    """Plays episodes, any number at once. The model must be started, and the environment running."""

    environment: Environment
    caller: Caller
    native_tools: bool = True
    controller: Callable[[Choose], str] = first_option

    def __post_init__(self) -> None:
        self.signature = self.environment.signature()
        self.live_tools = {tool.name for tool in self.signature.tools or () if tool.live}

    async def play(
        self,
        harness: type[Executor],
        task: Task,
        sample: int = 0,
        *,
        graded: bool = True,
        before_live: Callable[[], None] = lambda: None,
    ) -> Episode:
        """One episode. An outage or a crash in the environment leaves it unscored; a broken set-up raises.

        `before_live` is called just before each call to a live tool.
        """
        tools, has_user = self.signature.tools or (), self.signature.has_user
        executor = harness(task, tools, native_tools=self.native_tools, has_user=has_user)
        play, started = _Play(self, executor, task, sample, before_live), time.monotonic()
        grade, error = None, ""
        try:
            async with self.environment.open(task, play.ask_aside) as world:
                submission = await play.until_submitted(world)
                ending = submission.ending
                grade = await play.grade(world, submission) if graded else None
        except (InputError, RunError):
            raise
        except Outage as outage:
            ending, grade, error = Ending.OUTAGE, None, outage.message
        except Exception as crash:
            ending, grade, error = Ending.ENVIRONMENT_ERROR, None, f"{type(crash).__name__}: {crash}"
        return Episode(task.id, sample, ending, executor.answer, grade, play.events, error, time.monotonic() - started)


@dataclass
class _Play:
    driver: Driver
    executor: Executor
    task: Task
    sample: int
    before_live: Callable[[], None]
    events: list[Event] = field(default_factory=list)
    positions: Counter[str] = field(default_factory=Counter)
    deadline: asyncio.Timeout | None = None

    async def until_submitted(self, world: World) -> Submit:
        steps = self.executor.run()
        try:
            async with asyncio.timeout(self.executor.limits.seconds) as self.deadline:
                request = next(steps)
                while not isinstance(request, Submit):
                    response = None if isinstance(request, Note) else await self.serve(request, world)
                    self.events.append(Event(request, response))
                    request = steps.send(response)
        except TimeoutError:
            if not (self.deadline and self.deadline.expired()):
                raise
            request = Submit(self.executor.answer, Ending.TIME_LIMIT)
        finally:
            self.deadline = None
            steps.close()
        self.events.append(Event(request))
        return request

    async def serve(self, request: Request, world: World) -> Any:
        await asyncio.sleep(0)  # Lets the deadline and other episodes in, even if nothing below ever waits.
        match request:
            case Ask():
                return await self.ask(request, "policy")
            case RunTool():
                if request.name in self.driver.live_tools:
                    self.before_live()
                return await world.call(request.name, deepcopy(dict(request.args)))
            case RunFunction():
                return await world.function(request.name, deepcopy(request.args))
            case TellUser():
                return await world.respond(request.text)
            case Choose():
                return self.driver.controller(request)

    async def ask(self, ask: Ask, speaker: str) -> Reply:
        place = Place(self.task.id, self.sample, self.positions[speaker], speaker)
        self.positions[speaker] += 1
        started = time.monotonic()
        reply = await self.driver.caller.call(ask, place)
        if self.deadline and (when := self.deadline.when()) and not self.deadline.expired():
            # A reused reply comes at once, but uses up as much of the time limit as it first did.
            self.deadline.reschedule(when - max(reply.seconds - (time.monotonic() - started), 0))
        return reply

    async def ask_aside(self, ask: Ask) -> Reply:
        """A call by the environment's simulated user or judge."""
        reply = await self.ask(ask, ask.purpose)
        self.events.append(Event(ask, reply))
        return reply

    async def grade(self, world: World, submission: Submit) -> Grade:
        if submission.ending is not Ending.VIOLATION:
            return await world.grade(deepcopy(submission.answer), tuple(self.events))
        notes = [event.request for event in self.events if isinstance(event.request, Note)]
        return Grade(0.0, False, f'A call broke the requirement "{notes[-1].subject}".')
