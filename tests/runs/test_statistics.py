from random import Random

import pytest
from scipy.stats import beta

from harnessdsl.runs.statistics import estimate


@pytest.mark.parametrize(("passed", "failed"), [(120, 80), (0, 4)])
def test_lone_tasks_get_jeffreys_interval(passed, failed):
    found = estimate([[1]] * passed + [[0]] * failed, (0, 1))
    assert found[1:] == pytest.approx(beta.ppf([0.025, 0.975], passed + 0.5, failed + 0.5), abs=0.015)


@pytest.mark.parametrize(("count", "significant"), [(1, False), (3, False), (5, False), (8, True)])
def test_a_few_wins_prove_nothing(count, significant):
    assert (estimate([[1]] * count, (-1, 1)).low > 0) is significant


@pytest.mark.parametrize(("groups", "size", "spread"), [(20, 1, 0), (128, 1, 0), (5, 20, 0.25), (12, 8, 0.25)])
def test_equal_harnesses_seldom_seem_to_differ(groups, size, spread):
    rng, wrong, trials = Random(0), 0, 300
    for _ in range(trials):
        leans = [rng.uniform(-spread, spread) for _ in range(groups)]
        gains = [[(rng.random() < 0.5 + lean) - (rng.random() < 0.5 - lean) for _ in range(size)] for lean in leans]
        _, low, high = estimate(gains, (-1, 1))
        wrong += not low <= 0 <= high
    assert wrong / trials <= 0.075


def test_groups_that_move_together_widen_the_interval():
    values = [[1] * 10] * 4 + [[0] * 10] * 4
    grouped, lone = estimate(values, (0, 1)), estimate([[value] for group in values for value in group], (0, 1))
    assert grouped.high - grouped.low > 3 * (lone.high - lone.low)
