"""Texts that match an RE2 pattern. Flags and anchors are passed over, so a few of them only nearly match."""

import re
import string
from collections.abc import Callable
from functools import cache, lru_cache
from typing import TypeAlias

from harnessdsl.patterns import compile_pattern
from harnessdsl.testing.dice import Dice

_Maker: TypeAlias = Callable[[Dice], str]

_TOKEN = re.compile(
    r"""(?P<nothing> \(\?[-imsU]*\) | \\[bBAz] | [$^] )
      | (?P<open> \( (?: \?P?<\w+> | \?[-imsU]*: )? )
      | (?P<times> [*+?] | \{ \d+ (?:,\d*)? \} ) \??
      | \\Q (?P<quoted> .*? ) (?: \\E | \Z )
      | (?P<set> \[ \^? \]? (?: \[:\^?\w+:\] | \\. | [^]] )* \] | \\[pPx]\{[^}]*\} | \\[pP]. | \\x.. | \\[0-7]{1,3}
               | \\. | \. )
      | (?P<plain> . )""",
    re.VERBOSE | re.DOTALL,
)
_KINDS = (string.ascii_lowercase, string.digits, " ", "\n", "\t", string.ascii_uppercase, string.punctuation, "éЖ中")
_DRAWN_REPEATS = 8
_DEEPEST = 40


def matching(pattern: str, dice: Dice) -> str:
    return _maker(pattern)(dice)


@lru_cache(maxsize=1024)
def _maker(pattern: str) -> _Maker:
    groups: list[list[list[_Maker]]] = [[[]]]
    for token in _TOKEN.finditer(pattern):
        sequence = groups[-1][-1]
        if token["open"]:
            groups.append([[]])
        elif token["plain"] == ")":
            group = _either(groups.pop())
            groups[-1][-1].append(group if len(groups) < _DEEPEST else _fixed(""))
        elif token["plain"] == "|":
            groups[-1].append([])
        elif token["times"]:
            sequence[-1:] = [_repeated(maker, token["times"]) for maker in sequence[-1:]]
        elif token["set"]:
            sequence.append(_member(token["set"]))
        else:
            sequence += map(_fixed, token["plain"] or token["quoted"] or [""])
    return _either(groups[0])


def _fixed(text: str) -> _Maker:
    return lambda dice: text


def _either(alternatives: list[list[_Maker]]) -> _Maker:
    return lambda dice: "".join([make(dice) for make in dice.pick(alternatives)])


def _repeated(make: _Maker, times: str) -> _Maker:
    low, comma, high = {"*": "0,", "+": "1,", "?": "0,1"}.get(times, times.strip("{}")).partition(",")
    least = int(low)
    most = int(high) if high else least + 12 if comma else least
    counts = sorted({min(least + more, most) for more in (0, 1, 2, most)})

    def repeat(dice: Dice) -> str:
        count = dice.pick(counts)
        drawn = [make(dice) for _ in range(min(count, _DRAWN_REPEATS))]
        return "".join(drawn + drawn[-1:] * (count - len(drawn)))

    return repeat


def _member(characters: str) -> _Maker:
    """RE2 itself says which characters a class or an escape stands for."""
    pattern = compile_pattern(f"(?s){characters}")
    kinds = [found for kind in _KINDS if (found := [c for c in kind if pattern.fullmatch(c)])]
    if not kinds:
        rare = pattern.search(_unicode())
        kinds = [[rare[0] if rare else ""]]
    return lambda dice: dice.pick(dice.pick(kinds))


@cache
def _unicode() -> str:
    return "".join(map(chr, [*range(0xD800), *range(0xE000, 0x20000)]))
