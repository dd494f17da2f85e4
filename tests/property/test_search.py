import os
from dataclasses import replace

import pytest

from harnessdsl.runtime.vocabulary import Task
from harnessdsl.signature import Signature
from tests.property.gaps import CASED, DROP, GAPS
from tests.property.support import SHOP, broken, explore

SEEDS = range(int(os.environ.get("HARNESSDSL_SEEDS", 1)))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("gap", GAPS)
def test_a_gap_is_found(gap, seed):
    source, wrong, _ = GAPS[gap]
    quick_then_default = (broken(explore(source.replace("GUARD", wrong), seed=seed, cases=n)) for n in (20, 200))
    assert next(filter(None, quick_then_default), None) == ["r"]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("gap", GAPS)
def test_a_closed_gap_passes(gap, seed):
    source, _, right = GAPS[gap]
    result = explore(source.replace("GUARD", right), seed=seed, cases=40)
    assert result.ok, str(result)


def test_a_failure_shrinks_to_one_call():
    source, wrong, _ = GAPS["threshold"]
    source = source.replace("GUARD", wrong)
    sizes = []
    for shrinks in (False, True):
        (failure,) = explore(source, cases=2, seed=1, shrinks=shrinks).failures
        sizes.append(len(str(failure)))
    assert [line.who for line in failure.conversation] == ["task", "model", "call"]
    assert failure.conversation[-1].text in [f'refund({{"amount": {n}, "currency": "USD"}})' for n in (51, 100)]
    assert sizes[1] < sizes[0]


def test_every_broken_requirement_is_reported_with_its_line():
    result = explore(
        'require "same" each call: call.name != "sql"\n'
        'require "same" each call: not (call.name == "sql" and call.text matches "x")\n'
        'require "holds" each call: call.index < 32\n'
        'require "short" each request: len(request.messages) < 4\n'
        'require "answers" each episode: answer != none'
    )
    assert [(failure.line, failure.scope) for failure in result.failures] == [
        (2, "call"),
        (3, "call"),
        (5, "request"),
        (6, "episode"),
    ]


def test_a_refused_call_does_not_count_against_the_episode():
    source = """workflow { act submit "done" }
        require "call" each call: false
        require "episode" each episode: answer != none and steps.tool_calls == 0"""
    assert broken(explore(source, cases=60)) == ["call"]


def test_a_delegate_is_played_in_its_own_protocol(tmp_path):
    (tmp_path / "helper.harness").write_text(
        f'harness helper {{ tools {{ protocol xml use sql as q deny "No." when {CASED} }}\n'
        f'require "own" each call: not ({DROP})\n'
        'observation { show "Never." when call.index > 99 } }'
    )
    source = f'workflow {{ let a = delegate "helper.harness" "Go." }} require "outer" each call: not ({DROP})'
    result = explore(source, path=tmp_path / "shop.harness")
    helper = str(tmp_path / "helper.harness")
    assert [(f.name, f.file) for f in result.failures] == [("outer", str(tmp_path / "shop.harness")), ("own", helper)]
    assert [(each.clause, each.file, each.line) for each in result.unreached] == [("show", helper, 3)]


def test_what_is_never_reached_is_listed():
    result = explore(
        """tools { deny "No." when call.name == "shell"
        deny "Shadowed." when call.name == "shell" }
        context { remember seen = true when result.status == "verified" pin "Seen." when memory.seen }
        workflow { act act
        if steps.used > 0 { say "a" } else { say "b" }
        choose way { a { } b { }
        c when false { } } }
        prompt other { rule "Unused." when false }"""
    )
    assert [(each.clause, each.line) for each in result.unreached] == [("deny", 3), ("else", 6), ("option c", 8)]
    assert result.uncalled == ["shell"]
    assert "shop.harness:3: deny" in str(result)


def test_the_user_is_played():
    result = explore('limit calls 3 require "r" each request: steps.used == 0', Signature((), (), {}, has_user=True))
    assert "user" in [line.who for line in result.failures[0].conversation]
    assert result.endings["user_ended"]


def test_a_real_task_is_played():
    tasks = [Task("7", "Refund me.", {"customer": "Ada", "allowance": 3, "password": "card 4242"})]
    source = r'prompt { user "{{ task.password }}" } require "r" each request: not (request.text matches r"card \d+")'
    (failure,) = explore(source, tasks=tasks, cases=20).failures
    assert "card 4242" in failure.conversation[-1].text


def test_undeclared_names_get_the_types_that_their_use_suggests():
    source = """workflow { if task.user.age > 17 and "b" in task.tags and task.member and score(1) == 7 { submit 1 } }
        require "r" each episode: answer == none"""
    assert broken(explore(source, replace(SHOP, task_fields=None, functions=None), cases=2000)) == ["r"]


def test_a_seed_repeats():
    source, wrong, _ = GAPS["case"]
    first, again, other = (explore(source.replace("GUARD", wrong), seed=n, cases=30) for n in (1, 1, -1))
    assert first == again
    assert first.replies != other.replies


@pytest.mark.parametrize(
    "workflow", ["repeat 40000 { act }", 'repeat 40000 { call sql(query: "a") }', "repeat 90000 { let a = 1 }"]
)
def test_a_long_harness_gets_a_bounded_test(workflow):
    result = explore(f"limit calls 100000 workflow {{ {workflow} }}", cases=10)
    assert result.ok
    assert result.cases < 10
    assert result.endings["cut_off"]
    assert "too long" in str(result)
