import asyncio
from contextlib import asynccontextmanager

from harnessdsl.runtime.vocabulary import Reply, Task

TASK = Task("t", "Capital of France?", {"level": "easy"}, reference="Paris")


class Script:
    """Stands for the driver's `ask`."""

    def __init__(self, *replies):
        self.replies, self.asks = list(replies), []

    async def __call__(self, ask):
        self.asks.append(ask)
        reply = self.replies.pop(0)
        if isinstance(reply, Exception):
            raise reply
        return Reply(reply) if isinstance(reply, str) else reply


@asynccontextmanager
async def opened(environment, task=TASK, ask=None):
    async with environment.running(), environment.open(task, ask or Script()) as world:
        yield world


def play(environment, *steps, task=TASK, ask=None):
    """The results of one episode's steps, each a method of the world and its arguments."""

    async def episode():
        async with opened(environment, task, ask) as world:
            return [await getattr(world, method)(*args) for method, *args in steps]

    return asyncio.run(episode())


def call(environment, tool, /, **args):
    return play(environment, ("call", tool, args))[0]


def grade(environment, answer, **options):
    return play(environment, ("grade", answer, ()), **options)[0]
