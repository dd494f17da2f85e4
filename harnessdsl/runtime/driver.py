"""Serves an executor's requests from a model and an environment."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, TypeAlias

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

Person: TypeAlias = Callable[[str], Awaitable[str | None]]
"""A real user: their response to a reply, or None when they have finished."""


def first_option(choice: Choose) -> str:
    return choice.options[0]


@dataclass
class Driver:
    """Plays episodes, any number at once. The model must be started, and the environment running.

    An outage, or a crash in the environment, ends an episode with an `error`. Only a broken set-up raises.
    """

    environment: Environment
    caller: Caller
    native_tools: bool = True
    controller: Callable[[Choose], str] = first_option

    def __post_init__(self) -> None:
        self.signature = self.environment.signature()
        self.live_tools = {tool.name for tool in self.signature.tools or () if tool.live}

    async def play(
        self, harness: type[Executor], task: Task, sample: int = 0, before_live: Callable[[], None] = lambda: None
    ) -> Episode:
        """A graded episode. `before_live` is called just before each call to a live tool."""
        executor = self._executor(harness, task, has_user=self.signature.has_user)
        return await _Play(self, executor, task, sample, before_live).episode(graded=True)

    async def serve(self, harness: type[Executor], task: Task, person: Person | None = None) -> Episode:
        """An episode with no grader, and with no user but a real one."""
        executor = self._executor(harness, task, has_user=person is not None)
        return await _Play(self, executor, task, person=person).episode(graded=False)

    def _executor(self, harness: type[Executor], task: Task, *, has_user: bool) -> Executor:
        return harness(task, self.signature.tools or (), native_tools=self.native_tools, has_user=has_user)


@dataclass
class _Play:
    driver: Driver
    executor: Executor
    task: Task
    sample: int = 0
    before_live: Callable[[], None] = lambda: None
    person: Person | None = None
    events: list[Event] = field(default_factory=list)
    positions: Counter[str] = field(default_factory=Counter)
    deadline: asyncio.Timeout | None = None

    async def episode(self, *, graded: bool) -> Episode:
        grade, error, started = None, "", time.monotonic()
        try:
            async with self.driver.environment.open(self.task, self.ask_aside) as world:
                submission = await self.until_submitted(world)
                ending = submission.ending
                grade = await self.grade(world, submission) if graded else None
        except (InputError, RunError):
            raise
        except Outage as outage:
            ending, grade, error = Ending.OUTAGE, None, outage.message
        except Exception as crash:
            ending, grade, error = Ending.ENVIRONMENT_ERROR, None, f"{type(crash).__name__}: {crash}"
        seconds = time.monotonic() - started
        return Episode(self.task.id, self.sample, ending, self.executor.answer, grade, self.events, error, seconds)

    async def until_submitted(self, world: World) -> Submit:
        steps = self.executor.run()
        try:
            async with asyncio.timeout(self.executor.limits.seconds) as self.deadline:
                request = next(steps)
                while not isinstance(request, Submit):
                    response = None if isinstance(request, Note) else await self.answer(request, world)
                    self.events.append(Event(request, response))
                    await asyncio.sleep(0)  # Lets the deadline and other episodes in, even if nothing else ever waits.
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

    async def answer(self, request: Request, world: World) -> Any:
        match request:
            case Ask():
                return await self.ask(request, "policy")
            case RunTool():
                if request.name in self.driver.live_tools:
                    self.before_live()
                return await world.call(request.name, deepcopy(dict(request.args)))
            case RunFunction():
                return await world.function(request.name, deepcopy(request.args))
            case TellUser() if self.person:
                started, when = time.monotonic(), self.move_deadline(None)
                response = await self.person(request.text)
                self.move_deadline(when and when + time.monotonic() - started)
                return response
            case TellUser():
                return await world.respond(request.text)
            case Choose():
                return self.driver.controller(request)

    def move_deadline(self, to: float | None) -> float | None:
        """Gives the deadline as it was."""
        if self.deadline is None or self.deadline.expired():
            return None
        before = self.deadline.when()
        self.deadline.reschedule(to)
        return before

    async def ask(self, ask: Ask, speaker: str) -> Reply:
        place = Place(self.task.id, self.sample, self.positions[speaker], speaker)
        self.positions[speaker] += 1
        started = time.monotonic()
        reply = await self.driver.caller.call(ask, place)
        if when := self.move_deadline(None):
            # A reused reply comes at once, but uses up as much of the time limit as it first did.
            self.move_deadline(when - max(reply.seconds - (time.monotonic() - started), 0))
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
