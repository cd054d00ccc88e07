"""Features of labelled states: a block for each (s, a), in which ψ is the constant."""

import weakref
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from cope.core.arrays import Array, divide, normalise, sum_by
from cope.core.endings import destination
from cope.core.transitions import Transitions
from cope.policies.by_row import unchanging
from cope.states.features import Edges, Features
from cope.states.posterior import Posterior
from cope.states.regression import Regression


@dataclass(frozen=True, eq=False)
class OneHot(Features):
    is_tabular: ClassVar[bool] = True

    @classmethod
    def of(cls, transitions: Transitions) -> OneHot:
        # A log remembers its features. A strong link back would keep both alive too long.
        return cls(
            weakref.proxy(transitions),
            Posterior(transitions.posterior, gap=transitions.posterior_gap),
            transitions.cell,
            transitions.state,
            transitions.visits,
            transitions.shape,
        )

    @cached_property
    def block_action(self) -> Array:
        return np.tile(np.arange(self.shape[1]), self.shape[0])

    @property
    def constant(self) -> Array:
        return np.ones(self.shape[0])

    @cached_property
    def entrants(self) -> Any:
        given = self.transitions.entrants
        state = given.state[self.site_rows[given.state] > 0] if given else self.site[:0]
        places = state, np.arange(len(state) + 1)
        return sparse.csr_array((np.ones(len(state)), *places), (len(state), self.shape[0]))

    @cached_property
    def _node(self) -> Array:
        return np.asarray(destination(self.transitions) % (self.shape[0] + 2))

    def totals(self, values: Array) -> Array:
        return self.by_block(values)

    def outer(self, weights: Array) -> Array:
        return self.by_block(weights)[:, :, None, None]

    def own(self, coefficients: Array) -> Array:
        return coefficients.take(self.block, axis=0)

    def at_sites(self, coefficients: Array) -> Array:
        return coefficients.reshape(self.shape)

    def target(self, mass: Array) -> Array:
        return mass.reshape(-1, self.shape[2])

    def state_totals(self, values: Array) -> Array:
        return values

    def state_solve(self, totals: Array) -> Array:
        return divide(totals.T, self.site_rows).T

    def state_values(self, coefficients: Array) -> Array:
        return coefficients

    def given_pair(self, values: Array) -> Array:
        return self.own(divide(self.by_block(self.transitions.count * values), self.block_rows))

    def residuals(self, values: Array, among: Array | None = None) -> Array:
        weight = (self.transitions.count if among is None else self.transitions.count * among)[
            :, None
        ]
        left = values - self.own(divide(self.by_block(weight * values), self.by_block(weight)))
        return np.asarray(left * (weight > 0))

    def state_codes(self, codes: Array) -> Array:
        return codes

    def _following(self, values: Array) -> Array:
        return values.take(self._node, axis=0)

    def _arrivals(self, weights: Array) -> Array:
        return sum_by(self._node, weights, self.shape[0] + 2)

    def moves(self, choices: Array, onward: Regression) -> Edges:
        return self.edges(self.transitions.count * onward.weights(self.target(choices)))

    def edges(self, shares: Array) -> Edges:
        """The chain in which each group takes this share of its state's mass."""
        return self.site, self._node, shares

    def stated_table(self, policy: Any) -> Array:
        return np.asarray(unchanging(policy))

    def as_logged(self) -> Array:
        return normalise(
            self.transitions.by_cell(self.transitions.expected * self.survey_share[:, None]), axis=1
        )

    def action_share(self) -> Array:
        return np.asarray(self.block_rows[self.block] / self.site_rows[self.site])

    def local_contrast(self, coefficients: Array) -> Array:
        support = self.target(self.transitions.support)
        return np.asarray(coefficients * np.sqrt(support * self.block_rows[:, None]))

    def local_variance(self, residual: Array) -> Array:
        return self.variance(residual, self.transitions.scatter)
