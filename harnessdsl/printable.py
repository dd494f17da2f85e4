"""Users' text, made safe to show."""

import re

CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
_CONTROL = re.compile(rf"{CONTROLS}|[\u061c\u200e\u200f\ud800-\udfff]")
"""Also the marks of direction, which a harness's text may hold as they are, and lone surrogates."""


def literal(text: str) -> str:
    """Text with its control characters spelled out, so that it cannot drive a terminal or turn the text around it."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def brief(text: str, size: int = 80) -> str:
    """At most so many characters, with an ellipsis where it was cut."""
    return text if len(text) <= size else f"{text[: size - 1]}…"


def percent(share: float) -> str:
    """To one decimal, but never rounded to 0% or 100%, which claim that nothing or everything succeeded."""
    return f"{min(max(share, 0.001), 0.999) if 1e-9 < share < 1 - 1e-9 else share:.1%}"
