import json
import subprocess
import sys

import pytest

from tests.fake_endpoint import FakeEndpoint, refusal
from tests.support import ROOT, adder_endpoint, cli, cli_json, sums

BASE = ROOT / "examples/sql/base.harness"


@pytest.fixture
def endpoint():
    with FakeEndpoint(adder_endpoint) as server:
        server.flags = ["--model", "openai:m", "--base-url", server.url]
        yield server


def test_check_reports_each_file(tmp_path):
    (tmp_path / "bad.harness").write_text("harness h {\n env sqll\n tools { protocol yaml }\n}")
    done = cli("check", BASE, "bad.harness", cwd=tmp_path, status=1)
    assert done.stdout.splitlines() == [f"{BASE}: ok, at most 2 model calls and 64 tool calls", "bad.harness: 2 errors"]
    assert "bad.harness:2:6" in done.stderr and "did you mean `sql`?" in done.stderr
    (file,) = cli_json("check", "bad.harness", cwd=tmp_path, status=1)["files"]
    assert [(found["line"], found["column"]) for found in file["diagnostics"]] == [(2, 6), (3, 19)]


def test_check_imports_nothing_heavy():
    probe = f"import sys, harnessdsl.cli.app; harnessdsl.check({str(BASE)!r}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "transformers", "openai", "libcst", "numpy", "scipy", "hypothesis", "rich", "jsonschema"} & {
        *loaded
    }


def test_fmt_keeps_links_and_leaves_broken_files_alone(tmp_path):
    (tmp_path / "real.harness").write_text("harness h{# why\nenv qa}")
    (tmp_path / "link.harness").symlink_to("real.harness")
    (tmp_path / "bad.harness").write_text("harness {")
    cli("fmt", "--check", "link.harness", cwd=tmp_path, status=1)
    assert (tmp_path / "real.harness").read_text() == "harness h{# why\nenv qa}"
    cli("fmt", "bad.harness", "link.harness", cwd=tmp_path, status=1)
    assert (tmp_path / "real.harness").read_text() == "harness h {\n  # why\n  env qa\n}\n"
    assert (tmp_path / "bad.harness").read_text() == "harness {"
    cli("fmt", "--check", "link.harness", cwd=tmp_path)


def test_compile_overwrites_only_its_own_output(tmp_path):
    for _ in range(2):
        cli("compile", BASE, "-o", "agent.py", cwd=tmp_path)
    assert (tmp_path / "agent.py").read_text() == cli("compile", BASE, cwd=tmp_path).stdout
    (tmp_path / "suite.py").write_text("precious")
    cli("compile", BASE, "-o", "suite.py", cwd=tmp_path, status=2)
    assert (tmp_path / "suite.py").read_text() == "precious"


def test_show_prints_what_run_sends(tmp_path, endpoint):
    sums(tmp_path, 1, 'harness h { prompt story { system "Once." } }')
    flags = ["base.harness", *endpoint.flags, "--block", "prompt=story", "--seed", 3]
    shown = json.loads(cli("show", *flags, cwd=tmp_path).stdout)
    assert (endpoint.requests, shown["messages"][0]["content"]) == ([], "Once.")
    cli("run", *flags, cwd=tmp_path)
    assert endpoint.requests == [shown]


def test_flags_win_over_a_commands_table_which_wins_over_the_rest(tmp_path, endpoint):
    sums(tmp_path)
    settings = f'tasks = "tasks.jsonl"\nmodel = "openai:m"\nbase_url = "{endpoint.url}"\nlimit = 9\nsamples = 5\n[run]\nlimit = 3\n'
    (tmp_path / "harnessdsl.toml").write_text(settings, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "elsewhere").mkdir()
    result = cli_json("run", "../base.harness", "--samples", 2, cwd=tmp_path / "elsewhere")
    keys = ("episodes", "scored", "unscored", "model_calls", "reused_calls", "endings")
    assert [result[key] for key in keys] == [6, 6, 0, 6, 0, {"submitted": 6}]


def test_evolve_shows_the_diff_the_interval_and_the_cost(tmp_path, endpoint):
    sums(tmp_path, 60)
    flags = ["evolve", "base.harness", *endpoint.flags, "--proposer", "none", "--price", "1,2"]
    done = cli(*flags, cwd=tmp_path)
    for words in ("+    example", "best 100.0%, on 24 tasks", "95% interval +", ": better", "at your prices"):
        assert words in done.stdout
    assert "round 1/3" in done.stderr
    result = cli_json(*flags, cwd=tmp_path)
    assert (result["model_calls"], result["cost"]["calls"]) == (0, len(endpoint.requests))
    assert {"n", "base", "best", "gain_interval"} <= result["test"].keys()
    assert cli_json("run", result["pool"][0], "--split", "test", cwd=tmp_path)["success_rate"] == result["test"]["best"]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["run", "bse.harness"], ["does not exist", "did you mean `base.harness`"]),
        (["run", "."], ["cannot be read"]),
        (["run", "tasks.jsonl"], ["tasks.jsonl:1:1", "expected `harness`"]),
        (["run", "base.harness", "--model", "gpt-5"], ["unknown model", "openai:gpt-5"]),
        (["run", "base.harness", "--env", "sq"], ["no environment", "`sql`"]),
        (["run", "base.harness", "--tasks", "gone.csv"], ["gone.csv"]),
        (["run", "base.harness", "--limit", "0"], ["--limit is wrong"]),
        (["run", "base.harness", "--temperature", "nan"], ["--temperature is wrong"]),
        (["run", "base.harness", "--split", "dev"], ["--split is wrong", "validation"]),
        (["run", "base.harness", "--price", "3"], ["INPUT,OUTPUT"]),
        (["run", "base.harness", "--where", "id=s9"], ["no task has id=s9"]),
        (["run", "base.harness", "--block", "prompt=x"], ["no block `prompt x`"]),
        (["run", "base.harness", "--out", "tasks.jsonl"], ["cannot be used"]),
        (["run", str(BASE), "--no-prefill"], ["cannot continue a message", "base.harness:"]),
        (["evolve", "base.harness"], ["too few tasks to split", "add tasks"]),
        (["evolve", "base.harness", "--proposer", "x"], ["unknown model `x`"]),
        (["init"], ["would overwrite"]),
    ],
    ids=lambda value: " ".join(value)[-30:],
)
def test_bad_input_is_named_before_any_call(args, words, tmp_path, endpoint):
    sums(tmp_path, 2)
    done = cli(args[0], *endpoint.flags * (args != ["init"]), *args[1:], cwd=tmp_path, status=2)
    assert all(word in done.stderr for word in words), done.stderr
    assert (endpoint.requests, (tmp_path / "runs").exists()) == ([], False)


@pytest.mark.parametrize(
    ("text", "words"),
    [("modle = 1", "did you mean `model`"), ("model = ", "not valid TOML"), ('api-key = "k"', "OPENAI_API_KEY")],
)
def test_a_bad_settings_file_is_named(text, words, tmp_path):
    sums(tmp_path)
    (tmp_path / "harnessdsl.toml").write_text(text)
    stderr = cli("run", "base.harness", cwd=tmp_path, status=2).stderr
    assert "harnessdsl.toml" in stderr and words in stderr


def test_a_refused_key_stops_the_run_with_no_zeros_and_the_terminal_is_not_driven(tmp_path, endpoint):
    sums(tmp_path)
    endpoint.handler = lambda body: refusal(401, "[/bold] \x1b[2J bad key")
    done = cli("run", "base.harness", *endpoint.flags, "--json", "--concurrency", 2, cwd=tmp_path, status=1)
    assert "success_rate" not in json.loads(done.stdout)
    assert "[/bold]" in done.stderr and "\x1b" not in done.stderr
    assert len(endpoint.requests) <= 2


def test_keys_reach_no_file_and_no_output(tmp_path, endpoint, monkeypatch):
    key, token = "sk-secret-0123456789abcdef", "token-in-the-address-0123456789"
    monkeypatch.setenv("OPENAI_API_KEY", key)
    endpoint.handler = lambda body: (
        adder_endpoint(body) if len(endpoint.requests) != 3 else refusal(500, f"{key} {token}")
    )
    sums(tmp_path)
    flags = ["--model", "openai:m", "--base-url", f"{endpoint.url}?key={token}", "--out", "out", "--rounds", 1]
    done = cli("evolve", "base.harness", *flags, cwd=tmp_path)
    assert endpoint.headers[0]["authorization"] == f"Bearer {key}"
    written = b"".join(path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())
    for secret in (key, token):
        assert secret not in done.stdout + done.stderr and secret.encode() not in written


def test_what_a_suite_prints_stays_out_of_the_json(tmp_path, endpoint):
    sums(tmp_path, 3, 'harness h { env "suite.py" }')
    (tmp_path / "suite.py").write_text(
        "from harnessdsl import Suite\nprint('loading')\nsuite = Suite()\nsuite.grader(lambda: __import__('os').system('echo grading') + 1)"
    )
    assert cli_json("run", "base.harness", *endpoint.flags, cwd=tmp_path)["success_rate"] == 1


def test_doctor(tmp_path, endpoint):
    endpoint.handler = lambda body: "hello"
    works = {
        found["feature"]: found["works"] for found in cli_json("doctor", *endpoint.flags, cwd=tmp_path)["findings"]
    }
    assert works["chat"] and not works["native tools"]
    endpoint.handler = lambda body: refusal(401, "no")
    cli("doctor", *endpoint.flags, cwd=tmp_path, status=1)
