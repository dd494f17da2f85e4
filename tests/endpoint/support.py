import asyncio

from harnessdsl.errors import Outage
from harnessdsl.models.endpoint import EndpointModel
from harnessdsl.runtime.interfaces import Sampling
from harnessdsl.runtime.vocabulary import Ask, Message
from harnessdsl.signature import Tool
from tests.fake_endpoint import FakeEndpoint, Response, completion

WEATHER = Tool("weather", "Today's weather.", {"type": "object", "properties": {"city": {"type": "string"}}})


def ask(text="hi", **fields):
    return Ask((Message("user", text),), **fields)


def listing(owner, **fields):
    return Response(body={"data": [{"id": "m", "owned_by": owner, **fields}]})


def calling(name, arguments, *, message=None, **fields):
    call = {"id": "c1", "type": "function", "function": {"name": name, "arguments": arguments}, **fields}
    return completion(None, finish="tool_calls", message={"tool_calls": [call], **(message or {})})


def run(model, work):
    async def main():
        try:
            return await work
        finally:
            await model.close()

    return asyncio.run(main())


async def settle(model, request):
    """Retry adaptations, and nothing else."""
    for _ in range(6):
        try:
            return await model.complete(request, Sampling(0.5, 7))
        except Outage as outage:
            if outage.retry_after != 0:
                raise
    raise AssertionError("the model never settled")


def exchange(handler, *requests, models=None, **options):
    """The last reply, and the server. `handler` may be one answer for every request."""

    async def in_turn(model):
        return [await settle(model, request) for request in requests or [ask()]][-1]

    with FakeEndpoint(handler if callable(handler) else lambda body: handler, models=models) as server:
        model = EndpointModel("m", server.url, **options)
        return run(model, in_turn(model)), server
