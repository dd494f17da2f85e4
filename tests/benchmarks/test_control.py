import asyncio
import json
import runpy
from argparse import Namespace
from statistics import fmean

import pytest

from harnessdsl import InputError, ScriptedModel
from tests.support import ROOT

SPLITS = ("train", "validation", "test")


@pytest.fixture
def benchmark(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    monkeypatch.setattr("harnessdsl.controllers.regression.FEWEST_STEPS", 100)
    return runpy.run_path(str(ROOT / "benchmarks/control.py"))


def test_it_scores_every_method_on_the_same_tasks(benchmark, tmp_path):
    """The pretend model's number is in no problem, so it passes every test and fails every check."""
    model = ScriptedModel(lambda ask: " 7777")
    flags = Namespace(setting="generated", model=model, base_url=None, out=tmp_path, split="test", limit=3, seed=[0])
    flags.dtype = None
    results = asyncio.run(benchmark["play"](flags))
    calls = {method: seeds[0]["calls"] for method, seeds in results.items()}
    assert len({frozenset(own) for own in calls.values()}) == 1
    assert [list(calls[name].values()) for name in ("script", "behaviour cloning", "forced check")] == [
        [1] * 3,
        [1] * 3,
        [4] * 3,
    ]
    assert len(set(model.asks)) == len(model.asks)
    assert "| forced check | 0.0 (0.0 to" in benchmark["tables"](results)
    assert not list((ROOT / "examples/control").glob("*.json"))


def test_on_a_public_set_the_forced_check_repairs_what_fails_it(benchmark, tmp_path, monkeypatch):
    def doubtful(ask):
        text = "\n".join(message.text for message in ask.messages)
        revised = "Do the task again" in text
        return ["No.", "Yes."][revised] if "Is it correct" in ask.messages[-1].text else ["1 + 1", "1 + 2"][revised]

    monkeypatch.setenv("HARNESSDSL_DATA", str(tmp_path))
    flags = Namespace(model=ScriptedModel(doubtful), base_url=None, out=tmp_path / "out", split="test", seed=[0])
    flags.setting, flags.limit, flags.dtype = "svamp", None, None
    with pytest.raises(InputError, match="svamp needs"):
        asyncio.run(benchmark["play"](flags))
    rows = [{"question": f"{split} {n}?", "answer": "3", "split": split} for split in SPLITS for n in range(3)]
    (tmp_path / "svamp").mkdir()
    (tmp_path / "svamp/tasks.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    results = asyncio.run(benchmark["play"](flags))
    means = {name: [fmean(run[of].values()) for of in ("success", "calls")] for name, (run,) in results.items()}
    assert (means["script"], means["forced check"], means["AWR"][0]) == ([0, 1], [1, 4], 1)
