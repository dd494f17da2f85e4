"""What the model is sent under each statement, and how episodes end."""

import pytest

from harnessdsl.compiler import to_executor
from harnessdsl.runtime.vocabulary import Ask, Choose, Note, Reply, Submit, Usage
from tests.support import TASK, TOOLS, calls, play, program, search

PAY = calls(("pay", {"to": "Bo", "amount": 500}))


def test_think_has_no_tools_and_joins_the_history():
    played = play('workflow { think "Plan." say "Go: {{ reply.text }}" act }', "A plan.", "Ada")
    assert (played.asks[0].tools, len(played.asks[1].tools)) == ((), 3)
    assert played.sent() == [("user", "Who won?\n\nPlan."), ("assistant", "A plan."), ("user", "Go: A plan.")]


def test_ask_changes_only_steps():
    body = 'workflow { act let sure = ask "Sure?" let seen = [sure, reply.text, answered, steps.used] act submit seen }'
    played = play(body, "Ada", "<think>hm</think> yes ", "x")
    assert played.sent(1)[-2:] == [("assistant", "Ada"), ("user", "Sure?")]
    assert played.sent()[-2:] == [("assistant", "Ada"), ("user", "Continue.")]
    assert played.episode.answer == ["yes", "Ada", True, 2]


def test_a_workflows_call_takes_the_same_path_and_joins_the_history():
    body = """tools { protocol xml deny "No." when call.name == "pay" } observation { append "!" }
      workflow { call search(query: task.city) call pay(to: "a", amount: 1) call search(query: task.tags) act }"""
    played = play(body, "x")
    assert played.ran == [("search", {"query": "Oslo"})]
    assert played.sent()[2] == ("assistant", '<call name="search"><arg name="query">Oslo</arg></call>')
    told = [text for role, text in played.sent()[3:] if role == "user"]
    assert told == ["Oslo\n!", "No.\n!", "bad arguments for search: query: ['a', 'b'] is not of type 'string'\n!"]


def test_act_resets_answered_call_and_result():
    body = (
        'workflow { call search(query: "q") act let one = [answered, call, result] act submit [one, answered, answer] }'
    )
    assert play(body, "Ada", search("q")).episode.answer == [[True, None, None], False, "Ada"]


@pytest.mark.parametrize(
    ("statements", "answer"),
    [
        ("repeat 3 { let n = n + 1 } submit n", 3),
        ("repeat 3 until true { let n = n + 1 } submit n", 1),
        ("repeat 3 { repeat 5 { let n = n + 1 break } let n = n + 10 } submit n", 33),
        ("repeat 9 { let n = n + 1 if n == 2 { submit [n] } } submit 0", [2]),
        ("let early = late let late = 1 submit [early, late]", [None, 1]),
        ('if false { submit 1 } else if task.city == "Oslo" { submit 2 } else { submit 3 }', 2),
        ("if false { submit 1 } else if false { submit 2 } else { submit 3 }", 3),
        ("submit double(21)", 42),
        (
            'let self = 1 let text = 2 let class = 3 let range = 4 repeat 1 { submit "{{ self + text + class + range }}" }',
            "10",
        ),
    ],
)
def test_control_flow(statements, answer):
    assert play(f"workflow {{ {statements} }}").episode.answer == answer


@pytest.mark.parametrize("ending", ["", "submit"])
def test_finishing_and_a_bare_submit_both_submit_the_answer(ending):
    assert play(f"workflow {{ act {ending} }}", "Ada").episode.answer == "Ada"


CHOOSE = """workflow { repeat 3 { choose next (len(chosen.next)) {
    draft when not ("draft" in chosen.next) { act }
    "look again" when steps.used > 9 { }
    check { say "Check." }
    submit { submit "early" }
  } } submit chosen.next }"""


def test_choose_takes_the_first_option_that_applies():
    played = play(CHOOSE, "Ada")
    assert played.episode.answer == ["draft", "check", "check"]
    second = [event.request for event in played.episode.events if isinstance(event.request, Choose)][1]
    assert second.options == ("check", "submit")
    assert second.features == {"steps": 1, "errors": 0, "budget": 29, "last": "draft", "len(chosen.next)": 1}


def test_a_controller_picks_among_the_options():
    assert play(CHOOSE, controller=lambda choice: choice.options[-1]).episode.answer == "early"


def delegating(tmp_path, helper, top=""):
    (tmp_path / "helper.harness").write_text(f"harness helper {{ {helper} }}")
    workflow = 'workflow { say "Secret." let found = delegate "helper.harness" "Find {{ task.city }}" act submit [found, steps.used] }'
    return f"{top} {workflow}"


def test_a_delegate_has_a_fresh_context_and_returns_to_its_caller(tmp_path):
    body = delegating(tmp_path, 'prompt { system "Helper in {{ task.city }}." }')
    played = play(body, search("q"), "It", "x", folder=tmp_path)
    assert played.sent(0) == [("system", "Helper in Oslo."), ("user", "Find Oslo")]
    assert (played.sent(), played.episode.answer) == ([("user", "Who won?\n\nSecret.")], ["It", 3])


def test_a_delegate_is_held_to_its_callers_limits_and_requirements(tmp_path):
    limited = play(delegating(tmp_path, "", "limit calls 2"), search("a"), search("b"), folder=tmp_path)
    assert limited.episode.ending == "call_limit"
    guarded = play(delegating(tmp_path, "", 'require "r" each call: call.name != "pay"'), PAY, folder=tmp_path)
    assert (guarded.episode.ending, guarded.ran) == ("violation", [])


@pytest.mark.parametrize(
    ("limit", "second", "ending"),
    [
        ("limit calls 2", search("q"), "call_limit"),
        ("limit tokens 100", Reply("Ada", usage=Usage(90, 9)), "token_limit"),
        ("limit seconds 1", search("slow"), "time_limit"),
        ("", calls(("quit", {}), ("pay", {"to": "a", "amount": 1})), "tool_ended"),
        ("", Reply(finish="context_overflow"), "context_overflow"),
        ("", Reply("Blocked", finish="content_filter"), "content_filter"),
    ],
)
def test_every_ending_submits_the_answer_so_far(limit, second, ending):
    played = play(f"{limit} workflow {{ repeat 9 {{ act }} }}", "Ada", second)
    assert (played.episode.ending, played.episode.success, len(played.asks)) == (ending, True, 2)
    assert "pay" not in dict(played.ran)


def test_the_default_limit_is_thirty_calls():
    assert len(play("", *[search("q")] * 40).asks) == 30


def test_a_violation_fails_the_episode_and_the_call_does_not_run():
    require = 'require "small sums" each call: not (call.args.amount > 100)'
    broken = play(f"{require} workflow {{ act act }}", "Ada", PAY)
    assert (broken.episode.ending, broken.episode.success, broken.ran) == ("violation", False, [])
    assert "small sums" in broken.episode.grade.feedback
    denied = play(f'{require} tools {{ deny "No." when call.args.amount > 100 }}', PAY, "Ada")
    assert denied.episode.success
    assert play(f'{require} workflow {{ call pay(to: "a", amount: 101) }}').episode.ending == "violation"


def test_each_request_and_each_episode_are_tested_only_in_an_audit():
    executor = to_executor(
        program("""require "quiet" each request: not (request.text matches "won") or len(request.messages) > 1
          require "sure" each episode: answer == "Ada" """)
    )

    def violations(audit):
        steps, found, response = executor(TASK, TOOLS, audit=audit).run(), [], None
        for _ in range(2 + 2 * audit):
            step = steps.send(response)
            found += [step.subject] if isinstance(step, Note) else []
            response = Reply("Bo") if isinstance(step, Ask) else None
        return found

    assert (violations(True), violations(False)) == (["quiet", "sure"], [])


def test_each_episode_is_not_tested_after_a_violation():
    body = 'require "never" each call: false require "sure" each episode: false workflow { call quit() }'
    steps = list(to_executor(program(body))(TASK, TOOLS, audit=True).run())
    assert steps == [Note("violation", "never", "call"), Submit(None, "violation")]


def test_a_workflow_remembers_for_a_pin():
    body = """context { pin "Plan: {{ memory.plan }}" when memory.plan != none }
      workflow { let plan = ask "Plan?" remember plan = plan + "!" act }"""
    played = play(body, "Look", "Ada")
    assert (played.sent(0), played.sent()) == ([("user", "Who won?\n\nPlan?")], [("user", "Who won?\n\nPlan: Look!")])
    assert [e.request.subject for e in played.episode.events if isinstance(e.request, Note)] == ["plan", "pin 1"]


def test_succeeded_names_the_environments_tools_once_in_order(tmp_path):
    (tmp_path / "helper.harness").write_text('harness helper { workflow { call pay(to: "a", amount: 1) } }')
    body = """tools { decoy browse "B" answer tool end deny "No." when call.name == "quit" }
      workflow { act let early = steps.succeeded let x = delegate "helper.harness" "t" act act
        submit [early, steps.succeeded] }"""
    first = calls(("search", {"query": "bad"}), ("browse", {}), ("quit", {}), ("end", {"answer": 1}))
    assert play(body, first, search("q"), PAY, folder=tmp_path).episode.answer == [[], ["pay", "search"]]


def test_a_reply_without_calls_goes_to_the_user():
    played = play("", "Which year?", search("1990"), "Ada", user=["1990"])
    assert played.sent(1)[-2:] == [("assistant", "Which year?"), ("user", "1990")]
    assert (played.episode.ending, played.episode.answer) == ("user_ended", "Ada")


def test_an_executor_never_holds_the_reference():
    executor = to_executor(program("workflow { submit task }"))(TASK, TOOLS)
    assert next(executor.run()).answer == {"id": "t1", "text": "Who won?", "city": "Oslo", "tags": ["a", "b"]}
    assert "Ada" not in repr(vars(executor))
