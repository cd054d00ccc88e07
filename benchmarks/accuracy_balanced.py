"""The default estimator's error and coverage. Problems below number 100 were for development."""

from dataclasses import replace
from functools import partial

import numpy as np

import cope
from benchmarks.harness import Measure, geometric_mean, parallel, rmse, scored
from tests.problems import average, fit, population, transitions_of

PROBLEMS = range(100, 120)
PENALTIES = (1, 1e-3, 0.01, 0.1, 10, 100)


def _errors(problem, size, seeds):
    """The RMSE of balanced, and of paper at each of PENALTIES."""
    errors, estimand = [], average(problem)
    for seed in seeds:
        transitions = problem.oracle.impute(transitions_of(problem.log(size, seed=seed)))
        fits = [fit("balanced", transitions, estimand)]
        fits += [fit("paper", transitions, estimand, C) for C in PENALTIES]
        errors.append([found.estimate.value - problem.value() for found in fits])
    return rmse(errors, axis=0)


def modelwin():
    """C-ModelWin, 10⁶ rows, 200 seeds."""
    halves = [range(1_000, 1_100), range(1_100, 1_200)]
    errors = rmse(parallel(partial(_errors, cope.environment("modelwin"), 10_000), halves), axis=0)
    yield Measure("RMSE", errors[0])
    yield Measure("RMSE over paper's", errors[0] / errors[1], at_most=0.5)


def _greedy(problem):
    """The same world, with a target that takes the best immediate action 80% of the time."""
    reward = problem.world.reward[..., 0]
    best = reward == reward.max(axis=1, keepdims=True)
    return replace(problem, target=0.8 * best + 0.2 / best.shape[1])


def _additive(problem):
    """The same world, with the reward's main effects of s, a and u, and no interactions."""
    reward = problem.world.reward
    effects = [reward.mean(axis=axes, keepdims=True) for axes in ((1, 2), (0, 2), (0, 1))]
    return replace(problem, world=replace(problem.world, reward=sum(effects) - 2 * reward.mean()))


def random_problems():
    """20 random problems at 10³ and 10⁴ rows, 50 seeds each; geometric means."""
    problems = [cope.environment("random", problem=number) for number in PROBLEMS]
    for name, chosen in (
        ("as generated", problems),
        ("with a greedy target", [_greedy(problem) for problem in problems]),
        ("with additive rewards", [_additive(problem) for problem in problems]),
    ):
        errors = np.vstack(
            [parallel(partial(_errors, size=size, seeds=range(50)), chosen) for size in (10, 100)]
        )
        at_one, at_best = errors[:, 0] / errors[:, 1], errors[:, 0] / errors[:, 1:].min(axis=1)
        yield Measure(f"{name}: RMSE over paper's at C = 1", geometric_mean(at_one), at_most=0.5)
        yield Measure(f"{name}: over paper's at its best C", geometric_mean(at_best), at_most=0.8)


FAMILIES = {
    "identified": ({}, 100, 100, True),
    "transitions say nothing of U": ({"reveal": 0}, 100, 100, False),
    "C-ModelWin": (None, 100, 100, False),
    "one trajectory of a sticky chain": ({"stickiness": 0.9}, 1, 20_000, True),
    "five steps from a fixed start": ({"start": "fixed"}, 2_000, 5, True),
    "reward of the next state": ({"reward": "next_state"}, 100, 100, True),
    "confounded plus next state": ({"reward": "additive"}, 100, 100, True),
    "U and the next state interact": ({"reward": "interacting"}, 100, 100, False),
}


def _intervals(family, number):
    """One problem's coverage, and its median half-width over the yardstick for its kind."""
    settings, size, horizon, identified = FAMILIES[family]
    problem = cope.environment("modelwin")
    if settings is not None:
        problem = cope.environment("random", problem=number, **settings)
    logs = (problem.log(size, horizon, 100 * number + seed) for seed in range(50))
    scores = [scored(cope.evaluate(log, problem.target), problem.value()) for log in logs]
    error, covered, half_width = np.array(scores).T
    yardstick = rmse(error)
    if not identified:
        limit = fit("balanced", population(problem), average(problem)).estimate.interval
        yardstick = limit.bias_bound + 2 * error.std()
    return covered.mean(), np.median(half_width) / yardstick


def coverage():
    """The 95% interval, in 1,000 runs for each family."""
    for family, (*_, identified) in FAMILIES.items():
        covered, width = parallel(partial(_intervals, family), PROBLEMS).T
        yield Measure(f"{family}: coverage", covered.mean(), at_least=0.92)
        unit, most = ("RMSE", 4) if identified else ("(population B + 2 sd)", 1.25)
        yield Measure(f"{family}: half-width over {unit}", np.median(width), at_most=most)
