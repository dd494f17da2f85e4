"""`--ray` on a real cluster of two nodes."""

import json
import threading
import time
from collections import Counter

import pytest

import harnessdsl
from harnessdsl import RunError, ScriptedModel
from tests.cluster.isolated import NODE, refuse_unless_isolated
from tests.fake_endpoint import FakeEndpoint
from tests.support import adder, adder_endpoint, cli_json, sums

SUITE = """
import asyncio, os, pathlib
from harnessdsl import Suite
from harnessdsl.runtime.vocabulary import Ask, Message

suite = Suite(tasks="tasks.jsonl")
HERE = pathlib.Path(__file__).parent

class Odd(Exception):
    pass

def mark(folder, task):
    (HERE / folder).mkdir(exist_ok=True)
    (HERE / folder / f"{task.id} {os.environ.get('RAY_RAYLET_PID')}").touch()

@suite.state
def state(task):
    mark("opened", task)
    yield []
    mark("closed", task)

@suite.tool
async def wait(seconds: float, state) -> str:
    await asyncio.sleep(seconds)
    state.append(seconds)
    return f"waited {len(state)} times"

@suite.tool(stand_in=lambda: "pretend")
def send() -> str:
    return "real"

@suite.grader
async def grade(task, answer, state, ask):
    if task.id == "s1":
        raise Odd("no grade")
    opinions = await asyncio.gather(*(ask(Ask((Message("user", f"What is {n} plus 1?"),), purpose="judge")) for n in (0, 3)))
    return answer == task.answer, f"{state} {[opinion.text for opinion in opinions]}"
"""
STALL = """
@suite.tool
async def stall(node: str) -> str:
    import ray

    if ray.get_runtime_context().get_node_id() == node:
        await asyncio.Event().wait()
    return "on another node"
"""
STEPS = "harness h { limit calls 2 workflow { call wait(seconds: 0) call send() call wait(seconds: 0.01) act } }"


@pytest.fixture(scope="module")
def nodes():
    refuse_unless_isolated()
    import ray
    from ray.cluster_utils import Cluster

    made = Cluster(True, head_node_args=NODE | {"num_cpus": 1}, enable_token_auth=False)
    made.second = made.add_node(num_cpus=1, node_ip_address="127.0.0.1")
    ray.init(made.address, _node_ip_address="127.0.0.1")
    yield made
    ray.shutdown()
    made.shutdown()


@pytest.fixture
def cluster(nodes):
    """A run takes the CPUs that are free, and Ray frees those of the last run a moment after it has ended."""
    import ray

    deadline = time.monotonic() + 60
    while ray.available_resources().get("CPU") != 2:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return nodes


def project(folder, harness=STEPS, count=12):
    base = sums(folder, count, harness)
    (folder / "suite.py").write_text(SUITE)
    (folder / "harnessdsl.toml").write_text('env = "suite.py"\n')
    return base


def record(out):
    """All but the timings."""
    kept = ("harness", "task", "sample", "ending", "answer", "grade", "error")
    return sorted(json.dumps([episode[key] for key in kept]) for episode in harnessdsl.export(out))


def marks(folder):
    return {path.name for path in folder.iterdir()}


def test_run_gives_what_one_process_gives_and_uses_both_nodes(cluster, tmp_path):
    base = project(tmp_path)
    with FakeEndpoint(adder_endpoint) as endpoint:
        command = ["run", base, "--model", "openai:m", "--base-url", endpoint.url]
        spread = cli_json(*command, "--ray", cluster.address, "--out", "spread", cwd=tmp_path)
        opened = marks(tmp_path / "opened")
        assert len({name.split()[1] for name in opened}) == 2 and opened == marks(tmp_path / "closed")
        alone = cli_json(*command, "--out", "alone", cwd=tmp_path)
    assert (spread["scored"], spread["unscored"]) == (11, 1) and spread["cost"] == alone["cost"]
    assert record(tmp_path / "spread") == record(tmp_path / "alone")
    assert "[0.0, 0.01] ['1', '4']" in "".join(record(tmp_path / "spread"))


def test_evolve_finds_the_same_harness_with_stand_ins(cluster, tmp_path):
    base, model = project(tmp_path, count=30), ScriptedModel(adder)
    options = {"model": model, "proposer": "none", "rounds": 1, "children": 2}
    spread = harnessdsl.evolve(base, ray=cluster.address, out=tmp_path / "spread", **options)
    texts = {message.text for ask in model.asks for message in ask.messages}
    assert "pretend" in texts and "real" not in texts
    alone = harnessdsl.evolve(base, out=tmp_path / "alone", **options)
    assert spread.best.read_text() == alone.best.read_text() and record(spread.out) == record(alone.out)


def test_train_gives_the_same_weights(cluster, tmp_path):
    import torch

    from tests.training import support

    base, options = support.project(tmp_path), support.QUICK | {"recipe": "transfer"}
    spread = harnessdsl.train(base, ray=cluster.address, out=tmp_path / "spread", **options)
    alone = harnessdsl.train(base, out=tmp_path / "alone", **options)
    assert spread.transferred and record(spread.out) == record(alone.out)
    torch.testing.assert_close(support.weights(spread.out), support.weights(alone.out), atol=1e-3, rtol=0)


def test_a_budget_holds_over_the_graders_calls_and_the_run_resumes(cluster, tmp_path):
    base, model = project(tmp_path, STEPS.replace("call send()", "")), ScriptedModel(adder)
    options = {"model": model, "ray": cluster.address, "out": tmp_path / "out"}
    assert harnessdsl.run(base, max_calls=17, **options).stopped and len(model.asks) == 17
    assert marks(tmp_path / "opened") == marks(tmp_path / "closed")
    assert harnessdsl.run(base, **options).scored == 11 and len(model.asks) == 12 + 2 * 11


def test_a_time_limit_cancels_the_tool_and_the_world_is_still_graded(cluster, tmp_path):
    base = project(tmp_path, "harness h { limit seconds 1 workflow { call wait(seconds: 50) } }", 1)
    result = harnessdsl.run(base, model=ScriptedModel(adder), ray=cluster.address, out=tmp_path / "out")
    assert (result.scored, result.endings) == (1, {"time_limit": 1}) and marks(tmp_path / "closed")


def test_a_node_that_cannot_load_the_suite_stops_the_run_before_any_call(cluster, tmp_path):
    base, model = project(tmp_path), ScriptedModel(adder)
    (tmp_path / "suite.py").write_text(f"{SUITE}\nif 'RAY_RAYLET_PID' in os.environ: import not_installed_here")
    with pytest.raises(RunError, match=r"Ray worker cannot run the environment.*not_installed_here"):
        harnessdsl.run(base, model=model, ray=cluster.address, out=tmp_path / "out")
    assert not model.asks


def test_a_killed_node_loses_no_episode_and_no_call_is_paid_twice(cluster, tmp_path):
    stall = f'call stall(node: "{cluster.second.node_id}")'  # Its episodes cannot end before it dies.
    base = project(tmp_path, f"harness h {{ limit calls 2 workflow {{ act {stall} }} }}")
    (tmp_path / "suite.py").write_text(SUITE + STALL)
    killer = threading.Thread(target=cluster.remove_node, args=(cluster.second,), kwargs={"allow_graceful": False})

    def reply(ask):
        if len(model.asks) == 12:
            killer.start()
        return adder(ask)

    model = ScriptedModel(reply)
    result = harnessdsl.run(base, model=model, ray=cluster.address, out=tmp_path / "out")
    killer.join()
    assert 2 in Counter(name.split()[0] for name in marks(tmp_path / "opened")).values()
    assert (result.scored, result.success_rate, len(model.asks)) == (11, 4 / 11, 12 + 2 * 11)
