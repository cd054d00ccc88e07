"""The value where the posterior says nothing of U."""

from dataclasses import replace

import numpy as np
import pytest

import cope
from tests.problems import modelwin_twin, with_noise


@pytest.mark.parametrize("size", [300, 10_000])
def test_modelwin_and_its_twin_are_told_apart(size):
    """Their logs differ only in the rewards' shape, and their values by 0.058."""
    problem, twin = cope.environment("modelwin"), modelwin_twin()
    assert (problem.value(), twin.value()) == pytest.approx((3.5108, 3.4524), abs=1e-4)
    own, other = (cope.evaluate(each.log(size), each.target) for each in (problem, twin))
    assert own.diagnostics["correction"] == pytest.approx(0.0584, abs=0.005)
    assert abs(other.diagnostics["correction"]) < 0.002
    assert own.upper - own.lower == pytest.approx(other.upper - other.lower, rel=0.03)


@pytest.mark.parametrize(("confounders", "gamma"), [(2, None), (2, 0.7), (3, None)])
def test_gaussian_noise_gives_most_of_the_bias_back(confounders, gamma):
    errors = []
    for number in range(4):
        problem = cope.environment(
            "random", problem=number, states=4, confounders=confounders, reveal=0
        )
        result = cope.evaluate(problem.log(2_000, 50), problem.target, gamma=gamma)
        error = result.value - problem.value(gamma=gamma)
        errors.append([error, error - result.diagnostics["correction"]])
    value, centre = np.linalg.norm(errors, axis=0)
    assert value < centre / 2


@pytest.mark.parametrize("confounding", [0, 1])
@pytest.mark.parametrize("noise", ["skewed", "mildly skewed", "binary"])
def test_other_noise_is_not_taken_for_the_confounder(noise, confounding):
    problem = cope.environment("random", states=4, reveal=0, noise=0)
    reward = problem.world.reward if confounding else problem.world.reward[:, :, :1]
    problem = replace(problem, world=replace(problem.world, reward=reward))
    result = cope.evaluate(with_noise(problem.log(3_000), noise, 0), problem.target)
    assert (result.diagnostics["mixture"], result.diagnostics["correction"]) == (0, 0)


def test_unequal_spreads_are_not_either():
    problem = cope.environment("random", states=4, reveal=0)
    log = problem.log(1_000).to_pandas()
    noise = np.random.default_rng(0).normal(size=len(log)) * (1 + log.state + log.action)
    assert cope.evaluate(log.assign(reward=noise), problem.target).diagnostics["mixture"] == 0


def test_the_corrected_value_is_still_a_weighted_mean():
    problem = cope.environment("modelwin")
    log = problem.log(100).to_pandas().sample(frac=1, random_state=0)
    result = cope.evaluate(log, problem.target)
    assert result.diagnostics["mixture"] == 1
    assert np.mean(result.weights * log.reward) == pytest.approx(result.value)
    assert result.diagnostics["correction"] <= result.bias_bound
