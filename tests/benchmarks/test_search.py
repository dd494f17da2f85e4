import asyncio
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

pytest.importorskip("gepa")
pytest.importorskip("dspy")

from benchmarks.searching.memo import Memo
from benchmarks.searching.methods import METHODS
from benchmarks.searching.results import pooled, read_results
from benchmarks.searching.runner import Runner
from benchmarks.searching.suites import Suite
from benchmarks.searching.table import table
from benchmarks.searching.with_dspy import with_knn
from harnessdsl.errors import InputError, RunError
from harnessdsl.models.scripted import ScriptedModel
from tests.support import adder, sums

BASE = 'harness sums { limit calls 1 prompt { system "Add up." } }'
ADVICE = "Give the bare number, not {{ task.text }}."
CALLS = 150
TESTED = 30


def pupil(ask, advice=ADVICE):
    """Right on a third of the sums, and on all once it has an example or the advice, which it gives when asked."""
    if ask.purpose == "proposer":
        return f"{advice}\n```"
    reply = adder(ask)
    return reply.split()[3].rstrip(",") if ADVICE in ask.messages[0].text and not reply.isdigit() else reply


def dspy_pupil(ask):
    """Fills in whichever fields DSPy asks for. Its sums are right only after a demonstration."""
    question = re.search(r"What is (\d+) plus (\d+)", ask.messages[-1].text)
    answer = int(question[1]) + int(question[2]) if question and len(ask.messages) > 2 else "Add them."
    fields = re.findall(r"</(\w+)>", ask.messages[-1].text.rpartition("Output format")[2])
    return "\n".join(f"<{field}>{answer}</{field}>" for field in fields)


@pytest.fixture
def suite(tmp_path):
    return Suite("sums", sums(tmp_path, 200, BASE))


def run(suite, methods, script=pupil, calls=CALLS):
    model, folder = ScriptedModel(script), suite.base.parent
    methods = methods if isinstance(methods, dict) else {name: METHODS[name] for name in methods}
    runner = Runner(Memo(model, folder / "memo.sqlite"), calls, TESTED, folder / "out")
    asyncio.run(runner.run_all([suite], methods, [0]))
    return read_results(folder / "out"), model.asks


def test_evolve_keeps_its_own_verdict_and_the_table_pairs_it_with_each_rival(suite):
    (base, ours), _ = run(suite, ["base", "evolve"], calls=400)
    assert (base.calls, len(base.test)) == (0, TESTED) and pooled([base]).success_rate < 0.6
    assert ours.calls <= 400 and ours.facts["verdict"]["verdict"] == "better" and pooled([ours]).success_rate == 1
    lead = 100 * (1 - pooled([base]).success_rate)
    assert f"| +{lead:.1f} (+" in table([base, ours], "evolve").splitlines()[2]


def test_the_nearest_examples_cost_no_search_and_neighbours_vote_only_on_labels(suite):
    (nearest,), asks = run(suite, ["nearest", "vote"])
    assert nearest.calls == 0 and pooled([nearest]).success_rate == 1
    assert {sum(message.role == "assistant" for message in ask.messages) for ask in asks} == {6}
    (_, vote), asks = run(replace(suite, has_labels=True), ["vote"])
    assert asks == [] and len(vote.test) == TESTED


def test_gepa_reads_the_labels_but_no_test_task_and_its_text_stays_text(suite):
    (result,), asks = run(suite, ["gepa"])
    assert pooled([result]).success_rate == 1
    reflections = [ask.messages[0].text for ask in asks if ask.purpose == "proposer"]
    assert reflections and all("It must be" in text for text in reflections)
    assert not any(f"What is {name[1:]} plus" in text for name in result.groups for text in reflections)


def test_gepa_stops_where_the_budget_still_affords_a_test(suite):
    (result,), _ = run(suite, ["gepa"], lambda ask: pupil(ask, "Add up."))
    assert result.calls == CALLS - 2 * TESTED and pooled([result]).success_rate < 0.6


def test_gepa_can_be_stopped_sooner(suite):
    _, asks = run(suite, {"gepa": partial(METHODS["gepa"], iterations=2)}, lambda ask: pupil(ask, "Add up."))
    assert sum(ask.purpose == "proposer" for ask in asks) == 2


def test_gepa_takes_another_proposer_and_starts_from_a_prompt_with_a_shared_field(suite):
    tasks = suite.base.parent / "tasks.jsonl"
    tasks.write_text(tasks.read_text().replace("{", '{"verb": "Add", '))
    suite.base.write_text(BASE.replace("Add up.", "{{ task.verb }} up."))
    strong = ScriptedModel(f"```\n{ADVICE}\n```")
    (result,), asks = run(suite, {"gepa": partial(METHODS["gepa"], proposer=strong)})
    assert pooled([result]).success_rate == 1 and not any(ask.purpose == "proposer" for ask in asks)
    assert "Add up." in strong.asks[0].messages[0].text and result.facts["reflections"] == len(strong.asks)


def test_a_reflection_that_fails_is_no_result(suite):
    with pytest.raises(RunError, match="no reply"):
        run(suite, ["gepa"], lambda ask: None if ask.purpose == "proposer" else pupil(ask))
    assert read_results(suite.base.parent / "out") == []


def test_dspy_is_given_the_labels_and_graded_by_the_environment(suite):
    knn = partial(with_knn, encoder=lambda texts: np.array([[len(text), 1.0] for text in texts]))
    (nearest, mipro), _ = run(suite, {"knn": knn, "mipro": METHODS["dspy-mipro"]}, dspy_pupil)
    assert pooled([nearest]).success_rate == pooled([mipro]).success_rate == 1
    assert nearest.calls == 0 < mipro.calls and all(score.model_calls == 1 for score in nearest.test)


def test_the_memo_saves_work_but_no_charge(suite):
    (first,), _ = run(suite, ["gepa"])
    (suite.base.parent / "out/sums/gepa-0.json").unlink()
    assert run(suite, ["gepa"]) == ([first], []) and first.tokens > 0


def test_a_stored_result_is_kept_and_never_passes_for_another_budget(suite):
    results, _ = run(suite, {"one": METHODS["base"]})
    assert run(suite, {"one": METHODS["gepa"]}) == (results, [])
    with pytest.raises(InputError, match="another budget"):
        run(suite, {"one": METHODS["base"]}, calls=CALLS + 1)
