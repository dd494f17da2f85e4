import json
import os
import shutil
import subprocess
import sys

import pytest

import harnessdsl
from harnessdsl import CheckError, HarnessError, InputError, Result, RunError, ScriptedModel, Suite
from harnessdsl.controllers.decision_points import with_decision_points
from harnessdsl.language.loader import read_program
from harnessdsl.signature import Signature
from tests.controllers.support import HARNESS, control, player, quiz, reply, run
from tests.fake_endpoint import FakeEndpoint
from tests.report.support import MARKUP, page, sections
from tests.support import cli, cli_json

pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def fewer_steps(monkeypatch):
    monkeypatch.setattr("harnessdsl.controllers.regression.FEWEST_STEPS", 150)


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    """With every default."""
    return control(quiz(tmp_path_factory.mktemp("learned")))


@pytest.fixture
def file(learned, tmp_path):
    """A copy of the harness, with its controller beside it."""
    shutil.copy(learned.controller, tmp_path)
    return quiz(tmp_path)


def test_it_finds_the_best_policy(learned):
    assert (learned.test.base, learned.test.best, learned.test.verdict) == (0.5, 1, "better")
    assert learned.script.options == {"next.revise": 0, "next.submit": 1}
    assert learned.learned.options == {"next.revise": 0.5, "next.submit": 1}
    assert (learned.support.tasks, learned.support.episodes, learned.warnings) == (20, 400, [])
    assert learned.controller == learned.out.parent / "quiz.controller.json"


def test_the_papers_weights_find_it_too_and_cloning_does_not(tmp_path):
    assert control(quiz(tmp_path), correction=0).success_rate == 1
    cloned = control(tmp_path / "quiz.harness", method="bc")
    assert (cloned.success_rate, cloned.learned.options["next.revise"], cloned.model_calls) == (0.5, 0, 0)


def test_a_greedy_models_episodes_share_their_calls_and_a_sampling_ones_do_not(learned, tmp_path):
    assert learned.model_calls <= 2 * 20 + 2 * 4 + 30
    assert control(quiz(tmp_path), temperature=1, episodes=5).model_calls > 5 * 20


CHECKED = """harness quiz { workflow {
  let draft = ask "Draft."
  repeat 3 { choose next (coverage) {
    submit { submit draft }
    check when len(chosen.next) == 0 { let coverage = draft == "yes" }
    revise when not ("revise" in chosen.next) { let draft = ask "Revise." }
  } }
} }"""


def test_a_second_iteration_learns_to_check_once_the_first_has_learned_what_to_do_next(tmp_path):
    result = control(quiz(tmp_path, CHECKED), iterations=2, epsilon=0.5)
    assert result.success_rate == 1
    assert result.learned.options == {"next.check": 1, "next.revise": 0.5, "next.submit": 1}
    assert result.maturity.score > result.script.maturity.score


def test_a_call_cost_drops_a_call_that_changes_nothing(tmp_path):
    wasteful = (
        'harness h { workflow { choose next { ponder { let x = ask "Hm." } skip { } } let a = ask "Draft." submit a } }'
    )
    assert control(quiz(tmp_path, wasteful)).learned.calls == 2
    result = control(tmp_path / "quiz.harness", call_cost=0.1)
    assert (result.learned.calls, result.mean_reward) == (1, 0.5)


def test_it_warns_when_nothing_earns_a_reward(tmp_path):
    result = control(quiz(tmp_path), model=ScriptedModel(lambda ask: "no"), episodes=4)
    assert "too little high-reward support" in result.warnings[0]
    assert "too little high-reward support" in sections(page(result.out))["verdict"]


def test_a_stopped_run_resumes_to_the_same_controller_and_pays_once(learned, tmp_path):
    with pytest.raises(HarnessError, match="--max-calls 25"):
        control(quiz(tmp_path), max_calls=25)
    assert not (tmp_path / "quiz.controller.json").exists()
    assert "No verdict yet" in sections(page(tmp_path / "out"))["verdict"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("harnessdsl.controllers.regression.FEWEST_STEPS", 1000)
        resumed = control(tmp_path / "quiz.harness", concurrency=3)
    assert resumed.cost.calls == learned.cost.calls
    assert resumed.controller.read_text() == learned.controller.read_text()


def test_it_learns_from_earlier_runs_but_not_from_their_test_tasks(learned, tmp_path):
    (tmp_path / "eager.harness").write_text(
        HARNESS.replace("submit { submit draft }", "").replace('"Revise." }', '"Revise." } submit { submit draft }')
    )
    file = quiz(tmp_path)
    runs = [run(each, each.stem, split=None).out for each in (file, tmp_path / "eager.harness")]
    result = control(file, buffer=runs)
    assert (result.success_rate, result.support.episodes, result.model_calls) == (1, 40, 6 + 30)
    assert control(file, buffer=learned.out).support == learned.support
    with pytest.raises(InputError, match="20 on validation or test tasks are left out"):
        control(file, buffer=run(file, "tested").out)
    file.write_text(HARNESS.replace("task.hard", "task.id"))
    with pytest.raises(InputError, match="44 of harnesses that choose otherwise"):
        control(file, buffer=runs[0])


def test_a_worse_controller_stays_in_the_run_folder(file):
    """On the test tasks, `hard` means the opposite."""
    before, tasks = file.with_suffix(".controller.json").read_text(), file.with_name("tasks.jsonl")
    rows = [json.loads(line) for line in tasks.read_text().splitlines()]
    tasks.write_text(
        "".join(json.dumps(row | {"hard": row["hard"] != (row["split"] == "test")}) + "\n" for row in rows)
    )
    result = control(file, seed=1)
    assert (result.test.verdict, result.controller) == ("worse", result.out / "controller.json")
    assert "not saved" in result.warnings[0] and file.with_suffix(".controller.json").read_text() == before


@pytest.mark.parametrize(
    ("harness", "options", "message"),
    [
        ("harness h { workflow { choose next { only { act } } } }", {}, "nothing to control"),
        (HARNESS, {"split": "train"}, "not scored on the tasks that it learns from"),
        (HARNESS, {"episodes": 1}, "nothing new to learn from"),
        (HARNESS, {"epsilon": 2}, "--epsilon is wrong"),
        (HARNESS, {"buffer": "nowhere"}, "is not a folder"),
        (HARNESS, {"where": "id=q0"}, "leaves no task for test"),
        (HARNESS, {"controller": "tasks.jsonl"}, "cannot be read as a controller"),
        (HARNESS, {"controller": "tasks.jsonl/new.json"}, "cannot be written"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(harness, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        control(quiz(tmp_path, harness), model=ScriptedModel([]), **options)


def test_live_tools_are_not_explored(tmp_path):
    suite = Suite(tasks=quiz(tmp_path).with_name("tasks.jsonl"))

    @suite.tool(live=True)
    def pay() -> str:
        """Sends money."""

    with pytest.raises(InputError, match="live tools"):
        control(tmp_path / "quiz.harness", env=suite)


def test_a_choice_that_never_has_two_options_is_an_error(tmp_path):
    with pytest.raises(RunError, match="nothing to learn"):
        control(quiz(tmp_path, HARNESS.replace('not ("revise" in chosen.next)', "steps.used > 9")), episodes=2)


def test_run_compare_and_an_agent_use_the_controller_beside_the_harness(file):
    assert run(file).success_rate == 1
    assert run(file, "plain", controller="none").success_rate == 0.5
    plain = shutil.copy(file, file.with_name("plain.harness"))
    compared = harnessdsl.compare(plain, file, model=player(), out=file.parent / "compared")
    assert (compared.base, compared.best) == (0.5, 1)
    with harnessdsl.Agent(file, model=player()) as agent:
        assert agent.answer("Hard?", hard=True) == agent.answer("Easy?", hard=False) == "yes"
    with pytest.raises(InputError, match="other settings"):
        run(file, "plain")


def test_it_makes_the_choices_of_a_delegate(tmp_path):
    (tmp_path / "inner.harness").write_text(HARNESS)
    file = quiz(tmp_path, 'harness h { workflow { let a = delegate "inner.harness" "{{ task.text }}" submit a } }')
    assert control(file).success_rate == 1


BY_HAND = """
import runpy, sys
import harnessdsl
from harnessdsl.executor import Ask, Choose, Reply, Submit, Task

model = harnessdsl.ScriptedModel(lambda ask: "yes" if "Revise." in ask.messages[-1].text else "no")
with harnessdsl.Agent("quiz.harness", model=model) as agent:
    assert agent.answer("Hard?", hard=True) == "yes"
assert harnessdsl.run("quiz.harness", model=model, split="test").success_rate == 0.5
open("compiled.py", "w").write(harnessdsl.compile_file("quiz.harness"))
for hard in (False, True):
    steps = runpy.run_path("compiled.py")["EXECUTOR"](Task("1", "?", {"hard": hard})).run()
    request = next(steps)
    while not isinstance(request, Submit):
        response = Reply(request.messages[-1].text[-7:]) if isinstance(request, Ask) else None
        request = steps.send(request.options[0] if isinstance(request, Choose) else response)
    print(request.answer)
try:
    harnessdsl.control("quiz.harness", model=model)
except harnessdsl.InputError as error:
    print(error.message)
"""


def test_using_it_needs_no_torch(file):
    script = f"import sys; sys.modules['torch'] = None\n{BY_HAND}"
    done = subprocess.run([sys.executable, "-c", script], cwd=file.parent, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["Draft.", "Revise.", "learning a controller needs torch; using one does not"], (
        done.stderr
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(task.hard)", "", "the feature `task.hard` is gone"),
        ("submit { submit draft }", "submit { submit draft } wait { }", "the option `wait` is new"),
        ("next", "step", "the harness has none of that name"),
    ],
)
def test_a_controller_that_no_longer_fits_is_an_error(file, old, new, message):
    file.write_text(HARNESS.replace(old, new))
    assert message in harnessdsl.check(file).diagnostics[0].message
    with pytest.raises(CheckError, match=message):
        run(file)
    assert run(file, controller="none").scored


def test_another_edit_only_warns_and_a_comment_does_not(file):
    file.write_text(f"# A comment.\n{HARNESS}")
    assert harnessdsl.check(file).diagnostics == []
    file.write_text(HARNESS.replace("Draft.", "Draft it."))
    assert [found.severity for found in harnessdsl.check(file).diagnostics] == ["warning"]
    assert run(file).success_rate == 1


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:-9], "Expecting"),
        (lambda text: "[]", "not a JSON object"),
        (lambda text: "[" * 100_000, "recursion"),
        (lambda text: " " * 20_000_001, "larger than"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "has format 2"),
        (lambda text: text.replace('"hidden": [[', '"hidden": [[1, '), "layers do not fit"),
        (lambda text: text.replace('"hidden": [[', '"hidden": [[NaN, '), "finite"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(file, spoil, message):
    path = file.with_suffix(".controller.json")
    path.write_text(spoil(path.read_text()))
    with pytest.raises(InputError, match=message):
        run(file)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_again_is_the_same_controller(file, encoding):
    path, compiled = file.with_suffix(".controller.json"), harnessdsl.compile_file(file)
    path.write_text(json.dumps(json.loads(path.read_text()), indent=1), encoding=encoding, newline="\r\n")
    assert harnessdsl.compile_file(file) == compiled


def test_sorting_the_keys_of_the_file_changes_no_choice(file):
    path = file.with_suffix(".controller.json")
    path.write_text(json.dumps(json.loads(path.read_text(), object_pairs_hook=lambda pairs: dict(reversed(pairs)))))
    assert run(file).success_rate == 1


def test_the_report_sets_the_controller_beside_the_script(learned):
    words = sections(learned.report.read_text())
    assert list(words) == ["verdict", "episodes", "choices", "maturity", "family", "grid"]
    assert "+50.0 points For the controller over the script" in words["verdict"]
    assert "400 episodes of 20 tasks" in words["choices"] and "next.revise 0.00" in words["choices"].replace(
        "revise0", "revise 0"
    )
    assert "solve 20 of the 20" in words["grid"]
    assert {record["split"] for record in harnessdsl.export(learned.out)} == {"train", "validation", "test"}


def test_an_options_name_stays_text(tmp_path):
    name = MARKUP.split(" $")[0] + "'''"
    file = quiz(tmp_path, HARNESS.replace('revise when not ("revise"', f'"{name}" when not ("{name}"'))
    result = control(file)
    assert result.success_rate == 1 and "<script>document" not in result.report.read_text()


def test_the_command(tmp_path):
    quiz(tmp_path)
    with FakeEndpoint(lambda body: reply(body["messages"][-1]["content"])) as server:
        flags = ["quiz.harness", "--model", "openai:m", "--base-url", server.url]
        done = cli("control", *flags, cwd=tmp_path, env=os.environ | {"OMP_NUM_THREADS": "1"})
        assert "script 50.0%, controller 100.0%, on 20 test tasks" in done.stdout
        assert "saved     quiz.controller.json" in done.stdout and "400 to explore" in done.stderr
        ran = cli("run", *flags, cwd=tmp_path)
        assert (
            "Using the controller quiz.controller.json" in ran.stderr
            and "-1 early submit           0 of 44" in ran.stdout
        )
        assert cli_json("run", *flags, cwd=tmp_path)["maturity"]["events"]["early_submit"] == {
            "weight": -1,
            "fired": 0,
            "applies": 44,
        }


def rethinking(ask):
    """Right on easy tasks at first, and on hard ones only when sent back. Its checks are right."""
    text = "\n".join(message.text for message in ask.messages)
    if "Is it correct" in ask.messages[-1].text:
        return "Yes." if "so far: yes" in text else "No, it is not."
    return "yes" if ("Hard" in text) == ("Do the task again" in text) else "no"


def test_a_harness_with_no_choose_is_given_decision_points(tmp_path):
    file = quiz(tmp_path, "harness plain { limit calls 1 }")
    result = control(file, model=ScriptedModel(rethinking), episodes=8, epsilon=0.5)
    assert (result.test.base, result.test.best, result.script_stays) == (0.5, 1, False)
    assert (result.harness, file.read_text()) == (
        tmp_path / "quiz-controlled.harness",
        "harness plain { limit calls 1 }",
    )
    assert run(result.harness, model=ScriptedModel(rethinking)).success_rate == 1
    result.harness.write_text(f"# Mine.\n{result.harness.read_text()}")
    with pytest.raises(InputError, match="would be overwritten"):
        control(file, model=ScriptedModel([]))


def test_a_revision_shows_the_task_again_as_the_harness_words_it(tmp_path):
    file = quiz(
        tmp_path, 'harness h { limit calls 1 prompt { user "Q: {{ lower(task.text) }} Hard: {{ task.hard }}" } }'
    )
    control(file, model=(model := ScriptedModel(rethinking)), episodes=2, epsilon=1)
    revisions = [ask.messages for ask in model.asks if "Do the task again" in ask.messages[-1].text]
    assert revisions and all(each[-1].text.endswith(f"again:\n\n{each[0].text}") for each in revisions)


@pytest.mark.parametrize(
    "workflow",
    [
        "",
        "act",
        'let draft = ask "One." act submit draft + reply.text',
        'repeat 3 { repeat 2 { act if steps.used == 3 { submit "early" } } think "Hm." } submit "late"',
        'repeat 9 { act } submit "never"',
    ],
)
def test_the_script_of_the_added_points_plays_as_the_harness_did(workflow, tmp_path):
    file = quiz(tmp_path, f"harness h {{ limit calls 5 workflow {{ {workflow} }} }}")
    (wrapped := tmp_path / "wrapped.harness").write_text(with_decision_points(read_program(file), Signature()).source)
    played = []
    for path in (file, wrapped):
        with harnessdsl.Agent(path, model=(model := ScriptedModel(lambda ask: str(len(ask.messages))))) as agent:
            played.append((agent.answer("Go."), model.asks))
    assert played[0] == played[1]


def test_added_points_come_before_a_tool_ends_the_episode(tmp_path):
    file = quiz(tmp_path, 'harness h { limit calls 1 tools { protocol fenced use commit { fence "c" } answer none } }')
    suite = Suite(tasks=tmp_path / "tasks.jsonl")

    @suite.tool
    def commit(word: str, state) -> Result:
        """Ends the task."""
        state["word"] = word
        return Result("Done.", ends=True)

    @suite.grader
    def grade(state) -> bool:
        return state.get("word") == "yes"

    def hasty(ask):
        return f"```c\n{'yes' if any('Before you go on' in each.text for each in ask.messages) else 'no'}\n```"

    result = control(file, env=suite, model=ScriptedModel(hasty), episodes=6, epsilon=0.5)
    assert (result.test.base, result.test.best, result.learned.options["step.reflect"]) == (0, 1, 1)
    assert run(result.harness, env=suite, model=ScriptedModel(hasty)).success_rate == 1


def test_the_script_stays_where_validation_shows_no_gain(tmp_path):
    """On the validation tasks, `hard` means the opposite."""
    file, tasks = quiz(tmp_path), tmp_path / "tasks.jsonl"
    rows = [json.loads(line) for line in tasks.read_text().splitlines()]
    flipped = [row | {"hard": row["hard"] != (row["split"] == "validation")} for row in rows]
    tasks.write_text("".join(json.dumps(row) + "\n" for row in flipped))
    result = control(file, episodes=6)
    assert result.script_stays and "on the validation tasks" in result.warnings[1]
    assert not file.with_suffix(".controller.json").exists()
