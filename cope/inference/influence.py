"""The influence of each row on an estimate Σ mass(s, a, u) × μ̂(s, a, u)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cope.core.arrays import Array, divide, dots, normalise
from cope.core.chain import Chain
from cope.core.criteria import Criterion
from cope.core.flow import END, LOST, FlowRatio, portions, routes, spread
from cope.core.tally import Tally, per_log
from cope.inference.assumptions import prior


@dataclass(frozen=True, eq=False)
class Flow:
    """A target's ratio, with what the value function needs beside it."""

    tally: Tally
    ratio: FlowRatio
    criterion: Criterion

    @cached_property
    def chain(self) -> Chain:
        return self.ratio.chain(self.criterion)

    @cached_property
    def shares(self) -> Array:
        """[group, u]: the target's mass that each row carries."""
        return spread(self.tally, self.ratio.mass)

    def cell_means(self, values: Array) -> Array:
        """[s, a, u]: the posterior-weighted mean of values[group, u]."""
        return self.tally.by_cell(self.tally.count[:, None] * portions(self.tally) * values)

    def values(self, reward: Array) -> Array:
        """h at each node, for a mean reward in each state."""
        # An average's h ignores the reward's level, which would only swamp the solver's tolerance.
        level = 0 if self.criterion.is_sum else self.tally.mean_reward
        return self.chain.values(np.append(reward - level, [0, 0]), 1e-6)

    def ahead(self, values: Array) -> Array:
        """γ h(s') at each group."""
        return self.criterion.gamma * values.take(routes(self.tally).node)

    def prior_slope(self, worth: Array) -> Array:
        """The derivative in a row's φ(u), through the estimate of P(u), given worth[s, a, u]."""
        tally, choice = self.tally, self.ratio.choice
        chance, total = choice.sum(axis=1), (choice * worth).sum(axis=1)
        gain = divide(total - chance * total.sum(axis=1, keepdims=True), chance)
        gain *= self.ratio.visits[:LOST, None]
        if prior(tally).pooled:
            return np.asarray(gain.sum(axis=0) / tally.rows)
        return np.asarray(divide(gain, tally.visits[:, None])[tally.state])

    def prior_influence(self, worth: Array) -> Array:
        tally = self.tally
        if not tally.is_confounded:
            return np.zeros(1)
        return dots(tally.posterior - prior(tally).by_state[tally.state], self.prior_slope(worth))

    def start_influence(self, values: Array) -> Array:
        """An opening row's effect through the estimate of the start distribution."""
        starts, first = self.tally.starts, values.take(self.tally.state)
        if not starts.any():
            return np.zeros(len(starts))
        restarts = 1.0 if self.criterion.is_sum else self.ratio.visits[END]
        return np.asarray(restarts * (first - starts @ first / starts.sum()) / starts.sum())


@dataclass(frozen=True, eq=False)
class RatioInfluence:
    """The part of the influence that comes from estimating the target's mass."""

    offset: Array
    hidden: Array
    start: Array
    thin: float
    values: Array
    """h at each node."""

    def variance(self, tally: Tally) -> float:
        return float(tally.count @ (self.offset**2 + self.hidden**2) + tally.starts @ self.start**2)


@per_log
def _left_out(tally: Tally) -> Array:
    """The jackknife's factor for a row that holds more than an equal part of its (s, a, u)."""
    if not tally.is_confounded:
        return np.ones(1)
    equal = 1 / tally.at_cell(tally.support.sum(axis=2, keepdims=True))
    factor: Array = 1 / (1 - (portions(tally) - equal).clip(0, 0.5))
    return factor


def ratio_influence(flow: Flow, fitted: Array) -> RatioInfluence:
    """d β (Y − E[Y | s, a, u]) and the prior's part, where Y = fitted[group, u] + γ h(s').

    h solves the Poisson equation of the target's chain, or is its value function.
    """
    tally, boost = flow.tally, routes(flow.tally).boost
    reward = flow.cell_means(fitted)
    values = flow.values((flow.ratio.choice * reward).sum(axis=(1, 2)))
    ahead = flow.ahead(values)[:, None]
    future = flow.cell_means(boost * ahead)
    surprise = fitted - tally.at_cell(reward) + boost * (ahead - tally.at_cell(future))
    offset = dots(flow.shares * _left_out(tally), surprise) + flow.prior_influence(reward + future)
    # A residual misses the share of its variance that is the row's own leverage.
    leverage = dots(tally.posterior, portions(tally))
    squares = dots(tally.posterior, surprise) ** 2
    worth = dots(tally.posterior, fitted) + ahead[:, 0]
    overall = tally.count @ (worth - tally.count @ worth / tally.rows) ** 2 / tally.rows
    noise = (tally.count @ squares + overall) / (tally.rows - tally.count @ leverage + 1)
    # Rows of high leverage can be noisier than the rest, and it is their noise that is missed.
    stake = normalise(tally.count * flow.ratio.weights**2 * leverage)
    noise = max(noise, stake @ squares / max(stake @ (1 - leverage), 0.1))
    hidden = flow.ratio.weights / tally.rows * np.sqrt(leverage * noise)
    thin = 0.0
    if tally.is_confounded:
        plain = tally.expected * tally.at_cell(divide(flow.ratio.mass, tally.support))
        thin = float(np.vdot(plain, surprise))
    return RatioInfluence(offset, hidden, flow.start_influence(values), thin, values)
