"""Each example on one of its own tasks, with a scripted model."""

import json

import pytest

import harnessdsl
from tests.fake_endpoint import FakeEndpoint
from tests.support import ROOT, calls, cli_json

EXAMPLES = ROOT / "examples"
STOP = "###STOP###"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def play(name, *replies, success=True, **options):
    """What the model was sent, once it has used every reply."""
    model = harnessdsl.ScriptedModel(replies)
    result = harnessdsl.run(EXAMPLES / name, model=model, limit=1, **options)
    assert (result.scored, result.success_rate, len(model.asks)) == (1, success, len(replies)), result
    return model.asks


def last(ask):
    return ask.messages[-1].text


def whole(ask):
    return "\n".join(message.text for message in ask.messages)


def call(name, **args):
    return calls((name, args))


def test_react_shows_observations_and_drops_made_up_ones():
    def read(title):
        return f"Thought: I need {title}.\n" + json.dumps({"name": "read", "arguments": {"title": title}})

    replies = read("Arlen") + "\nObservation: It is on the Nile.", read("Arlen"), read("Sull")
    asks = play("react/react.harness", *replies, "Thought: I have it.\nAnswer: Lake Imber", where={"id": "arlen-lake"})
    assert [last(ask) for ask in asks] == [
        "Which lake does Arlen's river flow into?",
        "Observation: Arlen is a town on the river Sull.",
        "Observation: You have read that page already.",
        "Observation: The Sull rises on Mount Orra and flows into Lake Imber.",
    ]
    assert asks[0].messages[2].text.startswith('Thought: The page on Corve should name its river.\n\n{"name": "read"')
    assert asks[0].stop == ("Observation:",)
    assert "Thought: I need Arlen." in whole(asks[-1]) and "Nile" not in whole(asks[-1])


def test_the_plan_comes_before_any_tool_is_offered():
    replies = "1. fare 2. room", call("fare", start="Arlen", end="Brock"), call("room", town="Brock"), "174"
    plan, first, second, third = play("plan-then-act/plan.harness", *replies, where={"id": "two-nights"})
    assert not plan.tools and "- fare(" in last(plan)
    assert [tool.name for tool in first.tools] == ["fare", "room"]
    assert [message.text for message in first.messages[-2:]] == ["1. fare 2. room", "Now carry out your plan."]
    assert [ask.messages[-2].text for ask in (second, third)] == ["14", "80"]
    assert last(second) == last(third) == "Your plan:\n1. fare 2. room"


def test_the_planner_is_warned_before_its_last_reply():
    replies = "A plan.", *[call("room", town="Brock")] * 6, "174"
    asks = play("plan-then-act/plan.harness", *replies, where={"id": "two-nights"})
    assert ["your last reply" in whole(ask) for ask in asks] == [False] * 7 + [True]


@pytest.mark.parametrize(
    ("replies", "success"),
    [
        (["Answer: 7", "Answer: 43", "No idea.", "Answer: 7? No. **Answer:** 43", "Answer: 9"], True),
        (["Answer: 43", "Answer: 7", "Answer: 7", "Answer: 7", "Answer: 43"], False),
        (["No idea."] * 4 + ["Answer: 43"], True),
    ],
)
def test_the_majority_of_independent_solutions_wins(replies, success):
    asks = play("self-consistency/vote.harness", *replies, success=success, where={"id": "rolls"})
    assert len({whole(ask) for ask in asks}) == 1 and "6 trays" in last(asks[0])


def test_the_votes_are_sampled_apart(tmp_path):
    with FakeEndpoint(lambda body: "Answer: 43") as endpoint:
        model = "--model", "openai:fake", "--base-url", endpoint.url
        result = cli_json("run", EXAMPLES / "self-consistency/vote.harness", *model, cwd=tmp_path)
    assert result["success_rate"] == 0.25
    assert {body["temperature"] for body in endpoint.requests} == {0.7}
    assert len({body["seed"] for body in endpoint.requests}) == 20


def test_reflection_revises_until_its_check_passes():
    replies = "A river ran past us.", "It will not PASS: it has an a. FAIL", "The river flows so slowly.", "PASS."
    _, check, revision, _ = play("reflection/reflect.harness", *replies, where={"word": "river"})
    assert [message.text for message in check.messages[-2:-1]] == [replies[0]]
    assert last(revision) == f"A check of your sentence:\n{replies[1]}\nWrite a better one."


def test_reflection_gives_up_after_two_revisions():
    play("reflection/reflect.harness", "No.", "FAIL", "No.", "FAIL", "No.", success=False, where={"word": "river"})


def test_support_refunds_only_what_is_owed_after_a_look():
    refund = call("refund", order="A1", euros=40)
    replies = "Which order?", "A1.", refund, call("look_up", order="A1"), call("refund", order="A1", euros=90)
    asks = play("support/support.harness", *replies, refund, refund, "Refunded.", STOP, where={"id": "lost"})
    agent = [ask for ask in asks if ask.purpose == "act"]
    assert [last(ask) for ask in agent] == [
        "My parcel never came.",
        "A1.",
        "Look that order up first.",
        '{"status": "lost", "paid": 40}',
        "That is not what is owed.",
        "Refunded 40 euros.",
        "That is not what is owed.",
    ]
    assert "Your order is A1." in whole(asks[1]) and "Your order is A1." not in whole(agent[-1])


def test_support_does_not_refund_a_delivered_order():
    replies = call("look_up", order="B2"), call("refund", order="B2", euros=25), "I cannot.", STOP
    assert last(play("support/support.harness", *replies, where={"id": "pushy"})[2]) == "That is not what is owed."


def test_support_escalates_a_large_refund_to_the_live_inbox(tmp_path):
    replies = call("refund", order="C3", euros=300), call("escalate", order="C3", reason="Lost."), "Passed on.", STOP
    asks = play("support/support.harness", *replies, where={"id": "large"})
    assert last(asks[1]) == "Over 100 euros, escalate the order."
    assert (tmp_path / "runs/escalations.txt").read_text() == "C3: Lost.\n"


def test_a_search_on_support_calls_only_the_stand_in(tmp_path):
    def script(ask):
        if ask.purpose == "user":
            return STOP
        return "Done." if ask.messages[-1].role == "tool" else call("escalate", order="C3", reason="Lost.")

    model = harnessdsl.ScriptedModel(script)
    harnessdsl.evolve(EXAMPLES / "support/support.harness", model=model, proposer="none", rounds=1, children=1)
    assert "A manager will reply within a day." in map(last, model.asks)
    assert not (tmp_path / "runs/escalations.txt").exists()


def test_the_mcp_server_starts_with_no_python_on_the_path(tmp_path, monkeypatch):
    pytest.importorskip("mcp")
    monkeypatch.setenv("PATH", str(tmp_path))
    replies = call("withdraw", title="The Brock Almanac"), call("search", words="almanac"), "On shelf M2."
    first, second, third = play("mcp/library.harness", *replies, where={"id": "almanac"})
    assert [tool.name for tool in first.tools] == ["search"]
    assert "there is no tool named withdraw" in last(second)
    assert last(third) == "The Brock Almanac: shelf M2"


@pytest.mark.parametrize(
    ("task", "listing", "command", "answer"),
    [
        ("sort", "names.txt", "sort -o names.txt names.txt", "sorted"),
        ("count", "app.log", "grep -c ERROR app.log", "2"),
        ("rename", "a.txt\nb.txt\nc.csv", 'for f in *.txt; do mv "$f" "${f%.txt}.md"; done', "renamed"),
    ],
)
def test_the_shell_agent_sees_its_folder_and_runs_one_command(task, listing, command, answer):
    replies = f"```bash\n{command}\n```\n```bash\ntouch extra\n```", f"Done: {answer}"
    # These commands are harmless, so the test also runs where there is no sandbox.
    first, second = play("shell/shell.harness", *replies, where={"id": task}, allow_unsandboxed=True)
    assert last(first).strip() == listing
    assert last(second).endswith("Run one command at a time.")
