"""The value where the posterior says nothing of U, so that only the rewards' shape can."""

from dataclasses import replace
from functools import partial

import numpy as np

import cope
from benchmarks.harness import Measure, geometric_mean, parallel, rmse
from tests.problems import NOISES, modelwin_twin, with_noise

PROBLEMS = range(100, 120)


def _errors(result, truth):
    """Of the value, and of the interval's centre."""
    return result.value - truth, result.value - result.diagnostics["correction"] - truth


def _twin(seed):
    problem = modelwin_twin()
    return cope.evaluate(problem.log(10_000, seed=seed), problem.target).value - problem.value()


def twin():
    """C-ModelWin's cells with Gaussian rewards that ignore U; 10⁶ rows, 200 seeds."""
    yield Measure("RMSE", rmse(parallel(_twin, range(1_000, 1_200))))


def _random(noise, size, number):
    problem = cope.environment("random", problem=number, reveal=0)
    quiet = replace(problem, world=replace(problem.world, noise=0))
    logs = (with_noise(quiet.log(size, seed=seed), noise, seed) for seed in range(10))
    return rmse([_errors(cope.evaluate(log, problem.target), problem.value()) for log in logs], 0)


def unidentified():
    """20 random problems whose transitions say nothing of U, 10 seeds each; geometric means."""
    for noise in NOISES:
        for size in (100, 10_000):
            value, centre = parallel(partial(_random, noise, size), PROBLEMS).T
            name, most = f"{noise} noise, {100 * size:,} rows", 1.0
            yield Measure(f"{name}: RMSE", geometric_mean(value))
            yield Measure(
                f"{name}: over the centre's", geometric_mean(value / centre), at_most=most
            )
            yield Measure(f"{name}: the same, on the worst problem", np.max(value / centre))
