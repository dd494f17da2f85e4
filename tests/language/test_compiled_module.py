import importlib.util
import subprocess
import sys

from harnessdsl.compiler import to_python
from harnessdsl.executor import Ask, Note, Reply, Result, RunTool, Submit, Task
from tests.support import ROOT, TOOLS, calls, program

SOURCE = r'''# Says """hi""" \ twice.
harness my-agent {
  prompt { system "'\"; import os # {{ task.city }}" }
  tools {
    # Why.
    deny "No." when call.repeats >= 1 and not (call.text matches r"\d")
  }
  workflow { repeat 4 until answered { act } let votes = [answer] submit votes[0] }
}'''


def test_the_module_can_be_imported_and_driven_by_hand(tmp_path):
    (tmp_path / "agent.py").write_text(to_python(program(SOURCE)))
    spec = importlib.util.spec_from_file_location("agent", tmp_path / "agent.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    assert module.EXECUTOR is module.MyAgent
    assert module.MyAgent.__doc__ == 'Says """hi""" \\ twice.'
    steps = module.MyAgent(Task("1", "Q", {"city": "Oslo"}), TOOLS).run()
    first = next(steps)
    assert first.messages[0].text == "'\"; import os # Oslo"
    assert steps.send(calls(("search", {"query": "q"}))) == RunTool("search", {"query": "q"})
    assert isinstance(steps.send(Result("found")), Ask)
    assert steps.send(Reply("Ada")) == Note("let", "votes", ["Ada"])
    assert next(steps) == Submit("Ada")


def test_the_workflow_is_real_control_flow_and_passes_a_linter(tmp_path):
    source = to_python(program(SOURCE))
    loop = "        for _ in range(4):\n            yield from self.act()\n            if self.answered:\n                break\n"
    assert loop in source
    assert '        # Why.\n        if self.call.repeats >= 1 and not matches(self.call.text, r"\\d"):\n' in source
    (tmp_path / "agent.py").write_text(source)
    lint = [
        sys.executable,
        "-m",
        "ruff",
        "check",
        "--no-cache",
        "--config",
        ROOT / "pyproject.toml",
        tmp_path / "agent.py",
    ]
    done = subprocess.run(lint, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_unconditional_rules_and_examples_are_plain_lists():
    source = to_python(program('prompt { rule "a" rule "b" example "q" { answer "a" } }'))
    assert 'return ["a", "b"]' in source and 'return [Example("q", answer="a")]' in source
    mixed = to_python(program('prompt { rule "a"\n# Why.\nrule "b" }'))
    assert 'rules: list[str] = ["a"]\n        # Why.\n        rules.append("b")' in mixed
