"""What runs give back. Their fields are the keys of `--json`."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Cost:
    """The use of the whole run folder, earlier invocations included."""

    calls: int
    failed_calls: int
    lost_calls: int
    """Sent and never answered, because of a kill or a time limit. Their tokens are not known."""
    estimated_calls: int
    """Answered without a count of tokens."""
    input_tokens: int
    output_tokens: int
    money: float | None


@dataclass(frozen=True)
class RunResult:
    episodes: int
    scored: int
    unscored: int
    success_rate: float | None
    success_interval: tuple[float, float]
    mean_reward: float | None
    endings: dict[str, int]
    model_calls: int
    """Sent by this invocation, retries included."""
    reused_calls: int
    cost: Cost
    out: Path
    warnings: list[str]
    stopped: str | None
    """Why a budget ended the run, or the search, early."""


@dataclass(frozen=True)
class Comparison:
    """The base and the best harness on the test tasks that both have scored."""

    n: int
    base: float
    best: float
    gain_interval: tuple[float, float]
    base_tokens: float
    """The mean of an episode."""
    best_tokens: float


@dataclass(frozen=True)
class EvolveResult(RunResult):
    """The counts are of the whole search; the success rate and the reward are the best harness's, on test tasks."""

    best: Path
    pool: list[Path]
    diff: str
    test: Comparison
    operators: dict[str, dict[str, int]]
    """For each: its children that were refused, tried, validated, and the best so far."""
