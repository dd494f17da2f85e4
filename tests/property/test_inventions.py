from pathlib import Path
from random import Random

import pytest
import re2
from jsonschema import Draft202012Validator

from harnessdsl.language.loader import read_program
from harnessdsl.signature import Tool
from harnessdsl.testing.dice import ENTROPY_BYTES, roller
from harnessdsl.testing.hints import Hints
from harnessdsl.testing.inventions import Inventor
from harnessdsl.testing.matching import matching
from harnessdsl.testing.transcript import Line, render


def rolls(make, count=100):
    made, random = [], Random(0)
    roll = roller(lambda dice: made.append(make(dice)))
    for _ in range(count):
        roll(random.randbytes(ENTROPY_BYTES))
    assert len(made) == count
    return made


@pytest.mark.parametrize(
    "pattern",
    [
        r"(?i)\bdrop\s+(?:table|view)\b",
        r"^(?P<user>[\w.+-]+)@\w+\.(com|org)$",
        r"\p{Greek}+\pN[[:upper:]][^[:alnum:]]\PL",
        r"[]a][^]b][a\]-]",
        r"\Qa.*(\E+\x41\x{1F600}\101\n\.",
        r"a{3}b{2,}c{1,4}?d{,2}e{x}",
        r"(|a|b(c|d)*)+(?s:.)\z",
        r"((a{10}){10}){10}\d{16}",
        "",
    ],
)
def test_texts_match_their_pattern(pattern):
    assert [text for text in rolls(lambda dice: matching(pattern, dice)) if not re2.fullmatch(pattern, text)] == []


def test_every_alternative_is_drawn():
    assert set(rolls(lambda dice: matching("a|b(c|d)e?", dice))) == {"a", "bc", "bd", "bce", "bde"}


def test_arguments_fit_their_schema():
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}, "on": {"type": "boolean"}}}
    properties = {
        "count": {"type": "integer", "minimum": 1, "exclusiveMaximum": 9},
        "price": {"type": "number", "exclusiveMinimum": 0, "multipleOf": 0.5},
        "code": {"type": "string", "pattern": "^[A-Z]{2}\\d$"},
        "note": {"anyOf": [{"type": "string", "minLength": 3, "maxLength": 5}, {"type": "null"}]},
        "tags": {"type": "array", "items": {"enum": ["a", 1]}, "minItems": 1, "maxItems": 2},
        "pair": {"type": "array", "prefixItems": [{"const": 4}, {"type": ["integer", "null"]}]},
        "tree": {"allOf": [{"$ref": "#/$defs/node"}, {"required": ["on"]}]},
        "anything": True,
    }
    schema = {"properties": properties, "required": ["count"], "additionalProperties": False, "$defs": {"node": node}}
    hints = Hints(read_program(Path("a.harness"), 'harness a { require "r" each call: call.args.count < 100 }'))
    made = rolls(lambda dice: Inventor(hints, dice).arguments(Tool("t", "", schema)))
    for args in made:
        Draft202012Validator(schema).validate(args)
    assert {name for args in made for name in args} == set(properties)
    assert any(len(args) < len(properties) for args in made)


def test_a_conversation_is_shown_short_and_literally():
    lines = [
        Line("task", "\x1b[2J\u202e[/bold]"),
        *[Line("model", "a"), Line("result", "b")] * 9,
        Line("end", "c" * 400),
    ]
    assert render(lines) == [
        "task     \\x1b[2J\\u202e[/bold]",
        "model    a",
        "result   b",
        "         (the last 2 lines, 8 more times)",
        f"end      {'c' * 150}…(100 more characters)…{'c' * 150}",
    ]
