import runpy
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.learning.arms import UNTRAINED, Arm
from benchmarks.learning.command import summary
from benchmarks.learning.intervals import crossed, lead
from benchmarks.learning.pools import measure_router, with_pools
from benchmarks.learning.runner import run
from harnessdsl import train
from harnessdsl.errors import InputError
from harnessdsl.session.options.methods import TrainOptions
from harnessdsl.training.setup import prepare_training
from tests.routing.pools import freeze, model
from tests.support import ROOT, adder, sums
from tests.training.support import QUICK, history, project


def test_an_arm_is_what_train_does_and_is_made_once(tmp_path):
    base, out = project(tmp_path), tmp_path / "out"
    arms = [Arm("tiny", name, base, QUICK | {"recipe": "rescue"}, [3]) for name in (UNTRAINED, "rescue")]
    before, after = (run(arm, 3, out) for arm in arms)
    whole = train(base, **QUICK, recipe="rescue", seed=3, out=tmp_path / "whole")
    assert [np.mean(list(result.solved.values())) for result in (before, after)] == [whole.before, whole.after]
    assert (after.training_episodes, after.rescued) == (whole.training_episodes, whole.rescued)
    assert before.training_episodes == before.training_tokens == 0 < after.training_tokens
    assert f"- rescue over untrained: {100 * (whole.after - whole.before):+.1f} (" in summary(
        arms, [("rescue", UNTRAINED)], out
    )
    assert lead([after], [before.model_copy(update={"seed": 4})]) is None

    assert run(arms[1], 3, out) == after
    with pytest.raises(InputError, match="other settings"):
        run(replace(arms[1], options=arms[1].options | {"updates": 4}), 3, out)


def test_developing_never_plays_a_test_task(tmp_path):
    arm = Arm(
        "tiny", "coharl", project(tmp_path), QUICK | {"recipe": "coharl", "group_size": 4, "revise_every": 2}, [0]
    )
    assert sorted(run(arm, 0, tmp_path / "out", develop=True).solved) == ["validation0", "validation1"]


def test_an_arm_that_plays_groups_again_gets_fewer_updates_for_its_episodes(tmp_path):
    base, out, options = project(tmp_path), tmp_path / "out", QUICK | {"updates": 99, "learning_rate": 1e-5}
    arms = [Arm("tiny", name, base, options | {"recipe": name}, [0], episodes=60) for name in ("grpo", "resample")]
    plain, again = (run(arm, 0, out) for arm in arms)
    assert list(plain.curve) == [0, 24, 48, 60] and 60 <= max(again.curve) == again.training_episodes < 60 + 24
    assert len(history(out / "tiny/resample-0")[0]) < 5
    summary(arms, [], out)
    assert "resample" in (out / "tiny/success.svg").read_text()


def test_a_control_that_learns_nothing_still_gets_all_its_episodes(tmp_path):
    base, suite = project(tmp_path), tmp_path / "suite.py"
    suite.write_text(suite.read_text().replace("return float(", "return 0 * float("))
    arm = Arm("tiny", "grpo", base, QUICK | {"updates": 99, "batch": 1, "validate_every": 0}, [0], episodes=36)
    assert run(arm, 0, tmp_path / "out").training_episodes == 36


@pytest.mark.parametrize("tools", ["", 'prefill "A:" answer prefix "A:" stop ";"'])
def test_supervised_fine_tuning_learns_the_references(tools, tmp_path):
    base, tasks = project(tmp_path), tmp_path / "tasks.jsonl"
    tasks.write_text(tasks.read_text().replace('"split"', '"answer": "ok", "split"'))
    base.write_text(f"harness h {{ limit calls 1 tools {{ reply_tokens 6 {tools} }} }}")
    options = QUICK | {"env": "qa", "tasks": tasks, "recipe": "benchmarks.learning.supervised:recipe"}
    options |= {"updates": 99, "lora_rank": 8, "learning_rate": 0.02, "validate_every": 99, "limit": 4}
    result = run(Arm("tiny", "supervised", base, options, [0], episodes=120), 0, tmp_path / "out")
    assert result.curve == {0: 0, 120: 1} and set(result.solved.values()) == {1}


def test_the_arms_of_a_setting_share_one_search(tmp_path):
    policy, out = model(adder), tmp_path / "out"
    options = {"model": policy, "proposer": "none", "rounds": 1, "updates": 3, "temperature": 0.8}
    owns = {"grpo": {}, "rescue": {"pool_size": 2}, "transfer": {"pool_size": 2}}
    arms = [Arm("sums", name, sums(tmp_path), options | own, [0]) for name, own in owns.items()]
    assert [arm.options.get("pool") for arm in with_pools(arms, out)] == [None, *[out / "sums/search"] * 2]
    asked, (_, rescue, _) = len(policy.asks), with_pools(arms, out)
    assert len(policy.asks) == asked
    measure_router(rescue, 0, out)
    assert "Failed groups" in summary(arms, [], out)


def test_the_routers_grid_is_sampled_once_and_leaves_the_pool_alone(tmp_path):
    pool, policy, out = freeze(tmp_path), model(), tmp_path / "out"
    files = {path: path.read_bytes() for path in (pool / "pool").iterdir()}
    arm = Arm("topics", "grid", pool, {"model": policy, "pool": pool, "temperature": 0.8, "samples": 2}, [0])
    for _ in range(2):
        measure_router(arm, 0, out)
        assert len(policy.asks) == 3 * 2 * (25 + 30)
    assert "| 1 | 24 | 75.0 | 37.5 | 50.0 | 75.0 | +37.5 (+" in summary([arm], [], out)
    assert files == {path: path.read_bytes() for path in (pool / "pool").iterdir()}


@pytest.mark.parametrize(("script", "count"), [("rescue", 6), ("coharl", 6), ("scaling", 4)])
def test_every_arm_on_a_public_set_is_one_that_train_accepts(script, count, tmp_path, monkeypatch):
    project(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    monkeypatch.setenv("HARNESSDSL_DATA", str(tmp_path))
    (tmp_path / "banking77").mkdir()
    tasks = (tmp_path / "tasks.jsonl").read_text().replace('"split"', '"answer": "age_limit", "split"')
    (tmp_path / "banking77/tasks.jsonl").write_text(tasks)
    arms = runpy.run_path(str(ROOT / f"benchmarks/{script}.py"))["public"]("banking77")
    arms = [arm for arm in arms if arm.name != "router-grid"]
    tiny = {"model": f"local:{tmp_path / 'model'}", "pool": tmp_path / "pool"}
    sizes = [prepare_training(arm.base, arm.options_for(TrainOptions) | tiny).splits.sizes for arm in arms]
    assert sizes == [[8, 2, 12]] * count


def test_seeds_that_differ_give_the_interval_of_students_t():
    table = np.repeat([[0.1], [0.2], [0.6]], 50, axis=1)
    margin = 4.3027 * 0.07**0.5 / 3**0.5
    assert crossed(table, (-1, 1)) == pytest.approx((0.3, 0.3 - margin, 0.3 + margin), abs=1e-4)


@pytest.mark.parametrize(("by_seed", "by_task"), [(0.1, 0.0), (0.0, 0.2), (0.05, 0.2)])
def test_the_interval_covers_whichever_is_the_noisier(by_seed, by_task):
    rng = np.random.default_rng(0)
    tables = (
        rng.normal(0, by_seed, (5, 1)) + rng.normal(0, by_task, (1, 128)) + rng.normal(0, 0.3, (5, 128))
        for _ in range(400)
    )
    assert 0.93 < np.mean([low <= 0 <= high for _, low, high in (crossed(t, (-1, 1)) for t in tables)]) < 0.999
