import asyncio
import json
import re
from math import log, sqrt
from random import Random

import pytest
from jsonschema import Draft202012Validator

from harnessdsl import Episode, Grade, Result, ScriptedModel, Task
from harnessdsl.routing.ballots import read_ballot
from harnessdsl.routing.evidence import PoolEvidence
from harnessdsl.routing.profiler import profiles_by_model
from harnessdsl.routing.profiles import Profile, profiles_by_rules
from harnessdsl.routing.ranker import Ranker
from harnessdsl.routing.voters import Voter
from harnessdsl.runtime.caller import Caller
from harnessdsl.runtime.similarity import Index
from harnessdsl.runtime.vocabulary import Ending, Event, RunTool


def episode(success, tool=None):
    events = [Event(RunTool(tool, {}), Result("ok"))] if tool else []
    grade = None if success is None else Grade(float(success), bool(success))
    return Episode("", 0, Ending.SUBMITTED, "x", grade, events)


def evidence_of(texts, **outcomes):
    """Each sibling's outcomes are a string of 0 and 1, one for each text. Siblings but the base call a tool."""
    ids = [f"v{n}" for n in range(len(texts))]
    evidence = PoolEvidence(base="base", tallies={name: {} for name in outcomes}, validation=ids, decay=0.5)
    for name, bits in outcomes.items():
        for task, text, bit in zip(ids, texts, bits, strict=True):
            evidence.fold(Task(task, text), name, episode(int(bit), None if name == "base" else "look"))
    return evidence


def rank(evidence, text, voters=()):
    voters = [Voter(Caller(voter)) for voter in voters]
    return asyncio.run(Ranker(evidence, profiles_by_rules(evidence), voters).rank(Task("t", text), 9))


def test_cosines_match_a_calculation_by_hand():
    common, rare = log(4 / 3) + 1, log(4 / 2) + 1
    found = Index({"a": "red fox", "b": "Red red hen", "c": "blue jay"}).nearest("RED hen, unheard", 5)
    query = sqrt(common**2 + rare**2)
    assert list(found) == ["b", "a"]
    assert found["b"] == pytest.approx((2 * common**2 + rare**2) / query / sqrt(4 * common**2 + rare**2))
    assert found["a"] == pytest.approx(common**2 / query**2)


@pytest.mark.parametrize(
    ("far", "near", "text"),
    [
        ("这本书的价格是多少", "北京今天天气怎么样", "上海明天天气如何"),
        ("この本の値段はいくら", "東京の天気を教えて", "大阪の天気は"),
        ("ราคาหนังสือเท่าไร", "วันนี้อากาศเป็นอย่างไร", "พรุ่งนี้อากาศดีไหม"),
        ("책 가격은 얼마", "서울 날씨가 어때", "부산 날씨는"),
        ("मास कम", "मौसम कैसा है", "मौसम बताओ"),
        ("Цена книги", "ПОГОДА сегодня", "погода завтра"),
        ("7 * 8", "2 + 3", "\ud800 4 + 5"),
    ],
)
def test_the_nearest_task_is_found_in_any_script(far, near, text):
    assert list(Index({"far": far, "near": near}).nearest(text, 1)) == ["near"]


TEXTS = ["cat one", "cat two", "cat three", "cat four", "cat five", "cat with many more words", "dog", "cow"]


def test_without_voters_the_score_is_mean_success_on_the_five_nearest():
    evidence = evidence_of(TEXTS, a="11000111", b="11100000", c="00111100", base="11110000")
    ranking = rank(evidence, "a cat")
    assert ranking.nearest == ["v0", "v1", "v2", "v3", "v4"]
    assert (ranking.siblings, ranking.scores) == (["base", "c", "b", "a"], [0.8, 0.6, 0.6, 0.4])
    stranger = rank(evidence, "zebra")
    assert (stranger.siblings, stranger.scores) == (["a", "c", "base", "b"], [5 / 8, 0.5, 0.5, 3 / 8])


def voting(*rates):
    """A voter that knows the candidates by their success rates, wherever the shuffle has put them."""

    def vote(ask):
        numbers = {
            int(rate): int(n) for n, rate in re.findall(r"Candidate (\d+).* solves (\d+)%", ask.messages[0].text)
        }
        return json.dumps([numbers.get(rate, 77) for rate in rates])

    return ScriptedModel(vote)


def test_votes_match_a_count_by_hand():
    evidence = evidence_of(TEXTS[:5], a="00000", b="10000", c="11000", d="11100", e="11110", base="11111")
    valid = [voting(0, 20, 40, 60), voting(20, 0, 60, 40), voting(40, 20, 100, 0, 80)]
    invalid = [voting(80, 80, 0, 20), voting(80, 0, 20), voting(80, 0, 20, 1), ScriptedModel(["e, surely"])]
    ranking = rank(evidence, "cat", [*valid, *invalid])
    assert list(zip(ranking.siblings, ranking.scores, strict=True)) == [
        ("b", 0.75 + 1 + 0.75),
        ("a", 1 + 0.75 + 0.25),
        ("c", 0.5 + 0.25 + 1),
        ("d", 0.25 + 0.5),
        ("base", 0.5),
        ("e", 0),
    ]
    assert (ranking.ballots, ranking.invalid_ballots) == (7, 4)
    asked = [voter.asks[0].messages[0].text for voter in [*valid, *invalid]]
    assert len({tuple(re.findall(r"solves (\d+)%", text)) for text in asked}) > 4
    assert all(text.count("Similar task") == 5 and "Avoid when" in text for text in asked)
    tied = rank(evidence, "cat", [voting(0, 20, 40, 60), voting(20, 0, 60, 40)])
    assert tied.siblings == ["b", "a", "d", "c", "base", "e"]


@pytest.mark.parametrize(
    ("reply", "ballot"),
    [
        ('```json\n{"ranking": ["2", "Candidate 1"]}\n```', ["y", "x"]),
        ("Not [1, 2] but [\n 2,\n 1\n]", ["y", "x"]),
        *((bad, None) for bad in ("", "[]", "[2]", "[0, 1]", "[-1, 2]", "[1, 1]", "[1, 2", "[1.5, 2]")),
    ],
)
def test_reading_a_ballot(reply, ballot):
    assert read_ballot(reply, ["x", "y"]) == ballot


def test_a_voter_is_held_to_a_ballot_that_can_be_read():
    voter = ScriptedModel(lambda ask: '{"ranking": [3, 1, 2]}')
    assert rank(evidence_of(["cat"], a="1", b="1", base="0"), "cat", [voter]).invalid_ballots == 0
    fits = Draft202012Validator(json.loads(voter.asks[0].constraint.schema)).is_valid
    rankings = [[3, 1, 2], [1, 2], [1, 2, 4], [{"candidate": 1}] * 3]
    assert [fits({"ranking": ranking}) for ranking in rankings] == [True, False, False, False]


def test_evidence_decays_in_any_order_and_unscored_episodes_say_nothing():
    for seed in range(6):
        evidence = evidence_of(["cat"], a="1", base="0")
        for success, version in Random(seed).sample([(0, 1), (1, 2), (0, 3), (None, 9)], 4):
            evidence.fold(Task("v0", "cat"), "a", episode(success), version)
        assert evidence.tallies["a"]["v0"].success == pytest.approx((1 / 8 + 1 / 2) / (1 / 8 + 1 / 4 + 1 / 2 + 1))
        assert evidence.version == 3


def test_rescues_and_reruns_move_the_ranking():
    evidence = evidence_of(["cat", "dog"], a="11", b="10", base="00")
    task = Task("hard", "newt")
    assert rescuers(evidence, "newt", top_k=1) == ["a"]
    for name, success in {"a": 0, "b": 1, "base": 0}.items():
        evidence.fold(task, name, episode(success), 1)
        evidence.fold(Task("harder", "big newt"), name, episode(success), 1)
    assert rescuers(evidence, "newt", top_k=1) == ["b"]
    assert evidence.validation_success("a") == 1

    first = evidence.stalest(3, Random(0))
    assert [name for _, name in first] == ["base", "a", "b"] and len({task for task, _ in first}) == 1
    for task_id, name in first:
        evidence.fold(Task(task_id, ""), name, episode(0), 2)
    rerun = 0.25 / 1.25  # An old success and a new failure. The other task has only its old success.
    second = evidence.stalest(3, Random(0))
    assert {*first, *second} == {(task, name) for task in ("v0", "v1") for name in ("a", "b", "base")}
    assert evidence.validation_success("a") == pytest.approx((rerun + 0.25) / 1.25)


MIXED = ["sum of ants", "sum of bees", "sum of cats", "date of ants", "date of bees", "name of ants", "name of dogs"]


def test_rules_find_the_condition_and_the_behavior():
    profiles = profiles_by_rules(evidence_of(MIXED, a="1110010", twin="0001110", all="1111111", base="0001110"))
    assert profiles["a"].model_dump() == {
        "prefer": [{"when": 'the task has "sum"', "behavior": "it calls `look` (better on 3 and worse on 0 of 3)"}],
        "avoid": [{"when": 'the task has "date"', "behavior": "it calls `look` (better on 0 and worse on 2 of 2)"}],
    }
    assert profiles["twin"] == Profile() and "base" not in profiles
    assert [preference.when for preference in profiles["all"].prefer] == ['the task has "sum"', "any other task"]


@pytest.mark.parametrize(
    "reply", ["no", '{"prefer": "sums"}', '{"prefer": [], "avoid": []}', '{"prefer": [{"when": "x"']
)
def test_a_model_writes_profiles_and_the_rules_stand_in_for_an_invalid_one(reply):
    evidence = evidence_of(MIXED, a="1110010", b="0001111", twin="0001110", base="0001110")
    good = {"prefer": [{"when": "adding", "behavior": "looks it up"}], "avoid": []}
    writer = ScriptedModel(lambda ask: f"Here: {json.dumps(good)}" if "sum of" in ask.messages[0].text else reply)
    profiles, invalid = asyncio.run(profiles_by_model(evidence, Voter(Caller(writer))))
    assert (profiles["a"].model_dump(), invalid, len(writer.asks)) == (good, 1, 2)
    assert profiles["b"] == profiles_by_rules(evidence)["b"] != Profile()
    assert writer.asks[0].messages[0].text.count("Task: ") == 5


def rescuers(evidence, text, failure=None, top_k=2, voters=()):
    ranker = Ranker(evidence, {}, [Voter(Caller(voter)) for voter in voters])
    candidates = [name for name in evidence.siblings if name != "base"]
    return asyncio.run(ranker.rescuers(Task("t", text), [failure or episode(0)], top_k, candidates))


def test_rescuers_complement_each_other_on_what_the_base_fails():
    evidence = evidence_of(TEXTS, safe="00000111", one="11100000", twin="11100000", other="00011000", base="00000111")
    assert rescuers(evidence, "zebra") == ["one", "other"]


def test_rescuers_follow_the_way_in_which_the_base_failed():
    def failing(error):
        return Episode("", 0, Ending.SUBMITTED, "x", Grade(0, False), [Event(RunTool("sql", {}), Result(error, False))])

    evidence = evidence_of([], names="", syntax="", base="")
    for number, error in enumerate(["no such column: a", "no such column: b", "syntax error", "syntax error"]):
        task = Task(f"v{number}", "")
        evidence.fold(task, "base", failing(error))
        evidence.fold(task, "names", episode(number < 2))
        evidence.fold(task, "syntax", episode(number >= 2))
    assert rescuers(evidence, "new", failing("no such column: z"), 1) == ["names"]
    assert rescuers(evidence, "new", failing("syntax error"), 1) == ["syntax"]
    rescuers(evidence, "new", failing("syntax error"), voters=[voter := ScriptedModel(["[1, 2]"])])
    assert "has just failed it: it calls `sql`, gets an error from `sql`" in voter.asks[0].messages[0].text
