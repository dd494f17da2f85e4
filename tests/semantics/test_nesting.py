"""Nesting at the limit compiles and runs, and deeper nesting is refused."""

import pytest

from harnessdsl.language.diagnostics import CheckError
from harnessdsl.language.formatter import format_harness
from harnessdsl.language.parser import parse
from tests.semantics.support import checked, play

# What goes before and after the core at each level, how many levels fit in a workflow, and what is then submitted.
EXPRESSIONS = {
    "parentheses": ("(", "1", ")", 98, 1),
    "sum": ("1 + ", "1", "", 100, 101),
    "sign": ("- ", "1", "", 100, 1),
    "not": ("not ", "true", "", 100, True),
    "and": ("true and ", "true", "", 100, True),
    "or": ("(false or ", "true", ")", 98, True),
    "unequal": ("(true != ", "true", ")", 98, True),
    "conditional": ("(0 if false else ", "1", ")", 98, 1),
    "index": ("", '"a"', "[0]", 100, "a"),
    "function": ("trim(", '"a"', ")", 98, "a"),
    "registered function": ("lambda(", "1", ")", 50, 1),
    "insertion": ('"{{ ', "1", ' }}"', 49, "1"),
}
STATEMENTS = {
    "if": ("if true { ", "submit 1", " }", 98, 1),
    "else if": ("if false {} else ", "{ submit 1 }", "", 100, 1),
    "repeat": ("repeat 1 { ", "submit 1", " }", 98, 1),
    "choose": ("choose c { on { ", "submit 1", " } }", 49, 1),
}


def nested(shape, extra=0):
    before, core, after, levels, _ = (EXPRESSIONS | STATEMENTS)[shape]
    source = before * (levels + extra) + core + after * (levels + extra)
    return f"workflow {{ submit {source} }}" if shape in EXPRESSIONS else f"workflow {{ {source} }}"


@pytest.mark.parametrize("shape", EXPRESSIONS | STATEMENTS)
def test_nesting_at_the_limit_runs(shape):
    assert play(nested(shape))[-1].answer == (EXPRESSIONS | STATEMENTS)[shape][-1]
    program = checked(nested(shape))
    assert parse(format_harness(program.harness)) == program.harness


@pytest.mark.parametrize("extra", [1, 1200])
@pytest.mark.parametrize("shape", EXPRESSIONS | STATEMENTS)
def test_deeper_nesting_is_refused(shape, extra):
    with pytest.raises(CheckError, match="nested more than 100 deep"):
        checked(nested(shape, extra))


def test_the_deepest_expression_runs_in_the_deepest_statement():
    body = "workflow { " + "repeat 1 { " * 98 + "submit " + "1 + " * 100 + "1" + " }" * 99
    assert play(body)[-1].answer == 101
    program = checked(body)
    assert parse(format_harness(program.harness)) == program.harness


def test_an_example_that_python_could_not_nest_is_refused():
    with pytest.raises(CheckError, match="nested more than 100 deep"):
        checked('prompt { example "" { call store(value: ' + "lambda(" * 96 + "1 + 1 + 1 + 1 + 1" + ")" * 97 + " } }")
    assert play('prompt { example "" { call store(value: ' + '"{{ lambda(' * 32 + "1" + ') }}"' * 32 + ") } }")
