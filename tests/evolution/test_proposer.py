import asyncio
import json
import re
import sys

import pytest

from harnessdsl import InputError, RunError, ScriptedModel
from harnessdsl.errors import RequestRefused
from harnessdsl.evolution.proposer.numbering import numbered
from harnessdsl.evolution.proposer.replies import Edit, Revision, apply, as_name, read, read_revision
from harnessdsl.evolution.validator import Refused
from harnessdsl.language.parser import parse
from harnessdsl.language.reference import reference
from harnessdsl.models.command import CommandModel
from harnessdsl.runtime.interfaces import Sampling
from harnessdsl.runtime.vocabulary import Ask, Message
from tests.evolution.support import ONE_CHILD, Proposer, edit, evolve, obedient, outcome, verbs


def test_an_invalid_edit_comes_back_once_with_the_diagnostics(tmp_path):
    verbs(tmp_path)
    proposer = Proposer(edit('rule "{{ task.txt }}"'), edit('rule "Do square."'))
    result, _ = evolve(tmp_path, obedient, proposer=proposer, **ONE_CHILD)
    assert "no field `txt`" in proposer.requests[1] and "did you mean `text`" in proposer.requests[1]
    assert (result.test.best, result.operators["proposer"]["refused"]) == (0.625, 0)


def test_the_proposer_may_rewrite_the_workflow(tmp_path):
    verbs(tmp_path)
    change = edit('act submit ("-" + answer if "negate" in task.text else answer)', "workflow")
    assert evolve(tmp_path, obedient, proposer=Proposer(change), **ONE_CHILD)[0].test.best == 0.625


def test_it_names_directions_and_is_shown_their_episodes_and_what_was_tried(tmp_path):
    verbs(tmp_path)
    groups = [{"name": "ignores  the verb", "episodes": [{"number": n, "step": 1} for n in range(-1, 40)]}]
    proposer = Proposer(edit('rule "Smile."'), survey=json.dumps({"directions": groups}))
    result, _ = evolve(tmp_path, obedient, proposer=proposer, **ONE_CHILD | {"rounds": 2})
    assert "## What to repair\nignores the verb (12 tasks)" in proposer.requests[0]
    assert "\ngrader: " in proposer.requests[0]
    assert 'rule "Smile."' in proposer.requests[1].partition("## Already tried")[2]
    assert outcome(result)["directions"][0]["name"] == "ignores the verb"
    assert outcome(result)["candidates"][1]["direction"] == "a cause"


def test_it_revises_a_child_once_after_seeing_what_it_broke(tmp_path):
    def touchy(ask):
        return (
            "?"
            if "Rude" in ask.messages[0].text
            and " 1" in ask.messages[-1].text
            and obedient(ask) in ask.messages[-1].text
            else obedient(ask)
        )

    verbs(tmp_path)
    revised = json.dumps(
        {"edits": [{"op": "replace", "block": "prompt", "number": 1, "source": 'rule "Do square. Do double."'}]}
    )
    proposer = Proposer(edit('rule "Rude. Do square. Do double."'), revised)
    result, _ = evolve(tmp_path, touchy, proposer=proposer, **ONE_CHILD)
    assert len(proposer.requests) == 2 and "that your edit broke" in proposer.requests[1]
    assert [(each["operator"], each["fate"]) for each in outcome(result)["candidates"][1:3]] == [
        ("proposer", "revised"),
        ("revision", "validated"),
    ]
    assert result.test.best == 0.75


def test_one_that_gives_nothing_is_soon_asked_no_more(tmp_path):
    verbs(tmp_path)
    proposer = Proposer()
    result, _ = evolve(tmp_path, obedient, proposer=proposer, rounds=6, examples=False)
    assert len(proposer.requests) == 4
    assert (result.operators["proposer"]["refused"], result.operators["proposer"]["tried"]) == (2, 0)


def test_the_last_object_in_an_agents_output_is_its_answer():
    assert read(Revision, f"Like {edit('a')}? No.\n```json\n{edit('b')}\n```\n" + '{"cause": 1').edits[0].source == "b"


def python(tmp_path, code):
    (tmp_path / "my agent.py").write_text(code)
    return f'{sys.executable} -S "{tmp_path / "my agent.py"}"'


def test_any_program_can_be_the_proposer(tmp_path):
    verbs(tmp_path)
    reply = edit('rule "Do square."')
    command = python(tmp_path, f"import sys\nif 'Please' in sys.stdin.read(): print('Thinking…', {reply!r})")
    result, _ = evolve(tmp_path, obedient, proposer=f"command:{command}", **ONE_CHILD)
    assert (result.test.best, result.operators["proposer"]["best"]) == (0.625, 1)


@pytest.mark.parametrize("command", ["", "no-such-program --flag", "python 'unclosed"])
def test_a_command_that_cannot_run_is_refused_before_any_call(command, tmp_path):
    verbs(tmp_path)
    with pytest.raises(InputError, match="command"):
        evolve(tmp_path, [], proposer=f"command:{command}")


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("import sys; sys.exit('not logged in')", "status 1: not logged in"),
        ("import time; time.sleep(60)", "stopped after 2 seconds"),
    ],
)
def test_a_program_that_fails_or_hangs_stops_the_run(code, reason, tmp_path):
    model = CommandModel(python(tmp_path, code))
    model.seconds = 2 if "sleep" in code else 60
    with pytest.raises(RunError, match=reason):
        asyncio.run(model.complete(Ask((Message("user", "x" * 300_000),)), Sampling()))


NESTED = """harness h { limit calls 9 workflow {
  repeat 3 until answered { act if reply.error { say "a" } else { say "b" say "c" } }
  choose next { stop { submit } }
} }"""


@pytest.mark.parametrize(
    ("changes", "old", "new"),
    [
        ([("replace", "1.2.3", 'say "z"')], '"c"', '"z"'),
        ([("remove", 1.1, "")], "act if", "if"),
        ([("add", "1.0", 'say "z"'), ("replace", "1.1", "act act")], "{ act", '{ say "z" act act'),
        ([("add", "1.2.1", 'say "y"'), ("add", "1.2.1", 'say "z"')], '"a"', '"a" say "y" say "z"'),
        ([("add", "2.1", "go { act }")], "{ submit }", "{ submit } go { act }"),
    ],
)
def test_one_nested_statement_can_be_edited(changes, old, new):
    reply = json.dumps({"edits": [{"op": op, "block": "workflow", "number": n, "source": s} for op, n, s in changes]})
    assert apply(parse(NESTED), read_revision(reply).edits) == parse(NESTED.replace(old, new))
    assert '      1.2.1. say "a"\n    } else {\n      1.2.2. say "b"' in "\n".join(numbered(parse(NESTED)))


@pytest.mark.parametrize(("numbers", "reason"), [(["1.9"], "no item number 1.9"), (["1", "1.2"], "the same item")])
def test_a_nested_edit_that_cannot_be_made_is_refused(numbers, reason):
    with pytest.raises(Refused, match=reason):
        apply(parse(NESTED), [Edit(op="remove", block="workflow", number=number) for number in numbers])


def test_the_whole_file_may_come_back_but_not_with_another_limit(tmp_path):
    verbs(tmp_path)
    whole = 'harness verbs {\n  limit calls 1\n  prompt { rule "Do square." }\n}'
    proposer = Proposer(json.dumps({"harness": whole.replace("1", "9")}), f"Here:\n```harness\n{whole}\n```")
    assert evolve(tmp_path, obedient, proposer=proposer, **ONE_CHILD)[0].test.best == 0.625
    assert "more than the five blocks: `limit calls 9`" in proposer.requests[1]


def test_the_briefing_has_the_language_the_fields_the_clauses_effects_and_every_edit_whole(tmp_path):
    verbs(tmp_path, 'harness verbs { limit calls 2 context { pin "Used {{ steps.used }}." when steps.used > 0 } workflow { let n = len(task.text) act act } }')  # fmt: skip
    rows = [json.loads(line) for line in (tmp_path / "tasks.jsonl").read_text().splitlines()]
    rows = [row | {"shop": "Corner", "passage": f"It is {row['answer']}."} for row in rows]
    (tmp_path / "tasks.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    proposer = Proposer(edit(f'rule "{"Smile. " * 200}"'))
    result, _ = evolve(tmp_path, lambda ask: "?", proposer=proposer, **ONE_CHILD | {"rounds": 2})
    first, second, *_ = proposer.requests
    instructions = proposer.asks[-1].messages[0].text
    assert instructions.startswith("You improve the harness") and reference() in instructions
    assert 'task.shop. For example: "Corner"' in first and "It is 100" not in first
    assert re.search(r"\nlet n: \d+\n(.|\n)*\napplied: pin (.|\n)*\nshown: (.|\n)*Used 1\.", first)
    assert "0% of 40 tasks" in first and "Smile. " * 200 in second.partition("## Already tried")[2]
    assert any("task.passage" in warning and "read it in the base" in warning for warning in result.warnings)


def test_an_endpoint_that_refuses_the_proposer_twice_running_stops_the_search(tmp_path):
    def refusing(ask):
        raise RequestRefused("this model is not enabled")

    verbs(tmp_path)
    with pytest.raises(RunError, match="not enabled"):
        evolve(tmp_path, obedient, proposer=ScriptedModel(refusing), **ONE_CHILD)


def test_a_cause_that_is_cut_short_shows_it():
    assert as_name("x" * 120) == "x" * 120 and as_name("x" * 121) == "x" * 119 + "…"
