"""Fitting a conversation to a server that is strict about roles."""

from collections.abc import Sequence
from dataclasses import replace

from harnessdsl.models.endpoint.dialect import Dialect, Quirk
from harnessdsl.runtime.vocabulary import Message


def arrange(messages: Sequence[Message], dialect: Dialect) -> Sequence[Message]:
    """The same texts in the same order, in turns that the server takes."""
    no_system = Quirk.NO_SYSTEM in dialect.quirks
    if not no_system and Quirk.MERGED_TURNS not in dialect.quirks:
        return messages
    turns: list[Message] = []
    for message in messages:
        if message.role == "system" and (no_system or (turns and turns[-1].role != "system")):
            message = replace(message, role="user")
        if turns and _joins(turns[-1], message):
            last = turns.pop()
            text = "\n\n".join(part for part in (last.text, message.text) if part)
            message = replace(last, text=text, calls=message.calls, opaque=message.opaque or last.opaque)
        turns.append(message)
    return turns


def _joins(last: Message, message: Message) -> bool:
    if last.role == "tool":
        return message.role == "user"
    return last.role == message.role and not last.calls
