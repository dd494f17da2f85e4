"""What a child may not do, and what it still may."""

from dataclasses import replace

import pytest

from harnessdsl import Capabilities, Signature, Task, Tool
from harnessdsl.evolution.splits import Splits
from harnessdsl.evolution.validator import Refused, Validator
from harnessdsl.language.parser import parse
from harnessdsl.language.program import Program

PAY = Tool("pay", "Pays.", {"type": "object", "properties": {"to": {"type": "string"}, "sum": {"type": "number"}}})
SIGNATURE = Signature((PAY,), ("policy", "passage"), {})
BASE = """harness desk {
  define large = call.args.sum > 9
  prompt { user "{{ task.policy }} {{ task.text }}" }
  tools {
    rewrite pay(to: "shop")
    deny "Ask first." when large and not memory.asked
    locked deny "Never." when call.args.sum > 99
    confirm "Pay?" when large
    reject "Not yet." when answer matches "paid"
  }
  context { remember asked = true when result.ok }
}"""
TASKS = [
    Task(f"q{n}", f"What is the code of locker {n}?", {"policy": "Be kind.", "passage": f"It is {n * 37}."}, reference=str(n * 37))
    for n in range(100, 130)
]  # fmt: skip


def admit(old, new, tasks=TASKS):
    splits = Splits(tasks[:10], tasks[10:20], tasks[20:])
    assert old in BASE
    return Validator(Program(parse(BASE)), SIGNATURE, Capabilities(), splits).admit(parse(BASE.replace(old, new)))


def with_rule(text, tasks=TASKS):
    return admit("prompt {", f'prompt {{ rule "{text}"', tasks)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("sum > 9\n", "sum > 90\n", "more than the five blocks"),
        ("large and not", "large and false and not", "drops `deny"),
        ("Never.", "No.", "drops `deny"),
        ('confirm "Pay?" when large', "", "drops `confirm"),
        ('matches "paid"', 'matches "never"', "drops `reject"),
        ('(to: "shop")', '(to: "shop") rewrite pay(to: "me")', "rewrites an argument"),
        ("when result.ok", "", "changes a `remember`"),
        ("context {", "workflow { act submit reply.text } context {", "would not pass through"),
        ("{{ task.policy }}", "", r"no longer reads `task\.policy`"),
        ("{{ task.text }}", "{{ task.passage }}", r"reads `task\.passage`"),
        ("{{ task.text }}", "{{ task.id }}", r"reads `task\.id`"),
        ("prompt {", 'prompt { examples bank("tasks.jsonl")', "there is no bank"),
        ("context {", "workflow { act using strong } context {", "the model `strong`"),
    ],
)
def test_a_child_is_refused_with_the_reason(old, new, reason):
    with pytest.raises(Refused, match=reason):
        admit(old, new)


def test_a_message_may_be_reworded_and_another_argument_rewritten():
    assert "Ask the user" in admit('deny "Ask first."', 'rewrite pay(sum: 1) deny "Ask the user first."').source


def test_held_out_answers_are_refused_and_training_answers_are_not():
    with pytest.raises(Refused, match="answers of held-out tasks"):
        with_rule(", ".join(task.reference for task in TASKS[20:23]))
    assert with_rule(", ".join(f"{task.text[-4:]} {task.reference}" for task in TASKS[:10]))


def test_labels_that_only_the_bank_holds_are_no_leak():
    tasks = [replace(task, reference=f"desk_{number % 20}") for number, task in enumerate(TASKS)]
    splits = Splits(tasks[:4], tasks[20:25], tasks[25:], all_train=tasks[:20])
    child = parse(BASE.replace("prompt {", 'prompt { rule "Tell desk_5 from desk_6, desk_7 and desk_8."'))
    assert Validator(Program(parse(BASE)), SIGNATURE, Capabilities(), splits).admit(child)


def test_common_labels_are_refused_only_beside_what_marks_their_questions():
    tasks = [replace(task, reference=["yes", "no"][number % 2]) for number, task in enumerate(TASKS)]
    with pytest.raises(Refused, match="answers of held-out tasks"):
        with_rule("; ".join(f"{task.text[-4:-1]}: {task.reference}" for task in tasks[20:]), tasks)
    assert with_rule("Say yes or no. What is the code of a locker? If unsure, say no.", tasks)


def test_small_numbers_in_an_invented_example_are_no_leak():
    tasks = [replace(task, reference=str(number)) for number, task in enumerate(TASKS)]
    assert with_rule("Rows: (Ann, 12), (Bo, 21), (Cy, 25), (Di, 28).", tasks)
    with pytest.raises(Refused, match="answers of held-out tasks"):
        with_rule("; ".join(f"{task.text[-4:-1]}: {task.reference}" for task in tasks[20:]), tasks)
