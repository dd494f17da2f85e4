"""95% intervals for a mean over tasks, which may come in groups."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

_DRAWS = 10_000
_MOST_WEIGHTS = 20_000_000


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float


def estimate(groups: Sequence[Sequence[float]], bounds: tuple[float, float]) -> Estimate:
    """The mean of values that lie within `bounds`, with an interval from a Bayesian bootstrap of whole groups.

    Half a task at each bound keeps the interval open when all values agree; for lone tasks that pass or fail, that is
    Jeffreys' interval. Otherwise a bootstrap is too narrow on few groups, so it is widened as Student's t would be.
    """
    import numpy as np
    from scipy.special import ndtri, stdtrit

    count = len(groups)
    mean = sum(map(sum, groups)) / sum(map(len, groups)) if groups else 0.0
    if count < 2:
        return Estimate(mean, *map(float, bounds))
    alike = Counter((sum(group), len(group)) for group in groups)  # A sum of gamma weights is one gamma weight.
    totals, sizes = np.array([*sorted(alike), *((bound, 1) for bound in bounds)], dtype=float).T
    shapes = [*(alike[key] for key in sorted(alike)), 0.5, 0.5]
    weights = np.random.default_rng(0).gamma(shapes, size=(min(_DRAWS, _MOST_WEIGHTS // len(shapes)), len(shapes)))
    ends = np.quantile((weights @ totals) / (weights @ sizes), [0.025, 0.975])
    widening = np.sqrt((count + 1) / (count - 1)) * stdtrit(count - 1, 0.975) / ndtri(0.975)
    if bounds == (0, 1) and all(len(group) == 1 for group in groups):
        widening = 1
    low, high = np.clip(mean + (ends - mean) * widening, *bounds)
    return Estimate(mean, min(float(low), mean), max(float(high), mean))
