"""Random continuous problems. Those below number 100 were for development."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

import cope
from benchmarks.harness import Measure, geometric_mean, parallel, rmse, scored
from cope.environments.continuous import Logistic
from cope.environments.gaussian import GaussianEnvironment, GaussianWorld


@dataclass(frozen=True)
class RandomWorld(GaussianWorld):
    """Three state variables, random tanh dynamics, and a random smooth reward."""

    number: int = 0
    columns: ClassVar = ("a", "b", "c")

    def weights(self, part, *shape):
        return np.random.default_rng([self.number, part]).normal(size=shape)

    def start(self, rng, count):
        return rng.normal(size=(count, 3))

    def drift(self, rng, state, action):
        pushed = np.outer(action - 0.5, 0.4 * self.weights(0, 3))
        moved = 0.4 * state + 0.4 * np.tanh(state @ self.weights(1, 3, 3)) + pushed
        return moved + [0, 0.4, 0.4] * rng.normal(size=state.shape)

    def behavior(self, state, u):
        return Logistic(0, tuple(0.3 * self.weights(2, 3)), 1.5)(state, u)

    def reward(self, state, action, u):
        w = self.weights(3, 3)
        hidden = (1 + 0.3 * w[0] + action * (0.7 + 0.3 * w[1])) * u + 0.3 * w[2] * np.sin(
            u + state[:, 1]
        )
        return np.sin(state @ self.weights(4, 3)) + 0.3 * state @ self.weights(5, 3) + hidden


def _runs(reveal, said, number):
    world = RandomWorld(reveal=reveal, number=number)
    problem = GaussianEnvironment(world, Logistic(1.2, tuple(0.5 * world.weights(6, 3))))
    rows = []
    for seed in range(20 if reveal else 5):
        result = cope.evaluate(
            problem.log(500, seed=100 * number + seed), reward_uses_next_state=said
        )
        rivals = (
            result.analysis.fit(result.estimand, cope.estimator(n))
            for n in ("unadjusted", "direct")
        )
        rows.append(
            [
                *scored(result, problem.value()),
                *(r.estimate.value - problem.value() for r in rivals),
            ]
        )
    error, covered, half_width, unadjusted, direct = np.array(rows).T
    spread = rmse(error)
    return (
        spread / rmse(unadjusted),
        spread / rmse(direct),
        covered.mean(),
        np.median(half_width) / spread,
    )


def continuous():
    """8 random problems, 50,000 rows, 8 draws, 20 seeds each (5 where U is not identified)."""
    for name, said in (("by default", None), ("told that the reward ignores s'", False)):
        unadjusted, direct, covered, width = parallel(partial(_runs, 1, said), range(100, 108)).T
        yield Measure(f"{name}: RMSE over unadjusted's", geometric_mean(unadjusted), at_most=1 / 8)
        yield Measure(f"{name}: RMSE over direct's", geometric_mean(direct), at_most=0.5)
        yield Measure(f"{name}: coverage", covered.mean(), at_least=0.9)
        yield Measure(f"{name}: half-width over RMSE", np.median(width), at_most=4)
    unrevealed = parallel(partial(_runs, 0, None), range(100, 108))
    yield Measure("coverage where U is not identified", unrevealed[:, 2].mean(), at_least=0.9)


def _small(seed):
    problem = cope.environment("linear_gaussian", draws=50)
    log, kernel = (
        problem.log(20, seed=1_000 + seed),
        cope.kernels.Gaussian() * cope.kernels.Gaussian("confounder"),
    )
    literal = cope.evaluate(log, estimator="paper", kernel=kernel, rank=(40, 40))
    return np.array([cope.evaluate(log).value, literal.value]) - problem.value()


def against_full_rank():
    """2,000 rows × 50 draws, 60 seeds. At this rank, paper equals its literal n × n version."""
    ours, literal = rmse(parallel(_small, range(60)), axis=0)
    yield Measure("the default's RMSE over the full-rank one's", ours / literal, at_most=1.1)
