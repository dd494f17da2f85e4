"""A model's chat template: what it can do, found by trying it, and the prompt that it makes of a request."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from harnessdsl.errors import InputError
from harnessdsl.models.local.calls import READERS, Reader
from harnessdsl.models.local.tokens import Codec
from harnessdsl.runtime.vocabulary import Ask, Message, ToolCall
from harnessdsl.signature import Tool

QUESTION = Message("user", "probe question")


class Chat:
    def __init__(self, tokenizer: Any, name: str) -> None:
        self.codec = Codec(tokenizer.backend_tokenizer)
        self.end_token: int | None = tokenizer.eos_token_id
        self._tokenizer, self._name = tokenizer, name
        if QUESTION.text not in self._apply([QUESTION], ()):
            raise InputError(f"the chat template of {name} drops plain text messages", "use a text-only model")

    def prompt(self, ask: Ask) -> str:
        """The text to continue, with everything from the request guarded."""
        if ask.tools and not self.read_calls:
            raise InputError(f"{self._name} has no native tool calls", "use a text protocol, or another model")
        options, messages = self._effort(ask.effort), ask.messages
        if not self._takes_system:
            messages = _merged([replace(m, role="user") if m.role == "system" else m for m in messages])
        try:
            text = self._apply(messages, ask.tools, **options)
        except InputError:
            text = self._apply(_merged(messages), ask.tools, **options)
        return text + str(self.codec.guard(ask.prefill))

    @cached_property
    def read_calls(self) -> Reader | None:
        """The reader that recovers a call as this template writes it, if the template shows tools and results."""
        tools = [Tool("probe", "probe description", {"type": "object", "properties": {"x": {"type": "string"}}})]
        call = ToolCall("probe0001", "probe", '{"x": "y"}')
        turns = [QUESTION, Message("assistant", "", (call,)), Message("tool", "probe result", call_id=call.id)]
        before, after = self._try([QUESTION], tools), self._try(turns, tools)
        if "probe description" not in before or "probe result" not in after:
            return None
        before, after = before.partition(QUESTION.text)[2], after.partition(QUESTION.text)[2]
        shared = next((i for i, (a, b) in enumerate(zip(before, after, strict=False)) if a != b), len(before))
        # Where the prompt ends with `<think>`, they part in the middle of a tag.
        written = after[len(re.sub(r"<[^<>]*\Z", "", after[:shared])) :]
        return next((read for read in READERS if read(written)[1][:1] == [(call.name, call.arguments)]), None)

    @cached_property
    def thinks(self) -> bool:
        return "think>" in str(self._tokenizer.chat_template)

    @cached_property
    def _takes_system(self) -> bool:
        return "probe system" in self._try([Message("system", "probe system"), QUESTION])

    def _effort(self, effort: str | None) -> dict[str, Any]:
        if effort is None:
            return {}
        if self._try([QUESTION], reasoning_effort="low") != self._try([QUESTION], reasoning_effort="high"):
            return {"reasoning_effort": self.codec.guard(effort), "enable_thinking": effort != "none"}
        if self._try([QUESTION], enable_thinking=True) != self._try([QUESTION], enable_thinking=False):
            return {"enable_thinking": effort != "none"}
        raise InputError(
            f"the chat template of {self._name} has no reasoning effort to set",
            "remove `effort` from the harness, or use a reasoning model",
        )

    def _try(self, messages: Sequence[Message], tools: Sequence[Tool] = (), **options: Any) -> str:
        try:
            return self._apply(messages, tools, **options)
        except InputError:
            return ""

    def _apply(self, messages: Sequence[Message], tools: Sequence[Tool], **options: Any) -> str:
        names = {call.id: call.name for message in messages for call in message.calls}
        turns = self.codec.guard([_turn(message, names) for message in messages])
        declared = self.codec.guard([_declaration(tool) for tool in tools]) or None
        try:
            text = self._tokenizer.apply_chat_template(
                turns, tools=declared, tokenize=False, add_generation_prompt=True, **options
            )
        except Exception as error:  # A template is a program, and can raise anything.
            roles = ", ".join(message.role for message in messages)
            raise InputError(
                f"the chat template of {self._name} refused a conversation of {roles}: {error}",
                "change the messages that the harness sends, or use another model",
            ) from error
        return str(text)


def _merged(messages: Sequence[Message]) -> tuple[Message, ...]:
    """Neighbours of one role become one message, with a blank line between them."""
    merged: list[Message] = []
    for message in messages:
        if merged and merged[-1].role == message.role != "tool" and not merged[-1].calls:
            message = replace(message, text=f"{merged.pop().text}\n\n{message.text}")
        merged.append(message)
    return tuple(merged)


def _turn(message: Message, names: dict[str, str]) -> dict[str, Any]:
    turn: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.calls:
        turn["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": _arguments(call)}}
            for call in message.calls
        ]
    if message.call_id is not None:
        turn |= {"tool_call_id": message.call_id, "name": names.get(message.call_id, "")}
    return turn


def _arguments(call: ToolCall) -> dict[str, Any]:
    try:
        arguments = json.loads(call.arguments)
    except (ValueError, RecursionError):
        return {}
    return arguments if isinstance(arguments, dict) else {}


def _declaration(tool: Tool) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}
