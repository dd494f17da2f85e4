"""Compares GRPO, resampling, Harness-S's rescue and transfer, by test success under the base.

A generated setting is an example's folder, with the pool that `evolve` made there. For a public set, which
`harnessdsl data` fetches, the pool is evolved first and the arms get equal episodes. Supervised fine-tuning stands
beside them, and the router is measured on a grid of siblings by tasks. A finished run is not made again.
"""

from pathlib import Path

from learning.arms import EXAMPLES, PUBLIC, SMALL_POLICY, UNTRAINED, Arm, public_set
from learning.command import main
from learning.pools import measure_router
from learning.runner import run

RECIPES = ("grpo", "resample", "rescue", "transfer")
ROUTERS = ("random", "frozen")
GRID = "router-grid"
EPISODES = 512
CONTRASTS = [
    *((name, rival) for name in ("transfer", "rescue") for rival in ("grpo", "resample", "supervised")),
    ("transfer", "rescue"),
    *(("transfer", f"{router}-router") for router in ROUTERS),
]


def generated(setting: str, folder: str, updates: int, seeds: int, routers: tuple[str, ...] = ()) -> list[Arm]:
    size = {"updates": updates, "reanchor_every": 6, "validate_every": 0}
    base, options = EXAMPLES / folder / "base.harness", size | {"pool": EXAMPLES / folder / "pool"}
    transfer = options | {"recipe": "transfer"}
    return [
        Arm(setting, UNTRAINED, base, size, [0]),
        *(Arm(setting, name, base, options | {"recipe": name}, range(seeds)) for name in RECIPES),
        *(Arm(setting, f"{name}-router", base, transfer | {"router": name}, [0]) for name in routers),
    ]


def public(setting: str) -> list[Arm]:
    """An update of `supervised` takes as many references as one of `grpo` takes episodes."""
    base, tasks = public_set(setting)
    options = tasks | SMALL_POLICY | {"updates": 1000, "batch": 4, "group_size": 4, "learning_rate": 0.001}
    pool = {"pool_size": 8, "top_k": 4, "router": "frozen"}
    recipes = {name: {"recipe": name} | (pool if name in ("rescue", "transfer") else {}) for name in RECIPES}
    recipes |= {"supervised": {"recipe": "learning.supervised:recipe", "batch": 16}, UNTRAINED: {}}
    return [
        *(Arm(setting, name, base, options | own, range(3), EPISODES) for name, own in recipes.items()),
        Arm(setting, GRID, base, options | pool | {"samples": 1, "dtype": "int8"}, [0]),
    ]


def job(arm: Arm, seed: int, out: Path, develop: bool) -> None:
    if arm.name != GRID:
        run(arm, seed, out, develop)
    elif not develop:  # The grid is of test tasks.
        measure_router(arm, seed, out)


if __name__ == "__main__":
    arms = [*generated("one-turn", "training", 30, 5, ROUTERS), *generated("turns", "lookup", 12, 3)]
    main("rescue", __doc__, [*arms, *(arm for name in PUBLIC for arm in public(name))], CONTRASTS, job)
