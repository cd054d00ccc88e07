"""Features of numeric states or draws: a block for each action, with smooth ψ and χ.

They are kept as factors, and sums over rows are taken in batches, in linear time.
"""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import linalg

from cope.core.arrays import Array, divide, dots, normalise
from cope.core.endings import END, LOST, censored, destination
from cope.core.memory import remembered
from cope.core.transitions import Transitions
from cope.errors import InputError
from cope.kernels import Kernel
from cope.policies.by_row import row_policy
from cope.states.evaluated import posterior_features, state_features
from cope.states.features import Edges, Features
from cope.states.points import confounder_of
from cope.states.posterior import Posterior
from cope.states.regression import Regression
from cope.states.space import Bases, Space, fit_bases
from cope.states.tall import BATCH, Lookup, Tall, cross, times

SINGLE_PRECISION_ROWS = 100_000


@dataclass(frozen=True, eq=False)
class Smooth(Features):
    bases: Bases
    state: Array
    """ψ(s) at each group."""
    next_state: Lookup
    """ψ(s'), or zero where that is unknown."""
    is_tabular: ClassVar[bool] = False

    @classmethod
    def of(cls, transitions: Transitions, space: Space) -> "Smooth":
        if censored(transitions).all():
            raise InputError(
                "No row of the log has a next state, so the ratio cannot be estimated."
            )
        bases, groups = fit_bases(transitions, space), len(transitions.count)
        dtype: Any = np.float32 if groups > SINGLE_PRECISION_ROWS else np.float64
        posterior = posterior_features(transitions, bases.confounder, dtype)
        return cls(
            weakref.proxy(transitions),
            posterior,
            transitions.action,
            np.arange(groups),
            transitions.count,
            (transitions.shape[1], bases.state.size, posterior.size),
            bases,
            *state_features(transitions, bases.state, dtype),
        )

    @property
    def block_action(self) -> Array:
        return np.arange(self.shape[0])

    @property
    def constant(self) -> Array:
        return np.asarray(np.eye(1, self.rank)[0])

    @property
    def ridge(self) -> Array:
        """The kernels' own norm, as in kernel ridge regression, and one row spread over the log."""
        return np.diag(np.append(0, 1 + 1 / self.bases.state.variances))

    @property
    def balanced(self) -> Array:
        """U's curvature may vary only with the state's labels and linear terms.

        Curvature is hard to reveal. Crossed with every ψ, it would drown in the draws' noise.
        """
        if self.transitions.draws is None:
            return super().balanced
        psi, chi = np.indices(self.shape[1:]).reshape(2, -1)
        return np.asarray((psi < self.bases.state.plain) | (chi < self.bases.confounder.plain))

    @cached_property
    def _rows_by_action(self) -> list[Array]:
        return [np.flatnonzero(self.block == action) for action in self.block_action]

    def batches(self) -> Iterator[tuple[int, Array, Array]]:
        """An action, a batch of its rows, and their ψ."""
        for action, own in enumerate(self._rows_by_action):
            for begin in range(0, len(own), BATCH):
                rows = own[begin : begin + BATCH]
                yield action, rows, self.state.take(rows, axis=0).astype(float, copy=False)

    def totals(self, values: Array) -> Array:
        sums = np.zeros((*self.shape[:2], values.shape[1]))
        for action, rows, state in self.batches():
            sums[action] += state.T @ values[rows]
        return sums.reshape(len(sums), -1)

    def outer(self, weights: Array) -> Array:
        sums = np.zeros((self.shape[0], weights.shape[1], self.rank, self.rank))
        for action, rows, state in self.batches():
            for total, weight in zip(sums[action], weights[rows].T, strict=True):
                total += (state.T * weight) @ state
        return sums

    def own(self, coefficients: Array) -> Array:
        by_action = coefficients.reshape(*self.shape[:2], -1)
        own = np.empty((len(self.block), by_action.shape[2]))
        for action, rows, state in self.batches():
            own[rows] = state @ by_action[action]
        return own

    def at_sites(self, coefficients: Array) -> Array:
        flat = coefficients.reshape(self.shape).swapaxes(0, 1).reshape(self.rank, -1)
        return times(self.state, flat).reshape(-1, self.shape[0], self.shape[2])

    def target(self, mass: Array) -> Array:
        return self.state_totals(mass).swapaxes(0, 1).reshape(self.shape[0], -1)

    def state_totals(self, values: Array) -> Array:
        sums = cross(self.state, values.reshape(len(values), -1))
        return sums.reshape(self.rank, *values.shape[1:])

    def state_solve(self, totals: Array) -> Array:
        return np.asarray(self._state_inverse @ totals)

    def state_values(self, coefficients: Array) -> Array:
        return times(self.state, coefficients)

    @cached_property
    def _action_grams(self) -> Array:
        return self.outer(self.transitions.count[:, None])[:, 0]

    @cached_property
    def _state_inverse(self) -> Array:
        return np.asarray(linalg.pinvh(self._action_grams.sum(axis=0) + self.ridge))

    @cached_property
    def _action_inverses(self) -> Array:
        return np.asarray(np.linalg.pinv(self._action_grams + self.ridge, hermitian=True))

    @cached_property
    def _onward(self) -> Lookup:
        """Each group's next place, in terms of the nodes."""
        node, own = destination(self.transitions), self.next_state
        return Lookup(own.table, np.where(node < 0, -1, own.index), node[:, None] == [LOST, END])

    def given_pair(self, values: Array) -> Array:
        moments = self.totals((self.site_rows * values)[:, None])
        return self.own(self._action_inverses @ moments[:, :, None])[:, 0]

    def following(self, values: Array) -> Array:
        return times(self._onward, values)

    def arrivals(self, weights: Array) -> Array:
        return cross(self._onward, weights[:, None])[:, 0]

    def mixed(self, weight: Array, columns: Tall) -> Array:
        """[action, k, column]: Xᵀ columns."""
        sums = np.zeros((*self.shape, columns.shape[1]))
        for action, rows, state in self.batches():
            batch = columns[rows]
            for j, mean in enumerate(self.posterior.mean[rows].T):
                sums[action, :, j] += (state.T * (weight[rows] * mean)) @ batch
        return sums.reshape(len(sums), -1, columns.shape[1])

    @remembered
    def _next_nodes(self, onward: Regression) -> Array:
        """[action, ψ, χ, node]: the regression of each node's function at the next place."""
        mixed = self.mixed(self.transitions.count * onward.weight, self._onward)
        return np.asarray((onward.inverse @ mixed).reshape(*self.shape, -1))

    def moves(self, choices: Array, onward: Regression) -> Edges:
        matrix = sum(
            cross(self.state, self.state, self.site_rows * choices[:, a, j])
            @ self._next_nodes(onward)[a, :, j]
            for a, j in np.ndindex(choices.shape[1:])
        )
        matrix = self.state_solve(np.asarray(matrix))
        source, node = np.indices(matrix.shape).reshape(2, -1)
        return source, node, matrix.ravel()

    def policy_table(self, policy: Any) -> Array:
        policy, transitions = row_policy(policy), self.transitions
        if not policy.sees_confounder:
            return np.asarray(policy.at(transitions, 0)[:, :, None])
        if transitions.draws is None:
            return np.stack([policy.at(transitions, u) for u in range(self.shape[2])], axis=2)
        sums, tables = np.zeros((len(self.site), self.shape[0], self.shape[2])), list[Array]()
        for atom, weight, points in confounder_of(transitions).each():
            table = policy.at(transitions, atom)[:, :, None]
            sums += table * (weight * self.bases.confounder(points))[:, None, :]
            if len(tables) < 2 and not (tables and np.array_equal(table, tables[0])):
                tables.append(table)
        return sums if len(tables) > 1 else tables[0]  # It may take U and ignore it.

    def confounder_root(self, kernel: Kernel) -> Array:
        """R, such that χ R Rᵀ χ' is a kernel on the confounder."""
        basis = self.bases.confounder
        if self.transitions.draws is None:
            return np.asarray(basis(confounder_of(self.transitions).sample) @ basis.roots[kernel])
        return basis.roots[kernel]

    def as_logged(self) -> Array:
        return np.eye(self.shape[0])[self.block, :, None]

    @cached_property
    def leverages(self) -> Array:
        """[site, action]: the variance of each action's fit at each state, for unit noise."""
        leverages = np.empty((len(self.site), self.shape[0]))
        for _, rows, state in self.batches():
            leverages[rows] = np.transpose(
                [dots(state @ inverse, state) for inverse in self._action_inverses]
            )
        return leverages

    @cached_property
    def leverage(self) -> Array:
        return np.asarray(self.leverages[self.site, self.block])

    @cached_property
    def propensity(self) -> tuple[Array, Array]:
        """P(a | s) by least squares [site, action], and the most that its standard error can be."""
        variance = np.empty(len(self.site))
        for _, rows, state in self.batches():
            variance[rows] = dots(state @ self._state_inverse, state) / 4
        fitted = self.state_values(self.state_solve(self._action_grams[:, 0].T))
        return fitted, np.sqrt(variance.clip(0))[:, None]

    def unexpressed(self, mass: Array) -> Array:
        """The part of the importance weights d π_e / (n π_b) that is orthogonal to ψ.

        A target can follow detail of the state that the features miss, and so can the reward.
        These weights pick up what the two share, which makes the estimate doubly robust. A
        propensity counts as no less than can be told from zero: two standard errors.
        """
        taken, (fitted, error) = (self.site, self.block), self.propensity
        weights = mass[taken] / self.site_rows / np.maximum(fitted[taken], 2 * error[:, 0])
        return np.asarray(weights - self.given_pair(weights))

    @cached_property
    def _given_pair(self) -> Posterior:
        """U's distribution given the state and the action alone, for labelled values."""
        fitted = np.stack([self.given_pair(column) for column in self.posterior.mean.T], axis=1)
        return Posterior(normalise(fitted.clip(0)))

    @cached_property
    def _covariance_roots(self) -> Array:
        """For draws: each action's root of the covariance of χ, given the state."""
        mean, r = self.posterior.mean, self.posterior.size
        fitted = np.stack([self.given_pair(column) for column in mean.T], axis=1)
        rows = [self.posterior.with_itself(j) - fitted[:, [j]] * fitted for j in range(r)]
        covariance = np.stack([self.by_block(row) for row in rows], axis=1)
        variances, directions = np.linalg.eigh(divide(covariance, self.block_rows[:, None, None]))
        return np.asarray(directions * np.sqrt(variances.clip(0))[:, None, :])

    def local_contrast(self, coefficients: Array) -> Array:
        if self.posterior.square is None:
            spread = self._given_pair.spread(self.own(coefficients))
        else:
            spread = self.own(coefficients.reshape(self.shape) @ self._covariance_roots)
        return np.asarray(self.site_rows[:, None] * spread)

    def local_variance(self, residual: Array) -> Array:
        squares = residual**2 + self.transitions.scatter / self.site_rows
        usual = self.variance(residual, self.transitions.scatter)[self.block]
        return np.asarray(self.given_pair(squares).clip(0) + self.leverage * usual)
