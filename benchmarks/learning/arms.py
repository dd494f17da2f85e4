"""One way to train, and its stored result on one seed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harnessdsl.environments.benchmarks.folders import data_file, data_folder
from harnessdsl.environments.datasets.small_sets import TASK_FILE
from harnessdsl.files import write_json
from harnessdsl.routing.documents import VersionedFile, read_document
from harnessdsl.session.options.base import Options

VERSION = 1
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
UNTRAINED = "untrained"
"""The arm that makes no update."""
PUBLIC = ("geoquery", "banking77", "svamp")
"""The settings whose tasks `harnessdsl data` fetches."""
SMALL_POLICY = {"model": "local:HuggingFaceTB/SmolLM2-135M-Instruct", "temperature": 0.8}


def public_set(name: str) -> tuple[Path, dict[str, Any]]:
    """Its base, and the option that names its tasks."""
    base = "one-turn.harness" if name == "geoquery" else "base.harness"
    return EXAMPLES / name / base, {"tasks": data_folder(name) / TASK_FILE}


def require_tasks(name: str) -> None:
    """If a public set has not been fetched, the error gives the command."""
    data_file(name, data_folder(name), TASK_FILE)


@dataclass(frozen=True)
class Arm:
    setting: str
    name: str
    base: Path
    options: Mapping[str, Any]
    """Those of `train`, and of `evolve` and `route` where it needs them."""
    seeds: Sequence[int]
    episodes: int | None = None
    """It stops at the update that brings its training episodes to so many, however many groups it plays again."""
    validation: int = 32
    """The tasks for the curve, the router and a population's winner."""
    test: int = 128

    def options_for(self, command: type[Options]) -> dict[str, Any]:
        return {name: value for name, value in self.options.items() if name in command.names()}

    def path(self, out: Path, seed: int) -> Path:
        return out / self.setting / f"{self.name}-{seed}.json"


class Result(VersionedFile):
    version: int = VERSION
    seed: int
    inputs: str
    """A digest of the settings, the harnesses and the tasks."""
    solved: dict[str, float]
    """For each scored task, greedily: under the base, or under the winner of a population."""
    episode_tokens: float
    curve: Mapping[int, float] = {}
    """Validation success under the base, by the training episodes so far."""
    training_episodes: int
    anchoring_episodes: int
    training_tokens: int
    """In and out, of every call before the scoring."""
    all_failed: int
    rescued: int
    cpu_seconds: float
    """Of training and scoring. It leaves out what came before a resumption."""

    @classmethod
    def read(cls, path: Path) -> "Result":
        return read_document(path, cls, VERSION, "remove it")

    def write(self, path: Path) -> None:
        write_json(path, self, indent=None)
