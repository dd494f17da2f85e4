"""Moves on the instructions."""

from functools import reduce
from random import Random

from harnessdsl.evolution import edits
from harnessdsl.evolution.diagnosis import Cause
from harnessdsl.evolution.evidence import Evidence
from harnessdsl.evolution.operators.base import operator
from harnessdsl.language import ast
from harnessdsl.language.snippets import parse_items, user_clause

_RULES = {
    Cause.TRUNCATED: ["Keep each reply short.", "Do not explain your work."],
    Cause.UNREADABLE: ["Reply in exactly the required format, with nothing else.", "Do not explain your work."],
    Cause.REFUSED: ["When a call is refused, do not try it again: find another way."],
    Cause.TOOL_ERROR: [
        "Use only names that appear in the task or in a result.",
        "Keep each call as simple as it can be.",
    ],
    Cause.REPEATED: ["Never repeat a call. Once a result answers the task, give the answer."],
    Cause.OVERFLOW: ["Ask for no more data than you need."],
    Cause.OUT_OF_STEPS: ["Take as few steps as you can, and answer as soon as you know."],
    Cause.NO_TOOL: ["Use a tool before you answer. Do not guess."],
    Cause.COSTLY: ["Keep each reply short.", "Take as few steps as you can, and answer as soon as you know."],
    Cause.WRONG_ANSWER: [
        "Give exactly what is asked for, and nothing more.",
        "Meet every condition in the task, and add none of your own.",
        "The final answer is the bare value, with no sentence around it.",
    ],
}


@operator(*_RULES, weight=1.5)
def add_rule(evidence: Evidence, rng: Random) -> ast.Block:
    """States a general rule against the cause of the failures."""
    block = evidence.block("prompt")
    cause = evidence.direction.cause if evidence.direction else rng.choice(evidence.failures)[1].cause
    return edits.add(block, ast.Rule(text=ast.Text.of(rng.choice(_RULES[cause]))))


@operator(weight=0.5)
def drop_advice(evidence: Evidence, rng: Random) -> ast.Block:
    block = evidence.block("prompt")
    return edits.remove(block, rng.choice(advice)) if (advice := _advice(block)) else block


@operator(Cause.COSTLY, weight=3)
def halve_advice(evidence: Evidence, rng: Random) -> ast.Block:
    block = evidence.block("prompt")
    advice = _advice(block)
    return reduce(edits.remove, rng.sample(advice, (len(advice) + 1) // 2), block)


@operator(Cause.TOOL_ERROR, Cause.WRONG_ANSWER, Cause.NO_TOOL, weight=4)
def show_task_field(evidence: Evidence, rng: Random) -> ast.Block:
    """Shows one of the task's public fields that the harness never reads."""
    block = evidence.block("prompt")
    read = {node.field.value for node in ast.find(evidence.parent.harness, ast.Attribute)}
    unread = [
        name
        for name in evidence.fields
        if name not in {*read, "must_pass"} and any(task.fields.get(name) for task in evidence.tasks.values())
    ]
    if not unread:
        return block
    name = rng.choice(unread)
    (label,) = parse_items("prompt", f'user "{name}: {{{{ task.{name} }}}}\\n"')
    assert isinstance(label, ast.User)
    parts = user_clause(block.body).text.parts
    return edits.add(block, ast.User(text=ast.Text(parts=label.text.parts + parts)))


def _advice(block: ast.Block) -> list[ast.Item]:
    return [
        item for item in block.body.items if isinstance(item, ast.Rule | ast.Example | ast.Examples) and not item.locked
    ]
