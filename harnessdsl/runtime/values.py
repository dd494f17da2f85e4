"""The language's operators and functions, as compiled executors call them. None of them raises."""

import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

from harnessdsl.limits import MAX_NESTING, MAX_VALUE_CHARS
from harnessdsl.patterns import compile_pattern
from harnessdsl.runtime.vocabulary import Value

_SURROGATE = re.compile("[\ud800-\udfff]")


class Record:
    """Fields that read as attributes or by name. A missing one is None."""

    def __init__(self, /, **fields: Value) -> None:
        vars(self).update(fields)

    def __getattr__(self, name: str) -> Value:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, name: str) -> Value:
        return vars(self).get(name)

    def __setitem__(self, name: str, value: Value) -> None:
        vars(self)[name] = value


class Lists(Record):
    """A record whose missing fields are empty lists."""

    def __getitem__(self, name: str) -> Value:
        return vars(self).get(name, [])


def whole(record: Record) -> Value:
    """A record as a value; none while it is empty."""
    return bounded(dict(vars(record))) if vars(record) else None


def is_number(value: Value) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def bounded(value: Value) -> Value:
    """The value, or none if it is too long, too deep or no finite number."""
    if isinstance(value, str):
        return value if len(value) <= MAX_VALUE_CHARS else None
    return value if _room_after(value, MAX_VALUE_CHARS, MAX_NESTING) >= 0 else None


def _room_after(value: Value, room: int, depth: int) -> int:
    """What is left of `room` after the value's JSON. It stops counting once that is negative."""
    if not isinstance(value, list | dict):
        return -1 if is_number(value) and not abs(value) <= sys.float_info.max else room - len(_dumps(value))
    if depth == 0:
        return -1
    parts = [part for pair in value.items() for part in pair] if isinstance(value, dict) else value
    room -= 2 * max(len(parts), 1)
    for part in parts:
        if room < 0:
            break
        room = _room_after(part, room, depth - 1)
    return room


def admit(value: Value) -> Value:
    """Data from outside as a value of the language: bounded, and with no lone surrogate in any text."""

    def scrub(value: Value) -> Value:
        if isinstance(value, list):
            return [scrub(item) for item in value]
        if isinstance(value, dict):
            return {scrub(key): scrub(item) for key, item in value.items()}
        return fit(value) if isinstance(value, str) else value

    return scrub(bounded(value))


def fit(value: str) -> str:
    """Text from outside, cut to the longest that a value may be, with no lone surrogate."""
    return _SURROGATE.sub("\ufffd", value[:MAX_VALUE_CHARS])


_dumps = json.JSONEncoder(ensure_ascii=False).encode


def as_text(value: Value) -> str:
    """A value as an insertion shows it."""
    return value if isinstance(value, str) else "" if value is None else _dumps(value)


def text(*parts: Value) -> str:
    """A clause's text with its insertions; empty if that is too long to be a value."""
    return join(list(parts), "") or ""


def items(*values: Value) -> Value:
    return bounded(list(values))


def get(container: Value, key: Value) -> Value:
    if isinstance(container, dict):
        return container.get(key) if isinstance(key, str) else None
    if isinstance(container, list | str) and _is_whole(key) and -len(container) <= key < len(container):
        return container[int(key)]
    return None


def _is_whole(value: Value) -> bool:
    return is_number(value) and value == int(value)


# Comparison


def identity(value: Value) -> Hashable:
    """Equal for equal values. Python's own equality would take true for 1."""
    if isinstance(value, list):
        return ("list", *map(identity, value))
    if isinstance(value, dict):
        return frozenset(zip(value, map(identity, value.values()), strict=True))
    return (isinstance(value, bool), value)


def equal(left: Value, right: Value) -> bool:
    return identity(left) == identity(right)


def _ordered(left: Value, right: Value) -> bool:
    return (is_number(left) and is_number(right)) or (isinstance(left, str) and isinstance(right, str))


def less(left: Value, right: Value) -> bool:
    return _ordered(left, right) and left < right


def at_most(left: Value, right: Value) -> bool:
    return _ordered(left, right) and left <= right


def greater(left: Value, right: Value) -> bool:
    return less(right, left)


def at_least(left: Value, right: Value) -> bool:
    return at_most(right, left)


def is_in(value: Value, container: Value) -> bool:
    if isinstance(container, list):
        return value is not None and identity(value) in map(identity, container)
    return isinstance(container, str | dict) and isinstance(value, str) and value in container


def matches(value: Value, pattern: str) -> bool:
    return isinstance(value, str) and compile_pattern(pattern).search(value) is not None


# Arithmetic


def _compute(left: Value, right: Value, operation: Callable[[Any, Any], Any]) -> Value:
    if not (is_number(left) and is_number(right)):
        return None
    try:
        result = bounded(operation(left, right))
    except (ZeroDivisionError, OverflowError):
        return None
    return int(result) if _is_whole(result) and abs(result) < 2**53 else result


def add(left: Value, right: Value) -> Value:
    if left is None or right is None:
        return right if left is None else left
    if type(left) is type(right) and type(left) in (str, list):
        return bounded(left + right)
    return _compute(left, right, lambda a, b: a + b)


def subtract(left: Value, right: Value) -> Value:
    return _compute(left, right, lambda a, b: a - b)


def multiply(left: Value, right: Value) -> Value:
    return _compute(left, right, lambda a, b: a * b)


def divide(left: Value, right: Value) -> Value:
    return _compute(left, right, lambda a, b: a / b)


def negate(value: Value) -> Value:
    return subtract(0, value)


# Functions

_ONE = object()


def length(value: Value) -> Value:
    return 0 if value is None else len(value) if isinstance(value, str | list | dict) else None


def _lines(value: Value) -> Value:
    """A text's lines, and any other value as it is. A final line break starts no new line."""
    return value.replace("\r\n", "\n").removesuffix("\n").split("\n") if isinstance(value, str) else value


def head(value: Value, count: Value = _ONE) -> Value:
    """The first `count` characters or items; with no count, the first line or item."""
    if count is _ONE:
        return get(_lines(value), 0)
    return value[: max(int(count), 0)] if isinstance(value, str | list) and _is_whole(count) else None


def tail(value: Value, count: Value = _ONE) -> Value:
    """The last `count` characters or items; with no count, the last line or item."""
    if count is _ONE:
        return get(_lines(value), -1)
    return value[max(len(value) - int(count), 0) :] if isinstance(value, str | list) and _is_whole(count) else None


def lower(value: Value) -> Value:
    return bounded(value.lower()) if isinstance(value, str) else None


def trim(value: Value) -> Value:
    return value.strip() if isinstance(value, str) else None


def to_json(value: Value) -> Value:
    return bounded(_dumps(value))


def join(values: Value, separator: Value = "\n") -> Value:
    if not (isinstance(values, list) and isinstance(separator, str)):
        return None
    pieces, size = [], -len(separator)
    for value in values:
        pieces.append(as_text(value))
        size += len(separator) + len(pieces[-1])
        if size > MAX_VALUE_CHARS:
            return None
    return separator.join(pieces)


def unique(values: Value) -> Value:
    if not isinstance(values, list):
        return None
    first: dict[Hashable, Value] = {}
    for value in values:
        first.setdefault(identity(value), value)
    return list(first.values())


def most_common(values: Value) -> Value:
    if not isinstance(values, list):
        return None
    counts = Counter(identity(value) for value in values if value is not None)
    return max(values, key=lambda value: counts[identity(value)], default=None)


def extract(value: Value, pattern: str) -> Value:
    match = compile_pattern(pattern).search(value) if isinstance(value, str) else None
    return match and _captured(match)


def find(value: Value, pattern: str) -> Value:
    if not isinstance(value, str):
        return None
    return bounded([_captured(match) for match in compile_pattern(pattern).finditer(value)])


def _captured(match: Any) -> Value:
    return match.group(1 if match.re.groups else 0)
