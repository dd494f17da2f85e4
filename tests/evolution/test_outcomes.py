"""What a search leaves, and the ways to run it again: --pool-size and --from."""

import json
import re
import sqlite3
from contextlib import closing

import pytest

import harnessdsl
from harnessdsl import InputError, RunError, ScriptedModel
from harnessdsl.errors import PromptRefused
from tests.evolution.support import ONE_CHILD, VERBS, Proposer, edit, evolve, obedient, outcome, verbs
from tests.evolution.test_moves import dealt, write
from tests.support import adder, sums


def rules(*names):
    return Proposer(*(edit(f'rule "Do {verb}."') for verb in names))


def pool(result):
    return json.loads((result.out / "pool/pool.json").read_text())["members"]


def calls(result):
    with closing(sqlite3.connect(result.out / "run.sqlite")) as store:
        return set(store.execute("SELECT task, sample, position, last_link FROM calls"))


def test_a_winner_that_tests_worse_is_not_the_best_harness(tmp_path):
    def treacherous(ask):
        is_tested = re.search(r" 7\d\.", ask.messages[-1].text)
        return "?" if is_tested and "Do square" in ask.messages[0].text else obedient(ask)

    verbs(tmp_path)
    result, _ = evolve(tmp_path, treacherous, proposer=rules("square"), **ONE_CHILD)
    assert result.test.verdict == "worse"
    assert "Do square" not in result.best.read_text() and "Do square" in result.pool[0].read_text()


@pytest.mark.parametrize("task", ["echo 14", "echo 42"])
def test_one_refused_request_does_not_discard_the_leader(task, tmp_path):
    def picky(ask):
        if "Do square" in ask.messages[0].text and task in ask.messages[-1].text:
            refused.append(ask)
            raise PromptRefused("no")
        return obedient(ask)

    refused = []
    verbs(tmp_path)
    result, _ = evolve(tmp_path, picky, proposer=rules(". Do ".join(VERBS)), **ONE_CHILD | {"rounds": 2})
    assert refused and result.test.best == 1


@pytest.mark.parametrize("size", [None, 3])
def test_the_pool_keeps_specialists_beside_the_merged_winner(size, tmp_path):
    verbs(tmp_path, each=2)
    result, _ = evolve(tmp_path, obedient, proposer=rules(*VERBS), pool_size=size, **ONE_CHILD | {"rounds": 4})
    counts = [path.read_text().count("rule") for path in result.pool]
    assert counts == {None: [4, 1, 1, 1, 1, 0], 3: [4, 1, 1, 0]}[size]
    if size is None:
        assert [(each["changed_lines"] < 5, each["alone"]) for each in pool(result)[1:-1]] == [(True, 2)] * 4
        assert result.report.read_text().count("2 alone, with 4 lines changed") == 4


def test_six_kinds_of_task_give_six_specialists(tmp_path):
    kinds = ["amber", "coral", "ivory", "olive", "slate", "umber"]
    rows = [{"question": f"Paint {n} {kinds[n % 6]}.", "answer": f"{n + 500}"} for n in range(72)]
    write(tmp_path, dealt(rows, 24, 24))

    def painter(ask):
        number, kind = re.findall(r"Paint (\d+) (\w+)", ask.messages[-1].text)[0]
        return str(int(number) + 500) if f"Do {kind}" in ask.messages[0].text else "?"

    def proposing(ask):
        failed = re.findall(r"Paint \d+ (\w+)", ask.messages[-1].text.partition("## Failed episode 1")[2])
        return edit(f'rule "Do {failed[0]}."') if failed else ""

    proposer = ScriptedModel(proposing)
    proposer.abilities = Proposer().abilities
    result, _ = evolve(tmp_path, painter, proposer=proposer, rounds=4, examples=False)
    winner, *siblings, _ = (re.findall(r"Do (\w+)", path.read_text()) for path in result.pool)
    assert sorted(winner) == kinds and sorted(siblings) == [[kind] for kind in kinds]


def test_variants_that_lose_to_the_winner_but_beat_the_base_fill_a_pool_of_a_given_size(tmp_path):
    def replaced(*names):
        rule = " ".join(f"Do {name}." for name in names)
        return json.dumps({"harness": f'harness verbs {{ prompt {{ rule "{rule}" }} }}'})

    verbs(tmp_path)
    pairs = [("square", "negate"), ("square", "halve"), ("negate", "halve")]
    proposer = Proposer(replaced("square", "negate", "halve"), *(reply for p in pairs for reply in (replaced(*p), "")))
    result, _ = evolve(tmp_path, obedient, proposer=proposer, pool_size=4, **ONE_CHILD | {"rounds": 8})
    winner, *siblings, _ = (tuple(re.findall(r"Do (\w+)", path.read_text())) for path in result.pool)
    assert len(winner) == 3 and sorted(siblings) == sorted(pairs)


def test_a_sibling_that_only_helps_when_sampled_joins_the_pool(tmp_path):
    class Warm(ScriptedModel):
        async def complete(self, ask, sampling):
            text = ask.messages[0].text
            knows = "Do negate" in text and (sampling.temperature or " 1" in ask.messages[-1].text)
            said = obedient(ask) if knows or "negate" not in ask.messages[-1].text else "?"
            return await ScriptedModel(said).complete(ask, sampling)

    verbs(tmp_path, each=2)
    options = {"proposer": rules("square", "negate"), "pool_size": 8, "rounds": 1, "children": 2, "examples": False}
    result = harnessdsl.evolve(tmp_path / "base.harness", model=Warm([]), out=tmp_path / "out", **options)
    assert any("negate" in path.read_text() and "square" not in path.read_text() for path in result.pool)


def test_a_search_goes_on_from_an_earlier_one_and_pays_for_no_call_twice(tmp_path):
    verbs(tmp_path)
    first, _ = evolve(tmp_path, obedient, "first", proposer=rules("square"), **ONE_CHILD)
    proposer = rules("double")
    second, new = evolve(tmp_path, obedient, "second", proposer=proposer, from_=first.out, **ONE_CHILD)
    assert (first.test.best, second.test.best, second.test.opened) == (0.625, 0.75, 2)
    assert len(new.asks) + len(proposer.asks) == len(calls(second) - calls(first)) and calls(first) < calls(second)
    assert "Do square" in proposer.requests[0]
    assert [each["round"] for each in outcome(second)["candidates"][:3]] == [0, 1, 2]
    again, _ = evolve(tmp_path, [], "second", proposer=Proposer(), from_=first.out, **ONE_CHILD)
    assert (again.test, again.model_calls) == (second.test, 0)


def test_going_on_survives_a_refusal_of_the_only_task_that_the_leader_has_left(tmp_path):
    def picky(ask):
        if "Mark 3." in ask.messages[-1].text and "Do all" in ask.messages[0].text:
            raise PromptRefused("no")
        return ask.messages[-1].text[5:-1] if "Do all" in ask.messages[0].text else "?"

    write(tmp_path, dealt([{"question": f"Mark {n}.", "answer": str(n)} for n in range(36)], 12))
    first, _ = evolve(tmp_path, picky, "first", proposer=rules("all"), **ONE_CHILD)
    second, _ = evolve(tmp_path, picky, "second", from_=first.out, **ONE_CHILD)
    assert first.test.best == second.test.best == 1


def test_a_search_that_its_proposer_stopped_goes_on_with_another(tmp_path):
    def locked_out(ask):
        raise RunError("Not logged in")

    verbs(tmp_path, each=2)
    first = ScriptedModel(obedient)
    with pytest.raises(RunError, match="Not logged in"):
        options = {"model": first, "proposer": ScriptedModel(locked_out), "out": tmp_path / "first"}
        harnessdsl.evolve(tmp_path / "base.harness", **options, **ONE_CHILD)
    result, second = evolve(tmp_path, obedient, proposer=rules("square"), from_=tmp_path / "first", **ONE_CHILD)
    assert (result.test.best, result.test.opened) == (0.625, 1)
    assert first.asks and not {*first.asks} & {*second.asks}


def test_going_on_keeps_the_banks(tmp_path):
    sums(tmp_path)
    first, _ = evolve(tmp_path, adder, "first", rounds=1)
    second, model = evolve(tmp_path, adder, "second", from_=first.out, rounds=1)
    assert second.best.read_text() == first.best.read_text() and harnessdsl.check(second.best).ok
    assert "bank(" in second.diff and not model.asks


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"seed": 1}, "another `seed`"), ({"folds": 2}, "--folds"), ({"from_": "none"}, "not a folder")],
)
def test_it_goes_on_only_from_a_search_whose_scores_still_hold(options, reason, tmp_path):
    sums(tmp_path, 12)
    first, _ = evolve(tmp_path, adder, "first", rounds=1)
    with pytest.raises(InputError, match=reason):
        evolve(tmp_path, [], "second", **{"from_": first.out} | options)
