"""Reading tool calls out of a reply's text."""

import json
import re
from collections.abc import Callable
from typing import TypeAlias

Call: TypeAlias = tuple[str, str]
"""A name, and arguments as JSON text that may be broken."""
Reader: TypeAlias = Callable[[str], tuple[str, list[Call]]]
"""Splits a reply into its text and its calls."""

OPEN, CLOSE = "<tool_call>", "</tool_call>"


def read_tagged(reply: str) -> tuple[str, list[Call]]:
    """Calls written as `<tool_call>{"name": ..., "arguments": ...}</tool_call>`."""
    text, calls = "", []
    while OPEN in reply:
        before, _, reply = reply.partition(OPEN)
        reply = reply.lstrip()
        end = _json_end(reply)  # The closing tag may also stand inside a JSON string.
        rest = re.split(f"{CLOSE}|(?={OPEN})", reply[end:], maxsplit=1)
        calls.append(_call(reply[:end] + rest[0]))
        text, reply = text + before, "".join(rest[1:])
    return (text + reply).rstrip() if calls else reply, calls


def read_bare(reply: str) -> tuple[str, list[Call]]:
    """Calls written as a reply of nothing but `{"name": ..., "parameters": ...}`."""
    rest, calls = reply.strip().removeprefix("<|python_tag|>").lstrip(), []
    while re.match(r'\{\s*"(name|type|parameters|arguments)"', rest):
        end = _json_end(rest)
        if end and not {"parameters", "arguments"} & json.loads(rest[:end]).keys():
            break
        calls.append(_call(rest[: end or None]))
        rest = rest[end:].lstrip(";, \n") if end else ""
    return rest if calls else reply, calls


READERS: tuple[Reader, ...] = (read_tagged, read_bare)


def _json_end(text: str) -> int:
    try:
        return json.JSONDecoder().raw_decode(text)[1]
    except (ValueError, RecursionError):
        return 0


def _call(body: str) -> Call:
    body = body.strip()
    if not body.startswith("{") or _json_end(body) != len(body):
        name = re.search(r'"name"\s*:\s*"([^"]*)"', body)
        return name[1] if name else "", body or "{"  # Empty arguments would pass for none.
    call = json.loads(body)
    name, arguments = call.get("name"), call.get("arguments", call.get("parameters", {}))
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return name if isinstance(name, str) else "", text
