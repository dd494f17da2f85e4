"""Short probe completions that show what works with a model and its server."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

from harnessdsl.errors import HarnessError, Outage, RunError
from harnessdsl.models.endpoint import EndpointModel
from harnessdsl.printable import brief
from harnessdsl.runtime.interfaces import Capabilities, Model, Sampling
from harnessdsl.runtime.protocols import PROTOCOLS
from harnessdsl.runtime.protocols.base import Offer, Unreadable
from harnessdsl.runtime.protocols.reasoning import without_reasoning
from harnessdsl.runtime.vocabulary import Ask, Message, Reply
from harnessdsl.signature import Tool

_SHORT_REPLY = 48
_REASONED_REPLY = 2048
_ATTEMPTS = 8
_WAITS = 2
_LONGEST_WAIT = 10.0

_COUNT = "Count from 1 to 12, with commas between the numbers."
_INVENT = "Invent a strange name for a planet, and describe it in one sentence."
_CALL = "What is the weather in Oslo? Call the weather tool."
_PREFILL = "Gladly, dear reader! The four countries that make up the United"
_WEATHER = Tool(
    "weather",
    "Today's weather in a city.",
    {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)

_Verdict = tuple[bool | None, str]


@dataclass(frozen=True)
class Finding:
    feature: str
    works: bool | None
    """None when the probe cannot tell."""
    detail: str


async def diagnose(model: Model) -> list[Finding]:
    """Start the model and probe it. The caller closes it. Nothing more is tried if plain chat fails."""
    try:
        probes = _Probes(model, await model.start())
    except (RunError, Outage) as error:
        return [Finding("reachability", False, str(error))]
    findings = [Finding("reachability", True, f"{model.name} started"), await _find("chat", probes.chat)]
    if findings[-1].works:
        checks: dict[str, Callable[[], Awaitable[_Verdict]]] = {
            "usage": probes.usage,
            "system message": probes.system,
            "native tools": probes.native_tools,
            **{f"{name} protocol": partial(probes.protocol, name) for name in PROTOCOLS},
            "prefill": probes.prefill,
            "stop": probes.stop,
            "seed": probes.seed,
            "temperature": probes.temperature,
            "reply cap": probes.cap,
            "effort": probes.effort,
        }
        findings += [await _find(feature, check) for feature, check in checks.items()]
    notes = model.notes if isinstance(model, EndpointModel) else ()
    return findings + [Finding("adaptation", None, note) for note in notes]


async def _find(feature: str, check: Callable[[], Awaitable[_Verdict]]) -> Finding:
    try:
        return Finding(feature, *await check())
    except HarnessError as error:
        return Finding(feature, None if isinstance(error, Outage) else False, str(error))


class _Probes:
    def __init__(self, model: Model, capabilities: Capabilities) -> None:
        self._model = model
        self._abilities = capabilities
        self._cap = _SHORT_REPLY
        self._plain = Reply()
        self._samples: list[str] = []

    async def chat(self) -> _Verdict:
        reply = await self._send(_ask(_COUNT))
        if _reasons(reply) or not reply.text.strip():
            self._cap = _REASONED_REPLY
            reply = await self._send(_ask(_COUNT))
        self._plain = reply
        if not reply.text.strip():
            return False, f"the reply was empty, and ended with {reply.finish}"
        return True, f"{reply.backend or self._model.name} replied {_quote(reply)}"

    async def usage(self) -> _Verdict:
        usage = self._plain.usage
        if usage.estimated:
            return False, "tokens are not reported, so they are estimated"
        return True, f"{usage.input_tokens} tokens in, {usage.output_tokens} out"

    async def system(self) -> _Verdict:
        reply = await self._send(_ask(_COUNT, system="Whatever you are asked, reply with only the word PINEAPPLE."))
        if "pineapple" in reply.text.lower():
            return True, "the model followed it"
        if _same_prompt(reply, self._plain) and reply.text == self._plain.text:
            return False, "it never reaches the prompt"
        return None, f"accepted, but the model did not follow it: {_quote(reply)}"

    async def native_tools(self) -> _Verdict:
        if not self._abilities.native_tools:
            return False, "the chat template has no tools; use a text protocol"
        reply = await self._send(replace(_ask(_CALL), tools=(_WEATHER,)))
        if any(call.name == _WEATHER.name for call in reply.calls):
            return True, "the model called the tool"
        if _same_prompt(reply, await self._send(replace(_ask(_CALL), max_tokens=16))):
            return False, "the server accepts tools and drops them from the prompt; use a text protocol"
        return False, f"accepted, but no call came back: {_quote(reply)}"

    async def protocol(self, name: str) -> _Verdict:
        protocol, offer = PROTOCOLS[name], Offer(_WEATHER)
        reply = await self._send(_ask(_CALL, system=protocol.manual([offer])))
        try:
            calls = protocol.read(without_reasoning(reply.text), {_WEATHER.name: offer})
        except Unreadable as fault:
            return False, f"{fault}: {_quote(reply)}"
        if any(call.name == _WEATHER.name and "city" in call.args for call in calls):
            return True, "the model called the tool"
        return False, f"the model wrote no call that fits the tool, though examples may teach it: {_quote(reply)}"

    async def prefill(self) -> _Verdict:
        reply = await self._send(replace(_ask("Name the four countries of the United Kingdom."), prefill=_PREFILL))
        if reply.text.lstrip().startswith("Kingdom"):
            return True, "the model continued the message"
        return False, f"accepted, but the message was not continued: {_quote(reply)}"

    async def stop(self) -> _Verdict:
        words = self._plain.text.split()
        if len(words) < 6:
            return None, "the reply was too short to stop early"
        reply = await self._send(replace(_ask(_COUNT), stop=(words[2],)))
        if words[2] in reply.text:
            return False, f"the reply went past {words[2]!r}"
        if reply.usage.estimated:
            return True, "the reply ended at the stop text"
        if reply.usage.output_tokens >= self._plain.usage.output_tokens:
            return True, "the reply is cut at the stop text, but the server writes on and counts those tokens"
        return True, "the server stopped at the stop text"

    async def seed(self) -> _Verdict:
        first, again, other = await self._sample()
        if first != again:
            return False, "one seed gave two different replies"
        if first == other:
            return None, "every seed gave the same reply"
        return True, "one seed repeated its reply, and another gave a new one"

    async def temperature(self) -> _Verdict:
        if len(set(await self._sample())) == 1:
            return False, "replies do not vary at temperature 1"
        if len({(await self._send(_ask(_INVENT), seed=seed)).text for seed in (1, 2)}) > 1:
            return None, "replies vary at temperature 0 too"
        return True, "replies vary at temperature 1, and not at 0"

    async def cap(self) -> _Verdict:
        reply = await self._send(replace(_ask("Count from 1 to 40, with commas between the numbers."), max_tokens=16))
        if reply.finish == "length" and (reply.usage.estimated or reply.usage.output_tokens <= 16):
            return True, "a reply was cut at 16 tokens, and marked as truncated"
        detail = f"a reply capped at 16 tokens had {reply.usage.output_tokens}, and ended with {reply.finish}"
        return (None if reply.usage.output_tokens < 16 else False), detail

    async def effort(self) -> _Verdict:
        reply = await self._send(replace(_ask("What is 17 times 23? Give only the number."), effort="low"))
        if _reasons(reply):
            return True, "`effort low` was accepted, and the model reasons"
        return None, "`effort low` was accepted, but the model showed no reasoning"

    async def _sample(self) -> list[str]:
        if not self._samples:
            self._samples = [(await self._send(_ask(_INVENT), 1.0, seed)).text for seed in (1, 1, 2)]
        return self._samples

    async def _send(self, ask: Ask, temperature: float = 0.0, seed: int = 0) -> Reply:
        """Adaptations are retried at once, and other outages only briefly."""
        ask = replace(ask, max_tokens=ask.max_tokens or self._cap)
        attempts = waits = 0
        while True:
            try:
                return await self._model.complete(ask, Sampling(temperature, seed))
            except Outage as outage:
                wait = 0.5 if outage.retry_after is None else outage.retry_after
                attempts, waits = attempts + 1, waits + (wait > 0)
                if attempts == _ATTEMPTS or waits > _WAITS or wait > _LONGEST_WAIT:
                    raise
            await asyncio.sleep(wait)


def _ask(text: str, system: str = "") -> Ask:
    user = Message("user", text)
    return Ask((Message("system", system), user) if system else (user,))


def _same_prompt(one: Reply, other: Reply) -> bool:
    return not one.usage.estimated and one.usage.input_tokens == other.usage.input_tokens


def _reasons(reply: Reply) -> bool:
    """It shows reasoning, or was counted more tokens than its text could hold."""
    return (
        bool(reply.reasoning)
        or without_reasoning(reply.text) != reply.text
        or reply.usage.output_tokens > len(reply.text) + 16
    )


def _quote(reply: Reply) -> str:
    return repr(brief(reply.text, 60))
