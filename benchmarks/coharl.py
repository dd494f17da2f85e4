"""Compares CoHARL with its four controls at equal episodes, by test success under the harness that each ends with.

On generated tasks the policy is its own proposer. On a public set, which `harnessdsl data` fetches, the operators
work alone. A finished run is not made again.
"""

from pathlib import Path
from typing import Any

from learning.arms import EXAMPLES, PUBLIC, SMALL_POLICY, UNTRAINED, Arm, public_set
from learning.command import main

CONTROLS = ("policy-only", "harness-only", "search-then-train", "alternating")


def arms(setting: str, base: Path, options: dict[str, Any]) -> list[Arm]:
    options = options | {"recipe": "coharl", "revise_every": 2, "validate_every": 0}
    variants = {UNTRAINED: {}, "coharl": {}} | {name: {"control": name} for name in CONTROLS}
    return [Arm(setting, name, base, options | own, range(3)) for name, own in variants.items()]


def public(setting: str) -> list[Arm]:
    """Each harness gets four episodes of a task: with two, hardly a group has signal."""
    base, tasks = public_set(setting)
    size = {"updates": 8, "batch": 4, "group_size": 12, "population": 3}
    return arms(setting, base, tasks | SMALL_POLICY | size | {"learning_rate": 0.001, "proposer": "none"})


if __name__ == "__main__":
    generated = arms("one-turn", EXAMPLES / "training/base.harness", {"updates": 8, "population": 2})
    every = [*generated, *(arm for name in PUBLIC for arm in public(name))]
    main("coharl", __doc__, every, [("coharl", name) for name in CONTROLS])
