"""The commands on a real 135M model: in this process, and behind a real server."""

import sqlite3
from contextlib import closing

import pytest

from tests.real_server import MODEL, real_server
from tests.support import ROOT, cli, cli_json

pytestmark = pytest.mark.real_model

BASE = ROOT / "examples/sql/base.harness"
LOCAL = ["--model", f"local:{MODEL}", "--dtype", "float32"]


def test_a_local_model_evolves_the_demo(tmp_path):
    shown = cli("show", BASE, *LOCAL, cwd=tmp_path).stdout
    assert shown.startswith("<|im_start|>system\nYou write") and shown.endswith("<|im_start|>assistant\n```sql\n")
    result = cli_json(
        "evolve", BASE, *LOCAL, "--limit", 6, "--rounds", 1, "--children", 2, "--proposer", "none", cwd=tmp_path
    )
    assert (result["unscored"], result["test"]["n"]) == (0, 6)
    assert result["cost"]["estimated_calls"] == 0 < result["cost"]["output_tokens"]
    cli("check", result["best"], *result["pool"], cwd=tmp_path)


def test_a_real_server_gives_the_replies_of_the_local_model(tmp_path):
    (tmp_path / "h.harness").write_text('harness h { tools { reply_tokens 16 stop "." } workflow { act } }')
    (tmp_path / "tasks.csv").write_text("question,answer\nName the capital of France.,Paris\nSay hello.,Hello\n")
    common = ["run", "h.harness", "--tasks", "tasks.csv", "--out"]
    with real_server() as url:
        assert cli_json(*common, "served", "--model", f"openai:{MODEL}", "--base-url", url, cwd=tmp_path)["scored"] == 2
    cli(*common, "local", *LOCAL, cwd=tmp_path)
    answers = []
    for name in ("served", "local"):
        with closing(sqlite3.connect(tmp_path / name / "run.sqlite")) as database:
            answers.append([answer for (answer,) in database.execute("SELECT answer FROM episodes ORDER BY answer")])
    assert answers[0] == answers[1] and "Paris" in "".join(answers[0])
