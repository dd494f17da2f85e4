import json
import re
from dataclasses import replace
from random import Random
from zlib import crc32

import pytest

from harnessdsl import Suite
from harnessdsl.compiler import to_executor
from harnessdsl.evolution import pareto
from harnessdsl.evolution.candidate import Candidate
from harnessdsl.evolution.evaluation import Ablations
from harnessdsl.runs.replay import replay
from harnessdsl.runs.scores import Score, Scores
from harnessdsl.runtime.vocabulary import Ending, Task
from tests.evolution.support import VERBS, Proposer, choices, edit, evolve, imitator, obedient, outcome, verbs
from tests.support import SIGNATURE, TASK, play, program, search


def moody(ask):
    return obedient(ask) if crc32(repr(ask.messages).encode()) % 5 else "?"


def specialist():
    return Proposer(*(edit(f'rule "Do {verb}." when "{verb}" in task.text') for verb in VERBS))


@pytest.mark.parametrize("mode", ["pool", "population"])
def test_replay_changes_the_bill_and_nothing_else(mode, tmp_path):
    verbs(tmp_path)
    options = {"mode": mode, "rounds": 2, "children": 3, "examples": False}
    cheap, few = evolve(tmp_path, moody, "cheap", proposer=specialist(), **options)
    dear, many = evolve(tmp_path, moody, "dear", proposer=specialist(), _ablations=Ablations(replay=False), **options)
    assert choices(cheap) == choices(dear) and cheap.diff
    assert len(few.asks) < 0.8 * len(many.asks)
    assert dear.reused_calls == 0


@pytest.mark.parametrize(
    ("child", "same"),
    [
        ("", True),
        ('prompt { rule "Think." when task.id == "other" }', True),
        ('observation { append "Again." when not result.ok }', True),
        ('observation { append "Good." when result.ok }', False),
        ("workflow { repeat 9 until answered { act } submit lower(answer) }", False),
        ("workflow { act }", False),
        ("workflow { act act act }", False),
    ],
)
def test_an_episode_is_inherited_only_if_no_request_differs(child, same):
    record = play("", search("q"), "Ada").episode
    assert (replay(to_executor(program(child))(TASK, SIGNATURE.tools), record) is not None) == same


def test_an_inherited_episode_is_what_the_child_would_have_played():
    child = "context { remember found = result.text when result.ok }"
    played, record = (play(body, search("q"), "Ada").episode for body in (child, ""))
    inherited = replay(to_executor(program(child))(TASK, SIGNATURE.tools), record)
    assert inherited == replace(played, seconds=0) and inherited.events != record.events


@pytest.mark.parametrize("deterministic", [True, False])
def test_only_a_deterministic_environment_is_spared_its_work(deterministic, tmp_path):
    verbs(tmp_path)
    suite, graded = Suite(tmp_path / "tasks.jsonl", deterministic=deterministic), []

    @suite.grader
    def grade(task, answer: str):
        graded.append(task.id)
        return answer == task.answer, f"It is {task.answer}"

    result, _ = evolve(tmp_path, obedient, env=suite, proposer=specialist(), rounds=1, children=1, examples=False)
    assert (len(graded) < result.episodes) == deterministic


def test_the_directions_the_progress_and_each_siblings_edit_are_kept(tmp_path):
    verbs(tmp_path)
    result, _ = evolve(tmp_path, obedient, proposer=specialist(), rounds=4, children=1, examples=False)
    assert (result.test.base, result.test.best) == (0.5, 1)
    found = outcome(result)
    assert {'fails where the task says "double"', "wrong answer"} <= {each["name"] for each in found["directions"]}
    assert [each["validation"] for each in found["history"]] == sorted(each["validation"] for each in found["history"])
    winner = json.loads((result.out / "pool/pool.json").read_text())["members"][0]
    assert winner["parents"] and winner["direction"] and "@@" in winner["diff"]


def test_racing_drops_a_proposers_bad_child_once_it_is_four_tasks_behind(tmp_path):
    def calls_on_bad_child(ablations):
        proposer = Proposer(edit('rule "Say nothing."'))
        script = lambda ask: "?" if "Say nothing." in ask.messages[0].text else imitator(ask)  # noqa: E731
        _, model = evolve(
            tmp_path,
            script,
            str(ablations.racing),
            proposer=proposer,
            rounds=1,
            children=1,
            examples=False,
            _ablations=ablations,
        )
        return sum("Say nothing." in ask.messages[0].text for ask in model.asks)

    verbs(tmp_path)
    assert (calls_on_bad_child(Ablations()), calls_on_bad_child(Ablations(racing=False))) == (18, 26)


def test_an_edit_that_adds_nothing_in_the_end_is_taken_back(tmp_path):
    verbs(tmp_path)
    idle = 'rule "Do negate, Do square." rule "Never." when task.text == "none"'
    proposer = Proposer(edit('rule "Do square."'), edit(idle))
    result, _ = evolve(tmp_path, obedient, proposer=proposer, rounds=2, children=1, examples=False)
    assert result.test.best == 0.75
    assert re.findall(r'rule "(.*?)"', result.best.read_text()) == ["Do negate, Do square."]


@pytest.mark.parametrize("task", ["echo10", "echo40"])
def test_no_winner_fails_a_must_pass_task_that_the_base_passes(task, tmp_path):
    def best(must_pass):
        verbs(tmp_path, must_pass=lambda verb, n: must_pass and f"{verb}{n}" == task)
        proposer = Proposer(edit(f'rule "Do square. Do double. Spoil {task}."'))
        result, _ = evolve(tmp_path, obedient, str(must_pass), proposer=proposer, rounds=1, children=1, examples=False)
        return result.test.best, outcome(result)["candidates"][1]["fate"]

    assert best(False) == (0.75, "validated")
    assert best(True) == (0.5, "fails a must-pass task")


def test_a_population_keeps_the_cheap_beside_the_accurate_and_shows_both_to_the_proposer(tmp_path):
    padding = "Be careful. " * 20
    verbs(tmp_path, f'harness h {{ limit calls 1 prompt {{ locked rule "Do square." rule "{padding}" }} }}')
    proposer = Proposer(*(edit(f'rule "Do double. {padding * 2} {n}"') for n in range(9)))
    result, _ = evolve(tmp_path, obedient, proposer=proposer, mode="population", examples=False)
    found = outcome(result)
    points = {each["number"]: (each["validation"], -each["tokens"]) for each in found["candidates"] if each["tokens"]}
    undominated = {
        p for p in points.values() if not any(q != p and min(q[0] - p[0], q[1] - p[1]) >= 0 for q in points.values())
    }
    assert {points[number] for number in found["front"]} == undominated and len(undominated) > 1
    assert any(accuracy >= points[0][0] and tokens > points[0][1] for accuracy, tokens in undominated)
    assert {each["number"] for each in found["pool"]} >= {*found["front"]}
    assert max(len(re.findall(r"(?m)^- .*\d+% of .* for \d+ tokens", request)) for request in proposer.requests) > 1


def test_nsga2_keeps_the_first_front_and_then_the_least_crowded():
    def candidate(solved, tokens):
        tasks = [Task(str(n), "") for n in range(10)]
        made = Candidate(tokens, program(""))
        made.validation = Scores(
            tasks, [Score(str(n), 0, Ending.SUBMITTED, n < solved, 0, 1, tokens, 0, "") for n in range(10)]
        )
        made.record(made.validation)
        return made

    candidates = [candidate(*point) for point in [(9, 100), (5, 52), (6, 50), (5, 48), (1, 10), (2, 90)]]
    assert [each.number for each in pareto.front(candidates)] == [100, 50, 48, 10]
    assert {each.number for each in pareto.survivors(candidates, 3)} == {100, 50, 10}
    assert {each.number for each in pareto.tournament(candidates, 4, Random(0))} <= {100, 50, 48, 10}
