"""A log's features, kept as factors. Sums over rows are taken in batches, in linear time."""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import linalg

from cope.continuous.basis import Basis
from cope.continuous.lookup import BATCH, Lookup, Tall, cross, times
from cope.continuous.points import confounder_of, state_points
from cope.continuous.space import Bases, Space, fit_bases
from cope.core.arrays import Array, dots
from cope.core.policies import RowPolicy, averaged_over_confounder
from cope.core.tally import UNKNOWN, Tally, per_log

SINGLE_PRECISION_ROWS = 100_000


@dataclass(frozen=True, eq=False)
class Grams:
    """Three versions of XᵀX, which differ in how a row's confounder is paired with itself."""

    imputed: Array
    """Σ E[Φ Φᵀ]: one draw with itself."""
    shadow: Array
    """Σ E[Φ] E[Φ]ᵀ without bias: one half of the draws with the other, symmetrised."""
    observed: Array
    """Σ x xᵀ, where x is the mean of all of the row's draws."""


@dataclass(frozen=True, eq=False)
class Design:
    """Row i has x_i = (one-hot a_i) ⊗ state[i] ⊗ mean[i]. Coefficients are flat in that order."""

    tally: Tally
    bases: Bases
    state: Array
    following: Lookup
    """ψ(s'), or zero where the next state is unknown."""
    mean: Array
    """E[χ(U)] under each row's posterior."""
    gap: Array
    """Half of the difference between that mean in the two halves of the draws."""
    square: Array
    """E[χ χᵀ]."""

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.tally.shape[1], self.state.shape[1], self.mean.shape[1]

    @cached_property
    def constant(self) -> Array:
        """The coefficients of the function 1."""
        coefficients = np.zeros(self.shape)
        coefficients[:, 0, 0] = 1
        return coefficients.ravel()

    @cached_property
    def ridge(self) -> Array:
        """A penalty worth one row spread over the log. It leaves the constant free."""
        along = np.outer(self.constant, self.constant) / self.shape[0]
        return np.asarray(np.eye(len(along)) - along)

    @cached_property
    def grams(self) -> Grams:
        return self.weighted_grams(self.tally.count)

    @cached_property
    def state_gram(self) -> Array:
        """E[ψ ψᵀ]."""
        return self.state_moments(self.state) / self.tally.rows

    @cached_property
    def action_grams(self) -> Array:
        """[action, i, j, k, l]: each action's block of the imputed Gram matrix and its ridge."""
        return self.action_blocks(self.grams.imputed + self.ridge)

    def action_blocks(self, matrix: Array) -> Array:
        return np.asarray(np.einsum("aijakl->aijkl", matrix.reshape(2 * self.shape)))

    def batches(self, weight: Array) -> Iterator[tuple[int, Array, Array]]:
        """An action, a batch of its rows that have weight, and their ψ times that weight."""
        for action in range(self.shape[0]):
            own = np.flatnonzero((self.tally.action == action) & (weight != 0))
            for begin in range(0, len(own), BATCH):
                rows = own[begin : begin + BATCH]
                yield action, rows, weight[rows, None] * self.state[rows]

    def weighted_grams(self, weight: Array) -> Grams:
        actions, m, r = self.shape
        blocks = np.zeros((3, actions, m, r, m, r))
        for action, rows, weighted in self.batches(weight):
            state, mean, gap = self.state[rows].astype(float), self.mean[rows], self.gap[rows]
            square = self.square[rows]
            for j, k in combinations_with_replacement(range(r), 2):
                pairings = [square[:, j, k], mean[:, j] * mean[:, k], gap[:, j] * gap[:, k]]
                for kind, pairing in enumerate(pairings[: 3 if j else 1]):
                    block = (weighted * pairing[:, None]).T @ state
                    for at in (kind,) if j else (0, 1):  # χ₀ = 1 pairs alike in every version.
                        blocks[at, action, :, j, :, k] += block
                        blocks[at, action, :, k, :, j] += block * (j != k)
        imputed, observed, noise = (
            linalg.block_diag(*b.reshape(actions, m * r, -1)) for b in blocks
        )
        return Grams(imputed, observed - noise, observed)

    def moments(self, values: Tall, weight: Array | None = None) -> Array:
        """Xᵀ values, for values [group] or [group, k]."""
        columns = values[:, None] if isinstance(values, np.ndarray) and values.ndim == 1 else values
        sums = np.zeros((*self.shape, columns.shape[1]))
        for action, rows, weighted in self.batches(self.tally.count if weight is None else weight):
            batch = columns[rows]
            for j, mean in enumerate(self.mean[rows].T):
                sums[action, :, j] += weighted.T @ (mean[:, None] * batch)
        return sums.reshape(-1, *values.shape[1:])

    def state_moments(self, values: Array, weight: Array | float = 1.0) -> Array:
        """Σ weight ψ(s) valuesᵀ, for values [group, k]."""
        return cross(self.state, values, self.tally.count * weight)

    def by_action(self, coefficients: Array) -> Array:
        """[group, action, j]: a function's coefficients on χ, at each group's state."""
        actions, m, r = self.shape
        flat = coefficients.reshape(self.shape).transpose(1, 0, 2).reshape(m, -1)
        return times(self.state, flat).reshape(-1, actions, r)

    def own(self, coefficients: Array) -> Array:
        """[group, j]: the same, for the action that was taken."""
        own = np.empty(self.mean.shape)
        for action, rows, state in self.batches(np.ones(len(own))):
            own[rows] = state @ coefficients.reshape(self.shape)[action]
        return own

    def at_rows(self, coefficients: Array) -> Array:
        """X coefficients."""
        return dots(self.own(coefficients), self.mean)

    def imputed_weights(self, target: Array) -> Array:
        """The weights of a regression on Φ with U imputed, read off at `target`."""
        return self.at_rows(np.linalg.solve(self.grams.imputed + self.ridge, target))

    def choices(self, policy: RowPolicy) -> Array:
        """[group, action, j]: E[π(a|s,U) χ_j(U)] under each row's posterior."""
        if not policy.sees_confounder:
            chances = policy.at(self.tally, 0)[:, :, None]
            return np.asarray(np.multiply(chances, self.mean[:, None, :], dtype=self.state.dtype))
        sums = np.zeros((len(self.mean), self.shape[0], self.shape[2]))
        for atom, weight, points in confounder_of(self.tally).each():
            features = weight * self.bases.confounder(points)
            sums += policy.at(self.tally, atom)[:, :, None] * features[:, None, :]
        return sums

    def plain_choices(self, policy: RowPolicy) -> Array:
        """[group, action]: the policy as a function of the state alone."""
        return averaged_over_confounder(policy, self.tally).at(self.tally, 0)

    def target(self, choices: Array, d: Array) -> Array:
        """t = (1/n) Σ_i d(s_i) Σ_a E[π_e(a|s_i,U) Φ(s_i, a, U)]."""
        actions, m, r = self.shape
        sums = self.state_moments(choices.reshape(len(d), -1), d) / self.tally.rows
        return sums.reshape(m, actions, r).transpose(1, 0, 2).ravel()


def _state_features(tally: Tally, basis: Basis, dtype: Any) -> tuple[Array, Lookup]:
    """ψ(s) and ψ(s'). Most next states are the following row's state, and share its features."""
    (here, there), groups = state_points(tally), len(tally.count)
    known = tally.next_state != UNKNOWN
    apart = known & np.append((there.values[:-1] != here.values[1:]).any(axis=1), True)
    table = basis(
        replace(here, values=np.vstack([here.values, there.values[apart], here.values[:1]])), dtype
    )
    table[-1] = 0
    index = np.where(
        apart, groups + np.cumsum(apart) - 1, np.where(known, np.arange(groups) + 1, -1)
    )
    return table[:groups], Lookup(table, index, np.zeros((groups, 0)))


@per_log
def design_of(tally: Tally, space: Space) -> Design:
    bases, groups = fit_bases(tally, space), len(tally.count)
    dtype: Any = np.float32 if groups > SINGLE_PRECISION_ROWS else np.float64
    state, following = _state_features(tally, bases.state, dtype)
    confounder, size = confounder_of(tally), bases.confounder.size
    halves, square = np.zeros((2, groups, size)), np.zeros((groups, size, size), dtype)
    first = confounder.atoms // 2
    for place, (_, weight, points) in enumerate(confounder.each()):
        features = bases.confounder(points)
        weighted = weight * features
        halves[int(place >= first)] += weighted
        square += weighted.astype(dtype)[:, :, None] * features.astype(dtype)[:, None, :]
    mean, gap = halves.sum(axis=0), np.zeros((groups, size))
    if tally.draws is not None:
        # Scaled so that E[gap gapᵀ] is the covariance of `mean`, even if the halves are unequal.
        second = confounder.atoms - first
        gap = halves[0] * np.sqrt(second / first) - halves[1] * np.sqrt(first / second)
    # The tally remembers its design. A strong link back would keep both alive too long.
    return Design(weakref.proxy(tally), bases, state, following, mean, gap, square)
