"""Programs as proposers. The agents here are a few lines of Python."""

import json
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

from harnessdsl import RunError
from harnessdsl.runs.store import Store
from tests.evolution.support import ONE_CHILD, edit, evolve, obedient, verbs

EDIT = """
child = Path("child.harness")
child.write_text('harness verbs { prompt { rule "Do square." } }')
print("Looking…\\nignores the verb")
"""


def program(folder, code):
    head = f"import json, os, subprocess, sys, time\nfrom pathlib import Path\nhome = Path({str(folder)!r})\n"
    (folder / "agent.py").write_text(head + code)
    return f"{sys.executable} -S agent.py"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    verbs(tmp_path)
    monkeypatch.chdir(tmp_path)


def test_an_agent_edits_a_folder_that_has_only_training_tasks(tmp_path):
    spy = """
seen = {str(path): path.read_text() for path in Path().rglob("*") if path.is_file()}
Path("typo.harness").write_text('harness h { prompt { rule "{{ task.txt }}" } }')
checked = subprocess.run(["harnessdsl", "check", "child.harness", "typo.harness"], capture_output=True, text=True)
(home / "seen.json").write_text(json.dumps([seen, sys.stdin.read(), checked.stdout + checked.stderr]))
"""
    held_out = [{"question": f"Please square {n}.", "answer": "?"} for n in (10, 41, 71)]
    (tmp_path / "bank.jsonl").write_text("".join(json.dumps(row) + "\n" for row in held_out))
    base = 'harness verbs { limit calls 1 workflow { let n = len(bank("bank.jsonl")) act } }'
    (tmp_path / "base.harness").write_text(base)
    change = 'child = Path("child.harness")\nchild.write_text(child.read_text().replace("workflow", \'prompt { rule "Do square." } workflow\'))'
    result, _ = evolve(tmp_path, obedient, proposer=f"agent:{program(tmp_path, spy + change)}", **ONE_CHILD)
    assert (result.test.best, result.operators["proposer"]["tried"]) == (0.625, 1)
    seen, prompt, checked = json.loads((tmp_path / "seen.json").read_text())
    assert prompt.strip() == seen["INSTRUCTIONS.md"] and "respell(" in seen["LANGUAGE.md"]
    assert "50% of 40 tasks" in seen["candidates/00-base.harness"]
    assert any(name.startswith("traces/failed/") and "grader:" in text for name, text in seen.items())
    everything = "".join(seen.values())
    assert "square 10." in everything and not any(f" {n}." in everything for n in [*range(40, 45), *range(70, 75)])
    assert checked.count("error:") == 1 and "no field `txt`" in checked


def test_an_agent_reads_the_traces_and_the_totals_of_its_edit_that_lost(tmp_path):
    spy = """
seen = {str(path): path.read_text() for path in Path("candidates").rglob("*") if path.is_file()}
(home / "seen.json").write_text(json.dumps(seen))
Path("child.harness").write_text('harness verbs { prompt { rule "Do nothing %d." } }' % len(seen))
"""
    evolve(tmp_path, obedient, proposer=f"agent:{program(tmp_path, spy)}", **ONE_CHILD | {"rounds": 2})
    seen = json.loads((tmp_path / "seen.json").read_text())
    tried = re.search(r"of (\d+) training tasks it fixed 0 and broke 0", seen["candidates/01-proposer.harness"])
    traces = [text for name, text in seen.items() if name.startswith("candidates/01-proposer/")]
    assert len(traces) == int(tried[1]) > 9 and all("Do nothing 1." in text for text in traces)


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_the_tasks_and_the_store_are_hidden_from_an_agent(tmp_path):
    look = """
def size(path):
    try:
        return len(path.read_bytes())
    except OSError:
        return 0
names = ["tasks.jsonl", "suite.py", "out/run.sqlite", "out/run.sqlite-wal", "base.harness"]
(home / "sizes.json").write_text(json.dumps([size(home / name) for name in names]))
"""
    (tmp_path / "suite.py").write_text("from harnessdsl import Suite\nsuite = Suite(tasks='tasks.jsonl')\n")
    (tmp_path / "harnessdsl.toml").write_text('env = "suite.py"\n')
    evolve(tmp_path, obedient, proposer=f"agent:{program(tmp_path, look + EDIT)}", **ONE_CHILD)
    *hidden, harness = json.loads((tmp_path / "sizes.json").read_text())
    assert hidden == [0] * 4 and harness > 0


def test_an_agent_gets_its_refused_file_back_with_the_diagnostics(tmp_path):
    code = """
child, prompt = Path("child.harness"), sys.stdin.read()
if "did you mean `text`" in prompt:
    child.write_text(child.read_text().replace("{{ task.txt }}", "Do square."))
else:
    child.write_text('harness verbs { prompt { rule "{{ task.txt }}" } }')
"""
    assert evolve(tmp_path, obedient, proposer=f"agent:{program(tmp_path, code)}", **ONE_CHILD)[0].test.best == 0.625


@pytest.mark.parametrize("kind", ["command", "agent"])
@pytest.mark.parametrize("failure", ["sys.exit('Not logged in')", "print('Not logged in'); sys.exit()"])
def test_a_program_that_fails_stops_the_search_before_the_test_and_it_resumes(kind, failure, tmp_path):
    works = EDIT if kind == "agent" else f"print({edit('rule ' + json.dumps('Do square.'))!r})"
    proposer = f"{kind}:" + program(tmp_path, f"if not (home / 'login').exists():\n    {failure}\n{works}")
    with pytest.raises(RunError, match="Not logged in"):
        evolve(tmp_path, obedient, proposer=proposer, **ONE_CHILD)
    with closing(Store(tmp_path / "out", read_only=True)) as store:
        assert {task.split for task in store.tasks()} == {"train", "validation"}
    (tmp_path / "login").touch()
    result, model = evolve(tmp_path, obedient, proposer=proposer, **ONE_CHILD)
    assert result.test.best == 0.625 and not any(
        len(ask.messages) == 1 and " 4" in ask.messages[0].text for ask in model.asks
    )


@pytest.mark.parametrize("kind", ["command", "agent"])
def test_a_program_does_not_outlive_a_terminated_search(kind, tmp_path):
    proposer = f"{kind}:" + program(tmp_path, "(home / 'started').touch()\ntime.sleep(600)")
    script = f"import harnessdsl as h; h.evolve('base.harness', model=h.ScriptedModel(lambda ask: '?'), proposer={proposer!r}, limit=4)"
    with subprocess.Popen([sys.executable, "-c", script]) as search:
        while search.poll() is None and not (tmp_path / "started").exists():
            time.sleep(0.1)
        children = psutil.Process(search.pid).children(recursive=True)
        agents = [child for child in children if child.cmdline()[-1].endswith("agent.py")]
        search.send_signal(signal.SIGTERM)
    _, alive = psutil.wait_procs(agents, 20)
    assert agents and all(each.status() == psutil.STATUS_ZOMBIE for each in alive)


SUITE = '''
from harnessdsl import Suite

suite = Suite(tasks="tasks.jsonl")

@suite.tool
def look(word: str) -> str:
    """Looks a word up."""
    return word

@suite.function
def shout(text: str) -> str:
    return text.upper()
'''


def test_an_agents_folder_stands_alone_with_tools_functions_and_delegates(tmp_path):
    (tmp_path / "suite.py").write_text(SUITE)
    (tmp_path / "aide.harness").write_text("harness aide { workflow { submit } }")
    (tmp_path / "base.harness").write_text("""harness verbs {
      env "suite.py" limit calls 1
      prompt { rule "{{ shout("be brief") }}" example "Hi" { call look(word: "hi") result "hi" answer "Hi" } }
      workflow { let x = delegate "aide.harness" "" act }
    }""")
    code = """
child = Path("child.harness")
child.write_text(child.read_text().replace("prompt {", 'prompt { rule "Do square."'))
assert 'look {"word": "hi"}' in next(Path("traces/failed").iterdir()).read_text()
subprocess.run(["harnessdsl", "check", "child.harness"], check=True)
"""
    result, _ = evolve(tmp_path, obedient, proposer=f"agent:{program(tmp_path, code)}", **ONE_CHILD)
    assert result.test.best == 0.625
