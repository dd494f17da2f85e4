"""Worked examples, taken from training episodes that succeeded."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from random import Random

from harnessdsl.compiler import to_executor
from harnessdsl.evolution import edits
from harnessdsl.evolution.admission import quoted
from harnessdsl.evolution.evidence import Evidence
from harnessdsl.evolution.operators.base import operator
from harnessdsl.language import ast
from harnessdsl.language.formatter import format_item
from harnessdsl.runtime.episode import Episode
from harnessdsl.runtime.values import as_text, is_number
from harnessdsl.runtime.vocabulary import Ask, Note, Task, TellUser, Value

_MOST_EXAMPLES = 10
_LONGEST_EXAMPLE = 2000
_LONGEST_RESULT = 300


@operator("prompt", weight=6)
def add_examples(block: ast.Block, evidence: Evidence, rng: Random) -> ast.Block:
    """Shows solutions to the tasks most like those that the parent fails."""
    room = _MOST_EXAMPLES - len(block.body.all(ast.Example))
    return edits.add(block, *_examples(evidence, min(room, rng.randint(2, 4)), rng))


@operator("prompt", weight=1.5)
def swap_example(block: ast.Block, evidence: Evidence, rng: Random) -> ast.Block:
    old = [example for example in block.body.all(ast.Example) if not example.locked]
    new = _examples(evidence, 1, rng) if old else []
    return edits.add(edits.remove(block, rng.choice(old)), *new) if new else block


def _examples(evidence: Evidence, count: int, rng: Random) -> list[ast.Example]:
    """Each example is the one nearest to a failed task that those before it leave unhelped."""
    shown = {task.id for task in quoted(evidence.parent, evidence.tasks.values())}
    spare = [evidence.tasks[task_id] for task_id in evidence.solutions if task_id not in shown]
    failed = [evidence.tasks[episode.task_id] for episode, _ in evidence.failures]
    likeness = _Likeness(list(evidence.tasks.values()))
    questions = _Questions(evidence)
    helped = dict.fromkeys((task.id for task in failed), 0.0)
    examples: list[ast.Example] = []
    while spare and len(examples) < count:
        worth = [sum(max(likeness(task, other) - helped[other.id], 0) for other in failed) for task in spare]
        (task,) = rng.choices(spare, [value**4 + 1e-9 for value in worth])
        spare.remove(task)
        if example := _example(questions.of(task), evidence.solutions[task.id], evidence):
            examples.append(example)
            helped = {other.id: max(helped[other.id], likeness(task, other)) for other in failed}
    return examples


class _Likeness:
    """The cosine between tasks' words and pairs of words, where rare ones weigh more."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        words = {task.id: re.findall(r"\w+", task.text.lower()) for task in tasks}
        terms = {key: {*found, *map(" ".join, zip(found, found[1:], strict=False))} for key, found in words.items()}
        counts = Counter(term for found in terms.values() for term in found)
        self._weights = {term: math.log(len(tasks) / count) ** 2 for term, count in counts.items() if count > 1}
        self._terms = {key: found & self._weights.keys() for key, found in terms.items()}

    def __call__(self, one: Task, other: Task) -> float:
        left, right = self._terms[one.id], self._terms[other.id]
        shared, *sizes = (math.fsum(map(self._weights.__getitem__, terms)) for terms in (left & right, left, right))
        return shared and shared / math.sqrt(math.prod(sizes))


class _Questions:
    """Tasks as the parent's `user` clause puts them."""

    def __init__(self, evidence: Evidence) -> None:
        user = tuple(evidence.parent.harness.block("prompt").body.all(ast.User))
        prompt = ast.Block(kind="prompt", body=ast.Body(items=user))
        harness = ast.Harness(name=ast.Word(value="question"), body=ast.Body(items=(prompt,)))
        self._executor = to_executor(evidence.parent.with_harness(harness))

    def of(self, task: Task) -> str:
        first = next(step for step in self._executor(task).run() if not isinstance(step, Note))
        return first.messages[-1].text if isinstance(first, Ask) else task.text


def _example(question: str, episode: Episode, evidence: Evidence) -> ast.Example | None:
    """The episode without its missteps. None where it needs more than an example can show."""
    style = evidence.parent.harness.block("tools").body.one(ast.Answer)
    answer_tool = style.marker.value if style and style.style == "tool" and style.marker else None
    steps: list[ast.Item] = []
    seen = []
    for call, result in episode.tool_calls:
        args = {name: _literal(value) for name, value in call.args.items()}
        if None in args.values():
            return None
        if result.ok and call not in seen and call.name != answer_tool:
            seen.append(call)
            given = tuple(ast.Argument(name=ast.Word(value=name), value=value) for name, value in args.items() if value)
            shortened = result.text if len(result.text) <= _LONGEST_RESULT else result.text[:_LONGEST_RESULT] + "…"
            steps += [ast.Call(tool=ast.Word(value=call.name), args=given), ast.ExampleResult(text=_text(shortened))]
    if episode.answer is None or (style and style.style == "none"):
        steps = steps[:-1]
    else:
        steps.append(ast.ExampleAnswer(text=_text(as_text(episode.answer))))
    if (
        not steps
        or evidence.tasks[episode.task_id].messages
        or any(isinstance(e.request, TellUser) for e in episode.events)
    ):
        return None
    example = ast.Example(text=_text(question), body=ast.Body(items=tuple(steps)))
    return example if len(format_item(example)) <= _LONGEST_EXAMPLE else None


def _text(text: str) -> ast.Text:
    return ast.Text.of(re.sub(r"\r\n?", "\n", text))


def _literal(value: Value) -> ast.Expression | None:
    """The language writes no records, so there is none for those."""
    if isinstance(value, list):
        items = tuple(filter(None, map(_literal, value)))
        return ast.ListOf(items=items) if len(items) == len(value) else None
    if is_number(value):
        number = ast.Number(value=abs(value))
        return ast.Unary(operator="-", operand=number) if value < 0 else number
    return None if isinstance(value, dict) else _text(value) if isinstance(value, str) else ast.Constant(value=value)
