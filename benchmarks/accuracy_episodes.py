"""Episodic problems that others wrote, and paired differences."""

from dataclasses import replace
from functools import partial

import numpy as np

import cope
from benchmarks.harness import Measure, parallel, rmse, scored

HALVES = (range(1_000, 1_050), range(1_050, 1_100))


def weighted_per_decision(log, problem):
    """Weighted per-decision importance sampling, with the true behaviour policy."""
    episode, step, state, action, reward = (
        log[name].to_numpy() for name in ("trajectory", "step", "state", "action", "reward")
    )
    ratios, rewards = np.ones((2, episode.max() + 1, step.max() + 1))
    rewards[:] = 0
    ratios[episode, step] = problem.target[state, action, 0] / problem.behavior[state, action, 0]
    rewards[episode, step] = reward
    weights = ratios.cumprod(axis=1)
    return ((weights * rewards).sum(axis=0) / weights.sum(axis=0)).sum()


def _runs(name, confounding, size, seeds):
    problem, rows = cope.environment(name, confounding=confounding), []
    truth = problem.value()
    for seed in seeds:
        log = problem.log(size, 1_000, seed)
        result = cope.evaluate(log, problem.target)
        if confounding:
            rival = cope.evaluate(log, problem.target, estimator="unadjusted")
            other = rival.value - truth, rival.std_error
        else:
            other = weighted_per_decision(log, problem) - truth, np.nan
        rows.append([*scored(result, truth), (result.upper - result.lower) / 2, *other])
    return rows


def _study(*arguments):
    return np.vstack(parallel(partial(_runs, *arguments), HALVES)).T


def icu_sepsis():
    """20,000 episodes of the clinicians' policy, 100 seeds."""
    error, covered, _, half_width, *_ = _study("icu_sepsis", 0, 20_000)
    yield Measure("RMSE", rmse(error), at_most=0.008)
    yield Measure("coverage", covered.mean(), at_least=0.9)
    yield Measure("half-width, unlogged pairs included", np.median(half_width), at_most=0.04)


def taxi():
    """5,000 episodes at ε = 0.5, evaluating ε = 0.1; 100 seeds."""
    error, covered, half_width, _, rival, _ = _study("taxi", 0, 5_000)
    yield Measure("RMSE", rmse(error), at_most=0.1)
    yield Measure("over weighted per-decision sampling's", rmse(error) / rmse(rival), at_most=0.1)
    yield Measure("coverage", covered.mean(), at_least=0.9)
    yield Measure("half-width over RMSE", np.median(half_width) / rmse(error), at_most=4)


def confounded_episodes():
    """Both with confounding = 1 and no behaviour policy given; 100 seeds."""
    for name, size in (("icu_sepsis", 20_000), ("taxi", 5_000)):
        error, covered, _, _, rival, rival_error = _study(name, 1, size)
        off = abs(rival.mean()) / rival_error.mean()
        yield Measure(f"{name}: unadjusted's bias in standard errors", off, at_least=3)
        yield Measure(f"{name}: RMSE over unadjusted's", rmse(error) / rmse(rival), at_most=0.5)
        yield Measure(f"{name}: coverage", covered.mean(), at_least=0.9)


def _differences(number):
    problem = cope.environment("random", problem=number, termination=0.1 * (number % 2))
    mixed = 0.7 * problem.target + 0.3 * cope.environment("random", problem=number + 50).target
    truth = replace(problem, target=mixed).value() - problem.value()
    logs = (problem.log(1_000 if number % 2 else 100, seed=seed) for seed in range(50))
    both = (cope.compare(log, {"a": problem.target, "b": mixed}) for log in logs)
    return np.mean([scored(found.difference("b", "a"), truth)[1] for found in both])


def differences():
    """Two similar policies on 20 random problems, half of them episodic; 50 seeds each."""
    yield Measure("coverage", parallel(_differences, range(100, 120)).mean(), at_least=0.92)
