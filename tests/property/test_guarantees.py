"""Each guarantee's check fails on a bug that is planted in the runtime."""

from dataclasses import replace

import pytest

from harnessdsl.runtime.executor import Executor
from harnessdsl.runtime.history import History
from harnessdsl.runtime.toolbox import Toolbox
from harnessdsl.runtime.vocabulary import Note, RunTool
from harnessdsl.testing import guarantees
from tests.property.support import broken, explore

SOURCE = """limit calls 5
    prompt { system "Be brief." }
    tools { hide shell deny "No." when call.name == "email" }
    context { keep last 2 }
    workflow { repeat 9 { act } }"""


def viewing(change):
    view = History.view
    return History, "view", lambda *args, **named: tuple(change(list(view(*args, **named))))


def showing_hidden():
    make = Toolbox.__init__
    return Toolbox, "__init__", lambda self, style, *rest: make(self, replace(style, hidden=()), *rest)


def running_denied():
    run = Executor._run_call

    def run_call(self, call, *args, **named):
        steps, response = run(self, call, *args, **named), None
        while True:
            try:
                request = steps.send(response)
            except StopIteration as stop:
                return stop.value
            response = yield request
            if isinstance(request, Note) and request.kind == "denied":
                yield RunTool(call.name, call.args)

    return Executor, "_run_call", run_call


def cut_arguments(message):
    return replace(message, calls=tuple(replace(call, arguments=call.arguments[:-1]) for call in message.calls))


BUGS = [
    (guarantees.ENDS, (Executor, "_test_limits", lambda self: None)),
    (guarantees.NEVER_RAISES, (Toolbox, "no_answer", lambda self: KeyError("empty"))),
    (guarantees.PAIRED, viewing(lambda messages: messages[:-1] if messages[-1].role == "tool" else messages)),
    (guarantees.OPENING_STAYS, viewing(lambda messages: messages[len(messages) > 4 :])),
    (guarantees.OPENING_STAYS, viewing(lambda m: [m[0], replace(m[1], text=""), *m[2:]] if len(m) > 4 else m)),
    (guarantees.VALID_JSON, viewing(lambda messages: map(cut_arguments, messages))),
    (guarantees.HIDDEN, showing_hidden()),
    (guarantees.DENIED, running_denied()),
    (guarantees.DATA, viewing(lambda m: [*m[:2], *(replace(x, text=x.text.replace("{{", "{")) for x in m[2:])])),
]


def test_the_guarantees_hold_with_no_bug():
    assert broken(explore(SOURCE)) == []


def test_each_guarantee_has_a_planted_bug():
    assert {guarantee for guarantee, _ in BUGS} == set(guarantees.GUARANTEES)


@pytest.mark.parametrize(("guarantee", "bug"), BUGS)
def test_a_planted_bug_is_found(monkeypatch, guarantee, bug):
    monkeypatch.setattr(*bug)
    assert broken(explore(SOURCE, cases=60)) == [guarantee]


def test_a_hidden_tool_is_found_in_a_manual(monkeypatch):
    monkeypatch.setattr(*showing_hidden())
    assert broken(explore("tools { protocol xml hide shell }", cases=5)) == [guarantees.HIDDEN]


def test_a_passed_token_limit_is_found(monkeypatch):
    monkeypatch.setattr(Executor, "_test_limits", lambda self: None)
    assert broken(explore("limit tokens 1 workflow { act act }", cases=5)) == [guarantees.ENDS]
