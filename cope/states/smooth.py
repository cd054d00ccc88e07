"""Features of numeric states or draws: a block for each action, with smooth ψ and χ.

They are kept as factors, and sums over rows are taken in batches, in linear time. Added history may
divide the rows into strata, such as the steps. Each then has blocks and nodes of its own.
"""

import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import linalg

from cope.core.arrays import Array, divide, dots, normalise
from cope.core.endings import censored
from cope.core.transitions import Transitions
from cope.errors import InputError
from cope.kernels import Kernel
from cope.logs.actions import MANY_ACTIONS
from cope.logs.wide import is_wide
from cope.policies.by_row import row_policy
from cope.states.evaluated import posterior_features, state_features
from cope.states.features import Edges, Features
from cope.states.points import confounder_of
from cope.states.posterior import Posterior
from cope.states.regression import Regression
from cope.states.sharing import likeness, shared_functions
from cope.states.smooth_moves import SmoothMoves
from cope.states.space import Bases, Space, fit_bases, strata_of
from cope.states.support import propensity
from cope.states.tall import Lookup, Tall, cross, slices, times

SINGLE_PRECISION_ROWS = 100_000
KEPT_BYTES = 1 << 26
Batch = tuple[int, Array, Array]
"""A block, some of its rows, and their ψ."""


@dataclass(frozen=True, eq=False)
class Smooth(Features):
    bases: Bases
    learned: int
    """How many functions of the state come from its terms. They follow those of the basis."""
    state: Array
    """ψ(s) at each group."""
    next_state: Lookup
    """ψ(s'), or zero where that is unknown."""
    entering: Array
    """ψ at each entrant."""
    is_tabular: ClassVar[bool] = False

    @classmethod
    def of(cls, transitions: Transitions, space: Space) -> Smooth:
        if censored(transitions).all() and not transitions.starts.any():
            raise InputError(
                "No row of the log has a next state, so the ratio cannot be estimated."
            )
        bases, groups = fit_bases(transitions, space), len(transitions.count)
        dtype: Any = np.float32 if groups > SINGLE_PRECISION_ROWS else np.float64
        posterior = posterior_features(transitions, bases.confounder, dtype)
        states = state_features(
            transitions,
            bases.state,
            transitions.terms
            if transitions.terms and transitions.terms.terms and not space.rank
            else None,
            dtype,
        )
        stratum, actions = strata_of(transitions)[0], transitions.shape[1]
        return cls(
            weakref.proxy(transitions),
            posterior,
            stratum * actions + transitions.action,
            np.arange(groups),
            transitions.count,
            ((1 + int(stratum.max())) * actions, states[1].shape[1], posterior.size),
            bases,
            *states,
        )

    @property
    def block_action(self) -> Array:
        return np.arange(self.shape[0]) % self.actions

    @property
    def actions(self) -> int:
        return self.transitions.shape[1]

    @cached_property
    def strata(self) -> list[Array | slice]:
        """The rows of each."""
        count, stratum = self.shape[0] // self.actions, self.block // self.actions
        return [np.flatnonzero(stratum == k) for k in range(count)] if count > 1 else [slice(None)]

    @property
    def constant(self) -> Array:
        return np.tile(np.eye(1, self.rank)[0], len(self.strata))

    @property
    def entrants(self) -> Array:
        return np.pad(self.entering, ((0, 0), (0, len(self.constant) - self.rank)))

    @cached_property
    def cell(self) -> Array:
        return np.asarray(self.transitions.state * self.shape[0] + self.block)

    def odds(self, rows: Array, others: Array) -> Array:
        """Where episodes end, the odds must follow the state, or the hazard would be off."""
        if not self.transitions.terminated.any():
            return super().odds(rows, others)
        moments = self.totals((self.site_rows * rows)[:, None])[:, :, None]
        return self.own(self._inverses_among(others) @ moments)[:, 0].clip(-0.5)

    @cached_property
    def _norms(self) -> Array:
        """The kernels' own norm, as in kernel ridge regression, and one row spread over the log."""
        norms = np.pad(1 / self.bases.state.variances, (0, self.rank - self.bases.state.size))
        return np.diag(np.append(0, 1 + norms))

    @cached_property
    def ridge(self) -> Array:
        """Many actions are drawn toward what they share, as far as the log shows them alike."""
        if self.shared is None:
            return self._norms
        return self._norms + likeness(self, self._shared_of_state, np.concatenate(self.grams))

    @cached_property
    def _shared_of_state(self) -> Array:
        return shared_functions(self.transitions.labels, self.rank)

    @cached_property
    def shared(self) -> Array | None:
        if self.actions < MANY_ACTIONS:
            return None
        return np.kron(self._shared_of_state, self.posterior.one[:, None])

    @property
    def balanced(self) -> Array:
        """U's curvature may vary only with a narrow state's labels and linear terms, and nothing
        of U with a learned term.

        Curvature is hard to reveal, and a term may rest on a few rows. Either would bring noise
        from the draws in which all else would drown.
        """
        if self.transitions.draws is None:
            return super().balanced
        (psi, chi), basis = np.indices(self.shape[1:]).reshape(2, -1), self.bases.state
        is_learned = (psi >= basis.size) & (psi < basis.size + self.learned)
        is_plain = psi < (1 if is_wide(self.transitions) else basis.plain)
        return np.asarray(is_plain | (chi < np.where(is_learned, 1, self.bases.confounder.plain)))

    @cached_property
    def rows_by_block(self) -> list[Array]:
        return [np.flatnonzero(self.block == block) for block in range(self.shape[0])]

    def batches(self) -> Iterable[Batch]:
        """Gathering them takes longer than most of their uses, so a small log keeps them."""
        return self._kept_batches if self.state.nbytes <= KEPT_BYTES else self._gathered()

    @cached_property
    def _kept_batches(self) -> list[Batch]:
        return list(self._gathered())

    def _gathered(self) -> Iterator[Batch]:
        for block, own in enumerate(self.rows_by_block):
            for rows in (own[batch] for batch in slices(len(own))):
                yield block, rows, self.state.take(rows, axis=0).astype(float, copy=False)

    def totals(self, values: Array) -> Array:
        sums = np.zeros((*self.shape[:2], values.shape[1]))
        for block, rows, state in self.batches():
            sums[block] += state.T @ values[rows]
        return sums.reshape(len(sums), -1)

    def outer(self, weights: Array) -> Array:
        sums = np.zeros((self.shape[0], weights.shape[1], self.rank, self.rank))
        for block, rows, state in self.batches():
            for total, weight in zip(sums[block], weights[rows].T, strict=True):
                total += (state.T * weight) @ state
        return sums

    def own(self, coefficients: Array) -> Array:
        by_block = coefficients.reshape(*self.shape[:2], -1)
        own = np.empty((len(self.block), by_block.shape[2]))
        for block, rows, state in self.batches():
            own[rows] = state @ by_block[block]
        return own

    def at_sites(self, coefficients: Array) -> Array:
        flat = coefficients.reshape(-1, self.actions, *self.shape[1:]).swapaxes(1, 2)
        values = self.state_values(flat.reshape(len(self.constant), -1))
        return values.reshape(-1, self.actions, self.shape[2])

    def target(self, mass: Array) -> Array:
        sums = self.state_totals(mass).reshape(-1, self.rank, *mass.shape[1:])
        return sums.swapaxes(1, 2).reshape(self.shape[0], -1)

    def state_totals(self, values: Array) -> Array:
        flat = values.reshape(len(values), -1)
        sums = np.vstack([cross(self.state[rows], flat[rows]) for rows in self.strata])
        return sums.reshape(-1, *values.shape[1:])

    def state_solve(self, totals: Array) -> Array:
        by_stratum = totals.reshape(len(self.strata), self.rank, -1)
        return np.asarray(self.state_inverses @ by_stratum).reshape(totals.shape)

    def state_values(self, coefficients: Array) -> Array:
        if len(self.strata) == 1:
            return times(self.state, coefficients)
        values = np.empty((len(self.site), *coefficients.shape[1:]))
        for rows, own in zip(self.strata, np.split(coefficients, len(self.strata)), strict=True):
            values[rows] = times(self.state[rows], own)
        return values

    @cached_property
    def grams(self) -> Array:
        """[stratum, action, ψ, ψ]."""
        grams = self.outer(self.transitions.count[:, None])
        return grams.reshape(-1, self.actions, self.rank, self.rank)

    @cached_property
    def state_inverses(self) -> Array:
        """[stratum, ψ, ψ]."""
        return np.array([linalg.pinvh(gram + self._norms) for gram in self.grams.sum(axis=1)])

    @cached_property
    def inverses(self) -> Array:
        """[block, ψ, ψ]."""
        return np.concatenate(np.linalg.pinv(self.grams + self._norms, hermitian=True))

    def given_pair(self, values: Array) -> Array:
        moments = self.totals((self.site_rows * values)[:, None])
        return self.own(self.inverses @ moments[:, :, None])[:, 0]

    def residuals(self, values: Array, among: Array | None = None) -> Array:
        weight = (self.site_rows if among is None else self.site_rows * among)[:, None]
        moments = self.totals(weight * values).reshape(*self.shape[:2], -1)
        inverses = self.inverses if among is None else self._inverses_among(among)
        return np.asarray((values - self.own(inverses @ moments)) * (weight != 0))

    def _inverses_among(self, among: Array) -> Array:
        """[block, ψ, ψ]. Those with another weight than one are usually the fewer."""
        grams = np.concatenate(self.grams) + self._norms
        for gram, rows in zip(grams, self.rows_by_block, strict=True):
            state = self.state[out := rows[among[rows] != 1]]
            gram -= cross(state, state, self.site_rows[out] * (1.0 - among[out]))
        return np.asarray(np.linalg.inv(grams + 1e-6 * np.eye(self.rank)))

    def state_codes(self, codes: Array) -> Array:
        """Mixtures of the labels and the linear terms."""
        function = np.arange(len(codes)) % self.rank
        is_plain = (function > 0) & (function < self.bases.state.plain)
        return np.asarray(
            np.cos(
                np.pi * codes[function] * [self.rank / self.bases.state.plain, 1][: codes.shape[1]]
            )
            * is_plain[:, None]
        )

    @cached_property
    def _moves(self) -> SmoothMoves:
        return SmoothMoves(self.weak)

    def _following(self, values: Array) -> Array:
        return self._moves.following(values)

    def _arrivals(self, weights: Array) -> Array:
        return self._moves.arrivals(weights)

    def moves(self, choices: Array, onward: Regression) -> Edges:
        return self._moves.edges(choices, onward)

    def mixed(self, weight: Array, columns: Tall) -> Array:
        """[block, k, column]: Xᵀ columns."""
        sums = np.zeros((*self.shape, columns.shape[1]))
        for block, rows, state in self.batches():
            batch = columns[rows]
            for j, mean in enumerate(self.posterior.mean[rows].T):
                sums[block, :, j] += (state.T * (weight[rows] * mean)) @ batch
        return sums.reshape(len(sums), -1, columns.shape[1])

    def stated_table(self, policy: Any) -> Array:
        policy, transitions = row_policy(policy), self.transitions
        if not policy.sees_confounder:
            return np.asarray(policy.at(transitions, 0)[:, :, None])
        if transitions.draws is None:
            return np.stack([policy.at(transitions, u) for u in range(self.shape[2])], axis=2)
        sums, tables = np.zeros((len(self.site), self.actions, self.shape[2])), list[Array]()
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
        return np.asarray(
            np.eye(self.actions)[self.transitions.action, :, None]
            * self.survey_share[:, None, None]
        )

    @cached_property
    def leverage(self) -> Array:
        """A surface's weights take their share of each row's noise too."""
        leverage, terms = np.empty(len(self.site)), self.transitions.terms
        for block, rows, state in self.batches():
            leverage[rows] = dots(state @ self.inverses[block], state)
        return leverage + (
            terms.surface.weights.size / len(leverage) if terms and self.learned else 0
        )

    def action_share(self) -> Array:
        """It counts as no less than can be told from zero: two standard errors."""
        fitted, error = propensity(self)
        own, least = fitted[self.site, self.transitions.action], 2 * error[:, 0]
        share: Array = np.maximum(own, least)
        return share

    def _mean_given_pair(self) -> Array:
        """E[χ | s, a] at each group."""
        return np.stack([self.given_pair(column) for column in self.posterior.mean.T], axis=1)

    @cached_property
    def _given_pair(self) -> Posterior:
        """U's distribution given the state and the action alone, for labelled values."""
        return Posterior(normalise(self._mean_given_pair().clip(0)))

    @cached_property
    def _covariance_roots(self) -> Array:
        """For draws: each action's root of the covariance of χ, given the state."""
        fitted, r = self._mean_given_pair(), self.posterior.size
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
