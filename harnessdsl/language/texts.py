"""Quoted text: from its source to its pieces, and back."""

import re
from collections.abc import Sequence
from os.path import commonprefix
from typing import TypeVar

X = TypeVar("X")

_UNESCAPED = {"n": "\n", "t": "\t", '"': '"', "\\": "\\", "{": "{"}
_ESCAPED = {plain: "\\" + letter for letter, plain in _UNESCAPED.items()}
_ESCAPE = re.compile(r'\\([nt"\\{])')
_AMBIGUOUS = r'\\(?=[nt"\\{\n\t]|\Z)|\{(?=\{)|\t'
_NEEDS_ESCAPE = re.compile(rf'{_AMBIGUOUS}|["\n]')
_NEEDS_ESCAPE_IN_BLOCK = re.compile(rf'{_AMBIGUOUS}|"(?="")')
_INSERTION = "\r"
"""Stands for an insertion while indentation is measured. Source text never holds one."""


def unescape(piece: str) -> str:
    return _ESCAPE.sub(lambda match: _UNESCAPED[match[1]], piece)


def escape(piece: str, *, in_block: bool, before_insertion: bool) -> str:
    """Source that reads back as `piece`, with no more backslashes than it needs."""
    source = (_NEEDS_ESCAPE_IN_BLOCK if in_block else _NEEDS_ESCAPE).sub(lambda match: _ESCAPED[match[0]], piece)
    return source[:-1] + "\\{" if before_insertion and piece.endswith("{") else source


def dedent(parts: Sequence[str | X]) -> list[str | X]:
    """The pieces of a triple-quoted text, less their common indentation and a blank first and last line."""
    first, *lines = "".join(part if isinstance(part, str) else _INSERTION for part in parts).split("\n")
    if lines and not lines[-1].strip(" \t"):
        lines.pop()
    indents = [line[: len(line) - len(line.lstrip(" \t"))] for line in lines if line.strip(" \t")]
    margin = commonprefix(indents)  # noqa: RUF071
    lines = [line[len(margin) :] if line.strip(" \t") else "" for line in lines]
    pieces = "\n".join([first, *lines] if first.strip(" \t") or not lines else lines).split(_INSERTION)
    result: list[str | X] = [pieces[0]]
    for insertion, piece in zip((part for part in parts if not isinstance(part, str)), pieces[1:], strict=True):
        result += [insertion, piece]
    return [part for part in result if part != ""]
