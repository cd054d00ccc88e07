"""Small seeded versions of the coverage studies in benchmarks/."""

import numpy as np
import pytest
from scipy import stats

import cope
from cope.inference.interval import half_width


@pytest.mark.parametrize("level", [0.5, 0.8, 0.95, 0.999])
@pytest.mark.parametrize("bias", [0, 0.1, 1, 7, 500])
def test_half_width_is_the_folded_normal_quantile(bias, level):
    assert half_width(2.0, bias, level) == pytest.approx(
        stats.foldnorm.ppf(level, bias / 2, scale=2)
    )


def test_half_width_without_sampling_error_is_the_bias():
    assert half_width(0.0, 0.3, 0.95) == 0.3


@pytest.mark.parametrize(
    ("settings", "size", "horizon", "options", "identified"),
    [
        ({}, 50, 100, {}, True),
        ({"reveal": 0}, 50, 100, {}, False),
        ({"stickiness": 0.9, "states": 5}, 1, 5_000, {}, True),
        ({"start": "fixed"}, 1_000, 5, {}, True),
        ({"reward": "next_state"}, 50, 100, {}, True),
        ({"reward": "additive"}, 50, 100, {}, True),
        ({"reward": "interacting"}, 50, 100, {}, False),
        ({}, 200, 25, {"gamma": 0.9}, True),
        ({"termination": 0.2}, 1_000, 100, {}, True),
        ({"termination": 0.1}, 1_000, 6, {}, True),
        ({"termination": 0.2}, 1_000, 100, {"criterion": "average"}, True),
    ],
)
def test_the_interval_covers_and_is_not_too_wide(settings, size, horizon, options, identified):
    scores, covered = [], []
    for seed in range(80):
        problem = cope.environment("random", problem=seed % 8, **settings)
        result = cope.evaluate(problem.log(size, horizon, seed), problem.target, **options)
        truth = problem.value(**options)
        covered.append(result.lower <= truth <= result.upper)
        scores.append((result.value - truth) / ((result.upper - result.lower) / 2))
    assert np.mean(covered) >= 0.89
    assert not identified or np.sqrt(np.mean(np.square(scores))) > 1 / 4
