"""The tasks that the methods are compared on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harnessdsl.environments.benchmarks.folders import data_file, data_folder
from harnessdsl.environments.datasets.small_sets import TASK_FILE

_EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
PUBLIC = ("banking77", "geoquery", "snips", "svamp")
GENERATED = ("sql", "arithmetic")
DBBENCH = "dbbench"


@dataclass(frozen=True)
class Suite:
    name: str
    base: Path
    options: Mapping[str, Any] = field(default_factory=dict)
    has_labels: bool = False
    """Its answers are classes, on which neighbours can vote."""


def suite_named(name: str) -> Suite:
    """A public set is looked for where `harnessdsl data` puts it."""
    if name == DBBENCH:
        return Suite(name, _EXAMPLES / name / "small.harness")
    options = {"tasks": data_file(name, data_folder(name), TASK_FILE)} if name in PUBLIC else {}
    return Suite(name, _EXAMPLES / name / "base.harness", options, has_labels=name == "banking77")
