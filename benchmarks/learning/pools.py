"""The pool that `evolve` makes for a public set, and its router measured on a grid of siblings by tasks."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import harnessdsl
from harnessdsl.files import write_file
from harnessdsl.routing.pool import Pool
from harnessdsl.session.options.methods import RouteOptions
from harnessdsl.session.options.search import EvolveOptions

from .arms import Arm
from .runner import Log
from .table import grid_table

_GRID_TASKS = 96
_SEARCH = {"proposer": "none", "rounds": 2, "limit": 32, "dtype": "int8"}
"""What a CPU can afford."""


def with_pools(arms: Sequence[Arm], out: Path) -> list[Arm]:
    """The arms with a `pool_size` and no pool share their setting's search. A finished one is free."""
    wanting = [arm for arm in arms if "pool_size" in arm.options and "pool" not in arm.options]
    for setting, arm in {arm.setting: arm for arm in wanting}.items():
        options = _SEARCH | arm.options_for(EvolveOptions) | {"temperature": 0, "samples": 1}
        harnessdsl.evolve(arm.base, out=out / setting / "search", _progress=Log(f"{setting} search"), **options)
    return [
        replace(arm, options={**arm.options, "pool": out / arm.setting / "search"}) if arm in wanting else arm
        for arm in arms
    ]


def measure_router(arm: Arm, seed: int, out: Path) -> None:
    """On a copy of the pool: `route` leaves its evidence there, which would change how later arms start."""
    folder = out / arm.setting
    copy = folder / f"{arm.name}-pool"
    if not copy.exists():
        draft = copy.with_suffix(".draft")
        shutil.copytree(Pool.read(Path(arm.options["pool"])).folder, draft, dirs_exist_ok=True).rename(copy)
    options = {"split": "test", "limit": _GRID_TASKS} | arm.options_for(RouteOptions)
    options |= {"seed": seed, "out": folder / f"{arm.name}-{seed}"}
    result = harnessdsl.route(copy, _progress=Log(f"{arm.setting} {arm.name} {seed}"), **options)
    write_file(folder / f"{arm.name}-{seed}.md", grid_table(result.rescues, seed))
