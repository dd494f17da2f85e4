"""The large moves, on scripted models."""

import json
import re
from dataclasses import replace
from itertools import permutations
from random import Random

import jsonschema
import pytest

import harnessdsl
from harnessdsl import ScriptedModel, Suite
from harnessdsl.environments.qa import QaEnvironment
from harnessdsl.environments.sources import Sources
from harnessdsl.evolution.schemas import infer_schema
from harnessdsl.runtime.vocabulary import RunTool, Solution
from tests.evolution.support import evolve, outcome, split

TOPICS = ["parcel", "invoice", "password", "refund", "address", "voucher", "warranty", "battery", "delivery", "account"]
OPENING = {"rounds": 1, "children": 1}


def write(folder, rows, harness="harness h { limit calls 1 }"):
    (folder / "tasks.jsonl").write_text(
        "".join(json.dumps({"id": f"t{n}", **row}) + "\n" for n, row in enumerate(rows))
    )
    (folder / "harnessdsl.toml").write_text('tasks = "tasks.jsonl"\n')
    (folder / "base.harness").write_text(harness)


def dealt(rows, train, others=12):
    names = ["train"] * train + ["validation"] * others + ["test"] * others
    return [row | {"split": name} for row, name in zip(rows, names, strict=False)]


def nonsense(rng):
    return " ".join("".join(rng.choices("bcdfghjklmnpqrstvwxz", k=4)) for _ in range(3))


def tickets(train=200):
    rng = Random(0)
    rows = [{"question": f"{nonsense(rng)} {TOPICS[n % 10]}", "answer": f"desk_{n % 10}"} for n in range(train + 24)]
    return dealt(rows, train)


def rows_of(harness):
    (name,) = set(re.findall(r'bank\("(.*?)"\)', harness.read_text()))
    return [json.loads(line) for line in (harness.parent / name).read_text().splitlines()]


def test_a_vote_of_neighbours_wins_where_the_model_is_no_use_and_its_folder_can_be_moved(tmp_path):
    write(tmp_path, tickets(), 'harness h { limit calls 1 prompt { system "Name the desk." } }')
    result, model = evolve(tmp_path, lambda ask: "desk_0", limit=12, **OPENING)
    assert result.test.best == 1 and result.test.best_tokens == 0 and len(model.asks) < 90
    assert "Name the desk" not in result.best.read_text() and len(result.best.read_text().splitlines()) < 12
    assert {row["id"] for row in rows_of(result.best)} == {f"t{n}" for n in range(200)}
    again, _ = evolve(tmp_path, [], limit=12, **OPENING)
    assert (again.test, again.model_calls) == (result.test, 0)

    moved = result.out.rename(tmp_path / "moved")
    assert all(harnessdsl.check(path).ok for path in moved.glob("pool/*.harness"))
    run = harnessdsl.run(moved / "best.harness", model=ScriptedModel([]), split="test", out=tmp_path / "again")
    assert (run.scored, run.success_rate) == (12, 1)


def test_the_first_child_combines_the_examples_with_a_shortlist_of_their_labels(tmp_path):
    write(tmp_path, tickets())
    result, model = evolve(tmp_path, lambda ask: ask.constraint.choices[0] if ask.constraint else "?", **OPENING)
    first = outcome(result)["candidates"][1]
    assert (first["direction"], first["validation"]) == ("nearest examples, shortlist labels", 1)
    assert all(len(ask.constraint.choices) < 10 for ask in model.asks if ask.constraint)


def test_no_examples_copies_nothing(tmp_path):
    write(tmp_path, tickets())
    result, model = evolve(tmp_path, lambda ask: "desk_0", examples=False, limit=12)
    assert not list(result.out.rglob("*.jsonl")) and not any("desk_1" in repr(ask) for ask in model.asks)


def test_json_answers_get_a_schema_and_room(tmp_path):
    def extractor(ask):
        if not ask.constraint or ask.max_tokens < 20:
            return "Sure!"
        return json.dumps(dict(re.findall(r"(\w+) is (\w+)", ask.messages[-1].text)))

    rng = Random(0)
    records = [{key: nonsense(rng).replace(" ", "") for key in rng.sample(TOPICS[:4], 3)} for _ in range(64)]
    rows = [{"question": ", ".join(f"{k} is {v}" for k, v in each.items()), "answer": each} for each in records]
    write(tmp_path, dealt(rows, 40), "harness h { limit calls 1 tools { reply_tokens 8 } }")
    result, _ = evolve(tmp_path, extractor, **OPENING)
    (schema,) = (json.loads(path.read_text()) for path in result.out.glob("answer-*.json"))
    assert result.test.best == 1 and not jsonschema.Draft202012Validator(schema).is_valid({"other": "x"})
    assert all(list(row["answer"]) == list(records[int(row["id"][1:])]) for row in rows_of(result.best))


@pytest.mark.parametrize(
    ("values", "wrong"),
    [
        ([{"a": 1, "b": ["x"]}, {"a": 2.5}, {"a": 3, "b": []}], [{"b": []}, {"a": "1"}, {"a": 1, "b": [1]}]),
        ([dict.fromkeys(keys, "x") for keys in permutations("abc", 2)], [{"d": "x"}, {"a": 1}, []]),
        ([[{"n": None}], [{"n": True}, {"n": None}]], [[{"n": 1}], {}]),
        ([{f"key {n}": n} for n in range(9)], [[]]),
    ],
)
def test_an_inferred_schema_fits_its_values_and_little_else(values, wrong):
    validator = jsonschema.Draft202012Validator(infer_schema(values))
    assert all(map(validator.is_valid, values)) and not any(map(validator.is_valid, wrong))


def test_keys_keep_their_order_or_are_left_free():
    assert list(infer_schema([{"b": 1, "c": 1}, {"a": 1, "b": 1}] * 2)["properties"]) == ["a", "b", "c"]
    assert "properties" not in infer_schema([{"a": 1, "b": 1}, {"b": 1, "a": 1}, {"a": 1}, {"b": 1}])


def test_references_become_calls_where_the_last_call_is_graded(tmp_path):
    def copier(ask):
        a, b = re.findall(r"\d+", ask.messages[-1].text)[-2:]
        return f"```calc\n{a} {'+' if len(ask.messages) > 2 else '-'} {b}\n```"

    rows = [{"question": f"Add {n} and {2 * n + 100}.", "answer": f"{n} + {2 * n + 100}"} for n in range(44)]
    harness = 'harness h { tools { protocol fenced use calculate { fence "calc" } answer none } workflow { act } }'
    write(tmp_path, dealt(rows, 20), harness)
    suite = Suite(tmp_path / "tasks.jsonl", deterministic=True)

    @suite.tool
    def calculate(expression: str, state) -> str:
        state["last"] = expression
        return "done"

    @suite.grader
    def grade(task, answer: str, state):
        return state.get("last") == task.answer

    result, model = evolve(tmp_path, copier, env=suite, **OPENING)
    assert result.test.best == 1 and not any("Feedback" in repr(ask) for ask in model.asks)
    assert all([*row] == ["id", "question", "steps"] for row in rows_of(result.best))
    assert {row["id"] for row in rows_of(result.best)} == {*split(result)["train"]}


def test_a_solution_s_call_to_a_hidden_tool_does_not_hide_its_example(tmp_path):
    def copier(ask):
        return f"```calc\n{ask.messages[-1].text.split()[-1] if len(ask.messages) > 2 else 0}\n```"

    tools = 'tools { protocol fenced use calculate { fence "calc" } hide commit answer none }'
    rows = [{"question": f"Enter {n + 100}", "answer": str(n + 100)} for n in range(44)]
    write(tmp_path, dealt(rows, 20), f"harness h {{ {tools} workflow {{ act }} }}")
    suite = Suite(tmp_path / "tasks.jsonl", deterministic=True)
    suite.solution = lambda task: Solution(
        calls=(RunTool("calculate", {"expression": task.reference}), RunTool("commit", {}))
    )

    @suite.tool
    def calculate(expression: str, state) -> str:
        state["last"] = expression
        return "done"

    @suite.tool
    def commit() -> str:
        return "done"

    @suite.grader
    def grade(task, answer: str, state):
        return state.get("last") == task.answer

    result, _ = evolve(tmp_path, copier, env=suite, **OPENING)
    assert result.test.best == 1 and all(len(row["steps"]) == 1 for row in rows_of(result.best))


def test_references_that_the_grader_rejects_are_not_shown_and_episodes_take_their_place(tmp_path):
    def learner(ask):
        number = re.findall(r"\d+", ask.messages[-1].text)[0]
        return f"<{number}>" if int(number) % 4 == 0 or len(ask.messages) > 1 else number

    write(tmp_path, dealt([{"question": f"Mark {n}", "answer": f"rubric {n}"} for n in range(44)], 20))
    suite = Suite(tmp_path / "tasks.jsonl", deterministic=True)

    @suite.grader
    def grade(task, answer: str):
        return answer == f"<{task.answer.split()[1]}>"

    result, _ = evolve(tmp_path, learner, env=suite, **OPENING)
    assert result.test.best == 1 and all(row["answer"].startswith("<") for row in rows_of(result.best))


def test_only_the_relevant_lines_of_a_long_field_are_shown(tmp_path):
    rng, rows = Random(0), []
    for n in range(44):
        facts = {nonsense(rng).replace(" ", ""): f"v{n}x{line}" for line in range(30)}
        key = rng.choice(list(facts))
        rows.append(
            {"question": f"Look up {key}", "answer": facts[key], "notes": "\n".join(map(": ".join, facts.items()))}
        )
    write(tmp_path, dealt(rows, 20), 'harness h { limit calls 1 prompt { user "{{ task.notes }}\\n{{ task.text }}" } }')
    result, _ = evolve(tmp_path, lambda ask: re.findall(r"v\d+x\d+", ask.messages[-1].text)[0], **OPENING)
    assert result.test.best == 1 and 'nearest(split(task.notes, "\\n"), task.text, 1)' in result.best.read_text()


def test_tasks_that_a_task_file_could_not_hold_still_make_a_bank(tmp_path):
    class Odd(QaEnvironment):
        def tasks(self):
            odd = [
                replace(t, id=f" {t.id}", fields={"Question": t.id, "Note": 1, "note": t.id}) for t in super().tasks()
            ]
            return [replace(odd[0], text=" "), *odd[1:]]

    write(tmp_path, tickets(80))
    (tmp_path / "harnessdsl.toml").unlink()
    result, _ = evolve(tmp_path, lambda ask: "?", env=Odd(Sources(tasks=tmp_path / "tasks.jsonl")), limit=12, **OPENING)
    assert result.test.best == 1 and len(rows_of(result.best)) == 79


def test_rounds_that_gain_nothing_end_the_search(tmp_path):
    write(tmp_path, tickets(40))
    result, _ = evolve(tmp_path, lambda ask: "?", rounds=5, examples=False)
    assert [entry["round"] for entry in outcome(result)["logbook"]] == [0, 1, 2]
