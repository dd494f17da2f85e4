"""Tools and calls on their way to a provider, and back."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from harnessdsl.models.endpoint.dialect import Dialect, Quirk
from harnessdsl.models.endpoint.schemas import digest, plain, restore, safe_name
from harnessdsl.runtime.vocabulary import Ask, ToolCall, Value
from harnessdsl.signature import Tool


def declare(tool: Tool, dialect: Dialect) -> dict[str, Value]:
    declared: dict[str, Value] = {"name": safe_name(tool.name), "description": tool.description}
    schema = {"type": "object", "properties": {}, **tool.parameters}
    if Quirk.PLAIN_SCHEMAS not in dialect.quirks:
        return declared | {"parameters": schema}
    schema = plain(schema, schema)
    return declared | {"parameters": schema} if schema.get("properties") else declared


def sent_id(call_id: str | None, dialect: Dialect) -> str:
    return digest(call_id or "", 9) if Quirk.SHORT_CALL_IDS in dialect.quirks else call_id or ""


def sent_call(call: ToolCall) -> dict[str, Value]:
    """Servers parse the arguments of earlier calls, and refuse a request in which they are broken."""
    return {"name": safe_name(call.name), "arguments": "{}" if _parse(call.arguments) is None else call.arguments}


def received_call(call_id: Value, function: dict[str, Value], opaque: Value = None) -> ToolCall:
    arguments = function.get("arguments")
    if not isinstance(arguments, str):
        arguments = "" if arguments is None else json.dumps(arguments)
    return ToolCall(str(call_id or ""), str(function.get("name") or ""), arguments or "{}", opaque)


def restore_calls(calls: Iterable[ToolCall], ask: Ask, dialect: Dialect) -> tuple[ToolCall, ...]:
    """Calls under their tools' own names and schemas, each with an id of its own."""
    restored: dict[str, ToolCall] = {}
    for index, call in enumerate(calls):
        if not call.id or call.id in restored:
            call = replace(call, id=digest(f"{len(ask.messages)} {index} {call.name} {call.arguments}", 9))
        if tool := next((tool for tool in ask.tools if safe_name(tool.name) == call.name), None):
            call = replace(call, name=tool.name)
            if Quirk.PLAIN_SCHEMAS in dialect.quirks and (sent := _parse(call.arguments)):
                args = restore(sent, tool.parameters, tool.parameters)
                call = call if args == sent else replace(call, arguments=json.dumps(args, ensure_ascii=False))
        restored[call.id] = call
    return tuple(restored.values())


def _parse(arguments: str) -> dict[str, Value] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(args := json.loads(arguments), dict):
            return args
    return None
