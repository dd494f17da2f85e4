"""What the model is shown of an episode. Whole turns come and go, so calls and their results stay paired."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from harnessdsl.runtime import wording
from harnessdsl.runtime.vocabulary import Message


@dataclass(frozen=True)
class Turn:
    messages: tuple[Message, ...]
    results: tuple[Message, ...] = ()


@dataclass
class History:
    opening: list[Message] = field(default_factory=list)
    summary: str = ""
    turns: list[Turn] = field(default_factory=list)

    def view(
        self, turns: Sequence[Turn], notes: Iterable[str], elided: int = 0, elision: str = ""
    ) -> tuple[Message, ...]:
        """The opening, the summary, `turns` with the results of the first `elided` replaced, and then `notes`."""
        messages = list(self.opening)
        if self.summary:
            messages.append(Message("user", wording.SUMMARY.format(summary=self.summary)))
        for number, turn in enumerate(turns):
            messages += turn.messages
            messages += [replace(result, text=elision) for result in turn.results] if number < elided else turn.results
        messages += [Message("user", note) for note in notes if note]
        if messages[-1].role == "assistant":
            messages.append(Message("user", wording.CONTINUE))
        return tuple(  # Some endpoints refuse a blank message.
            message if message.text.strip() or message.role != "user" else Message("user", wording.EMPTY_MESSAGE)
            for message in alternate(messages)
        )


def alternate(messages: Iterable[Message]) -> tuple[Message, ...]:
    """Joins neighbours of one role with a blank line, since many chat templates insist that roles alternate."""
    joined: list[Message] = []
    for message in messages:
        if joined and joined[-1].role == message.role != "tool":
            text = "\n\n".join(filter(None, [joined[-1].text, message.text]))
            joined[-1] = replace(message, text=text, opaque=message.opaque or joined[-1].opaque)
        else:
            joined.append(message)
    return tuple(joined)


def clip(text: str, size: int | None, side: str) -> str:
    """`size` characters of the text, and a line that says how many are left out."""
    if size is None or len(text) <= size:
        return text
    front = {"head": size, "tail": 0, "ends": size - size // 2}[side]
    notice = wording.CLIPPED.format(count=len(text) - size)
    return "\n".join(filter(None, [text[:front], notice, text[len(text) - (size - front) :]]))
