"""Pairs that went unlogged by chance."""

from dataclasses import replace
from functools import partial

import numpy as np

import cope
from benchmarks.harness import Measure, parallel, rmse, scored

FAMILIES = {
    "2,000 states, 80,000 rows": (2_000, 800, False),
    "2,000 states, 20,000 rows": (2_000, 200, False),
    "1,200 states, 40,000 rows, a greedy target": (1_200, 400, True),
}


def _runs(family, told, number):
    states, size, greedy = FAMILIES[family]
    problem = cope.environment("random", problem=number, states=states, actions=6, confounders=1)
    if greedy:
        best = np.eye(6)[problem.world.reward[:, :, 0, 0].argmax(axis=1)][:, :, None]
        problem = replace(problem, target=0.8 * best + 0.2 / 6)
    behavior, truth = problem.behavior if told else None, problem.value()
    logs = (problem.log(size, seed=seed) for seed in range(25))
    return [scored(cope.evaluate(log, problem.target, behavior=behavior), truth) for log in logs]


def thin_states():
    """Six actions and no confounder; 8 problems, 25 seeds each."""
    for family in FAMILIES:
        for told, name in ((True, f"{family}, told π_b"), (False, family)):
            runs = parallel(partial(_runs, family, told), range(4))
            error, covered, half_width = runs.reshape(-1, 3).T
            yield Measure(f"{name}: RMSE", rmse(error))
            yield Measure(f"{name}: coverage", covered.mean(), at_least=0.92)
            yield Measure(
                f"{name}: half-width over RMSE", np.median(half_width) / rmse(error), at_most=4
            )
