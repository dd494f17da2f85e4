"""A harness at work in a program: live tasks and real people, with no grader and no run folder."""

import asyncio
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from itertools import count
from math import inf
from typing import Any, Self, TypeAlias, TypeVar
from weakref import WeakSet

from harnessdsl.compiler import to_executor
from harnessdsl.errors import InputError
from harnessdsl.language import ast
from harnessdsl.language.program import Program
from harnessdsl.live import saving
from harnessdsl.live.conversation import AsyncConversation, finished
from harnessdsl.live.episode import AgentEvent, LiveEpisode, Opening, Step
from harnessdsl.live.saving import ConversationState
from harnessdsl.runs.budget import Budget, BudgetedCaller, Spend
from harnessdsl.runtime.caller import Caller
from harnessdsl.runtime.driver import Driver, refuse
from harnessdsl.runtime.episode import Episode
from harnessdsl.runtime.interfaces import Model
from harnessdsl.runtime.vocabulary import Confirm, Message, Task, Value
from harnessdsl.session import roles
from harnessdsl.session.drivers import make_driver, money_needed_by, used_models
from harnessdsl.session.options.base import File
from harnessdsl.session.options.runs import AgentOptions, BudgetOptions, PlayOptions
from harnessdsl.session.setup import Setup, prepare

History: TypeAlias = Sequence[Mapping[str, str]]
"""Earlier messages, each with a `role` and its `content`."""
NodeT = TypeVar("NodeT", bound=ast.Node)

BUDGETS = BudgetOptions.names()


class AsyncAgent:
    """Loads and checks a harness. It takes `run`'s options for the environment, the model and the budget.

    The budget is for the agent's whole life, and is never taken from the settings. `on_event` is given each AgentEvent.
    `confirm` is given each call that the harness holds, and returns True, False or its reason for refusing.
    The model and the environment start at the first task, and stay until `close` or the end of the event loop.
    """

    def __init__(
        self,
        file: File,
        *,
        on_event: Callable[[AgentEvent], object] | None = None,
        confirm: Callable[[Confirm], Any] | None = None,
        **options: Any,
    ) -> None:
        if inspect.iscoroutinefunction(on_event):
            raise InputError("`on_event` cannot be async", "use a plain function, which may put each event in a queue")
        self._on_event, self._confirm = on_event, confirm
        self._setups, self.model = self._load(file, options)
        self.setup = self._setups[0]
        self.programs = {setup.program.fingerprint: setup.program for setup in self._setups}
        signature, settings, programs = self.setup.signature, self.setup.options, self.programs.values()
        self._executors = {name: to_executor(program.within(signature)) for name, program in self.programs.items()}
        self._nodes = {
            name: [node for harness in program.harnesses for node in ast.walk(harness)]
            for name, program in self.programs.items()
        }
        self._reads_context = "context" in _fields_read(list(programs))
        self._models = {"policy": self.model, **used_models(settings, programs, self.model), **self._voters()}
        limits = [None if options.get(name) is None else getattr(settings, name) for name in BUDGETS]
        prices = roles.role_prices(settings, self._models, money_needed_by(limits[-1], programs))
        self._budget = Budget(Spend(*(inf if limit is None else limit for limit in limits)), prices)
        self._numbers = count(1)
        self._episodes: WeakSet[LiveEpisode] = WeakSet()
        self._keeper: asyncio.Task[None] | None = None

    @property
    def spent(self) -> Spend:
        """Its `calls`, `tokens` and `cost` so far."""
        return self._budget.spent

    async def answer(self, text: str, history: History = (), *, context: Any = None, **fields: Value) -> Value:
        """What the harness submits for a task with this text and these fields. None if it ends without an answer.

        `context` is any object, which goes to the tools that have a parameter of that name.
        """
        return (await self.episode(text, history, context=context, **fields)).answer

    async def episode(self, text: str, history: History = (), *, context: Any = None, **fields: Value) -> Episode:
        """As `answer`, but the whole record: its ending, its model calls and its tool calls."""
        state = replace(self._state(history, context, fields), text=text)
        outcome = await (await self._begin_from(state, context=context, has_user=False)).advance()
        assert isinstance(outcome, Episode)
        return finished(outcome)

    def conversation(self, history: History = (), *, context: Any = None, **fields: Value) -> AsyncConversation:
        """One episode in which a person is the user."""
        return AsyncConversation(self._state(history, context, fields), partial(self._begin_from, context=context))

    def resume(self, saved: str, *, context: Any = None) -> AsyncConversation:
        """The conversation that gave this text, with its memory and counts. No model or tool call is repeated."""
        return AsyncConversation(saving.load(saved, list(self.programs)), partial(self._begin_from, context=context))

    async def close(self) -> None:
        await asyncio.gather(*(episode.abandon() for episode in self._episodes))
        keeper, self._keeper = self._keeper, None
        if keeper and not keeper.done():
            keeper.cancel()
            await asyncio.wait([keeper])

    async def __aenter__(self) -> Self:
        await self.driver()
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    # What the server builds on

    def next_id(self) -> str:
        return f"live-{next(self._numbers)}"

    def uses(self, harness: str, kind: type[NodeT]) -> list[NodeT]:
        """The clauses or statements of that kind, in the harness with that fingerprint and in its delegates."""
        return [node for node in self._nodes[harness] if isinstance(node, kind)]

    async def choose(self, task: Task) -> Program:
        return self.setup.program

    async def begin(self, opening: Opening, steps: list[Step], context: Any = None) -> LiveEpisode:
        driver, task = await self.driver(), opening.task
        tools = driver.tools_for(task) if opening.client_tools is None else opening.client_tools
        executor = self._executors[opening.harness](
            task, tools, native_tools=driver.native_tools, has_user=opening.has_user, under_way=opening.under_way
        )
        hooks: dict[str, Any] = {"approver": self._approve, "on_event": self._on_event, "context": context}
        self._episodes.add(episode := LiveEpisode(driver, executor, task, opening=opening, steps=steps, **hooks))
        return episode

    async def driver(self) -> Driver:
        loop = asyncio.get_running_loop()
        if self._keeper is None or self._keeper.done() or self._keeper.get_loop() is not loop:
            self._ready: asyncio.Future[Driver] = loop.create_future()
            self._keeper = loop.create_task(self._keep(self._ready))
        return self._ready.result() if self._ready.done() else await asyncio.shield(self._ready)

    # What a router changes

    def _load(self, file: File, options: Mapping[str, Any]) -> tuple[Sequence[Setup[PlayOptions]], Model]:
        """The harnesses that may play, which share their options and environment, and the model."""
        setup = prepare(AgentOptions, file, options, live=True)
        return [setup], setup.model()

    def _voters(self) -> dict[str, Model]:
        return {}

    def _started(self, callers: Mapping[str, Caller]) -> None:
        """They are by role."""

    # The rest

    def _state(self, history: History, context: Any, fields: Mapping[str, Value]) -> ConversationState:
        """A harness that reads `task.context` has a field of that name, as a passage to answer from often is."""
        own = {"context": context} if self._reads_context else {}
        return ConversationState(tuple(map(_message, history)), {**fields, **own})

    async def _begin_from(self, state: ConversationState, *, context: Any, has_user: bool = True) -> LiveEpisode:
        programs, name = list(self.programs.values()), state.task_id or self.next_id()
        task = replace(live_task(self.setup, programs, name, state.text, (), state.fields), messages=state.history)
        harness = state.harness or (await self.choose(task)).fingerprint
        return await self.begin(Opening(task, harness, has_user), list(state.steps), context)

    async def _approve(self, request: Confirm) -> bool | str:
        """A plain function gets a thread, since it may wait for a person."""
        verdict = await asyncio.to_thread(self._confirm or refuse, request)
        verdict = await verdict if inspect.isawaitable(verdict) else verdict
        return verdict if isinstance(verdict, str) else verdict is True

    async def _keep(self, ready: "asyncio.Future[Driver]") -> None:
        """Holds the models and the environment open. They must close in the task that opened them."""
        options, callers, capabilities = self.setup.options, {}, {}
        try:
            async with AsyncExitStack() as stack:
                await stack.enter_async_context(self.setup.environment.running())
                for role, model in self._models.items():
                    stack.push_async_callback(model.close)
                    capabilities[role] = await model.start()
                    temperature = roles.temperature(options, role)
                    callers[role] = BudgetedCaller(model, temperature, options.seed, self._budget, role)
                for setup in self._setups:
                    setup.refuse_prefill(self.model, capabilities["policy"])
                self._started(callers)
                ready.set_result(make_driver(self.setup.environment, callers, capabilities))
                await asyncio.Event().wait()
        except Exception as error:
            if ready.done():
                raise
            ready.set_exception(error)
        finally:
            ready.cancel()


def live_task(
    setup: Setup[PlayOptions],
    programs: Sequence[Program],
    name: str,
    text: str,
    history: History,
    fields: Mapping[str, Value],
    hint: str = "pass {0}=…, or {0}=None to leave it out",
) -> Task:
    """A task with every field that one of the programs reads. `hint` says how to give one that is missing."""
    if not isinstance(text, str):
        raise InputError(f"a task's text is a str, not {type(text).__name__}", "pass other data as fields")
    known = {**setup.environment.live_fields(), **fields}
    for field in sorted(_fields_read(programs) - {"id", "text", *known}):
        raise InputError(f"the harness reads `task.{field}`", hint.format(field))
    return Task(name, text, known, tuple(map(_message, history)))


def _fields_read(programs: Sequence[Program]) -> set[str]:
    return ast.fields_of("task", [harness for program in programs for harness in program.harnesses])[0]


def _message(item: Mapping[str, str]) -> Message:
    match item:
        case {"role": "system" | "user" | "assistant" as role, "content": str(content)}:
            return Message(role, content)
    raise InputError("an earlier message cannot be read", 'write each as {"role": "user", "content": "…"}')
