"""The right values for cases that are easy to get wrong."""

import pytest

from harnessdsl.runtime.vocabulary import Message, RunTool, Task
from tests.semantics.support import play


def test_calls_with_equal_numbers_are_repeats():
    replies = [f'{{"name": "search", "arguments": {{"query": "owls", "limit": {limit}}}}}' for limit in ("2", "2.0")]
    requests = play('tools { protocol json deny "Again?" when call.repeats > 0 }', replies)
    assert [request.args["limit"] for request in requests if isinstance(request, RunTool)] == [2]


@pytest.mark.parametrize(
    "prompt",
    [
        'rule "Search first." when "search" in tools',
        'system "{{ len(tools) }}"',
        'example "{{ tools }}" { call store(value: 1) }',
        'rule "{{ tools }}" when false',
        'user "{{ tools }}"',
    ],
)
def test_the_model_sees_the_manual_once(prompt):
    ask = play(f"prompt {{ {prompt} }} tools {{ protocol xml hide store }}")[0]
    assert "".join(message.text for message in ask.messages).count("To call a tool") == 1


def test_no_request_holds_a_blank_user_message():
    ask = play('prompt { user "" } workflow { act say " {{ memory.unset }}" act }')[1]
    assert [message.text for message in ask.messages] == ["(empty message)", "Done.", "(empty message)"]


@pytest.mark.parametrize("text", ["one\ntwo", "one\ntwo\n", "one\r\ntwo\r\n"])
def test_a_line_ends_before_its_line_break(text):
    assert play("workflow { submit [head(task.text), tail(task.text)] }", task=Task("1", text))[0].answer == [
        "one",
        "two",
    ]


def test_features_add_to_the_built_in_ones():
    choice = play("workflow { let budget = 5 choose route (budget) { on {} } }")[0]
    assert choice.features == {"steps": 0, "errors": 0, "budget": 30, "last": None, "(budget)": 5}


def test_a_lone_surrogate_in_a_task_never_reaches_a_pattern():
    task = Task("\ud83e", "", messages=(Message("user", "\ud83e"),))
    body = 'require "r" each request: request.text matches "a" workflow { act submit task.id matches "\ufffd" }'
    assert play(body, task=task)[-1].answer is True


def test_a_request_past_the_size_limit_has_fields_that_are_none():
    body = 'prompt { system "Be brief." } require "r" each request: lambda(request)'
    assert play(body, task=Task("1", "x" * 1_000_000))[0].args == ({"text": None, "messages": None},)


def test_a_literal_list_and_the_manual_obey_the_size_limit():
    assert play(f'workflow {{ submit ["{chr(1) * 200_000}"] }}')[-1].answer is None
    long = Task("1", "x" * 1_000_000)
    assert play('tools { decoy other "{{ task.text }}" } workflow { submit tools }', task=long)[-1].answer is None
