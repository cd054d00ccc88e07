"""Φ(s, a, u) = (one-hot block) ⊗ ψ(s) ⊗ χ(u): what a reward or a value may depend on.

Everything downstream is written against `Features`, and never asks what kind of log it has.

- A *block* is a set of rows with coefficients of its own, so that XᵀX is block diagonal.
  Coefficients and moments are arrays [block, k], where k runs over ψ and then χ.
- A *site* is a distinct state: a label, or one row of a log with numeric states.
- A *node* is a function of the state in which values are expressed, or LOST or END.
"""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import sparse

from cope.core.arrays import Array, divide, dots, sum_by
from cope.core.endings import LOST, censored, timed_out
from cope.core.transitions import Transitions
from cope.states.posterior import Posterior

if TYPE_CHECKING:
    from cope.states.regression import Regression

Edges = tuple[Array, Array, Array]
"""A chain's moves: the nodes that they leave, the nodes that they enter, and their chances."""


@dataclass(frozen=True, eq=False)
class GramMatrix:
    """XᵀX in blocks [block, k, k], where a row of X is the posterior mean of Φ."""

    imputed: Array
    """Σ E[Φ Φᵀ], as if each row's U had been drawn from its posterior."""
    shadow: Array
    """Σ E[Φ] E[Φ]ᵀ, which pairs U with an independent copy of it."""
    noise: Array | None
    """What the noise of a few draws adds to that."""


@dataclass(frozen=True, eq=False)
class Features(ABC):
    transitions: Transitions
    posterior: Posterior
    block: Array
    """Each group's block."""
    site: Array
    """Each group's site."""
    site_rows: Array
    shape: tuple[int, ...]
    """The axes of the coefficients: [state, action, u] or [block, ψ, χ]."""
    is_tabular: ClassVar[bool]

    @property
    @abstractmethod
    def block_action(self) -> Array: ...

    @property
    @abstractmethod
    def constant(self) -> Array:
        """The function 1 of the state, on the nodes."""

    @property
    @abstractmethod
    def entrants(self) -> Any:
        """[entrant, node]: the functions at the start states that have no row. It may be sparse."""

    @abstractmethod
    def totals(self, values: Array) -> Array:
        """Σ ψ(s) ⊗ values in each block, for values [group, j]."""

    @abstractmethod
    def outer(self, weights: Array) -> Array:
        """[block, p, ψ, ψ]: Σ weight ψ ψᵀ, for weights [group, p]."""

    @abstractmethod
    def own(self, coefficients: Array) -> Array:
        """[group, j]: a function's coefficients on χ, at each group's state and action."""

    @abstractmethod
    def at_sites(self, coefficients: Array) -> Array:
        """[site, action, j]: the same, for every action."""

    @abstractmethod
    def target(self, mass: Array) -> Array:
        """The moments of a mass [site, action, j]. It is the transpose of `at_sites`."""

    @abstractmethod
    def state_totals(self, values: Array) -> Array:
        """Σ values × the nodes' functions, for values [site, ...]."""

    @abstractmethod
    def state_solve(self, totals: Array) -> Array:
        """Those totals, times the inverse of the functions' Gram matrix over the rows."""

    @abstractmethod
    def state_values(self, coefficients: Array) -> Array:
        """A function of the state at each site. It is the transpose of `state_totals`."""

    @abstractmethod
    def given_pair(self, values: Array) -> Array:
        """The regression of each group's value on its state and action, at each group."""

    @abstractmethod
    def residuals(self, values: Array, among: Array | None = None) -> Array:
        """Values [group, j] less that regression, fitted with the weights `among`."""

    @abstractmethod
    def state_codes(self, codes: Array) -> Array:
        """[node, j]: a few functions of the state, from irregular numbers of the same shape."""

    @abstractmethod
    def _following(self, values: Array) -> Array: ...

    @abstractmethod
    def _arrivals(self, weights: Array) -> Array: ...

    @abstractmethod
    def moves(self, choices: Array, onward: Regression) -> Edges:
        """The chain of a policy's choices [site, action, j], by the regression `onward`."""

    @abstractmethod
    def stated_table(self, policy: Any) -> Array:
        """π[site, action, u], with one u if it ignores U; for draws that it sees, E[π χ].

        What it lacks of a sum of one is left to the logging policy.
        """

    @abstractmethod
    def as_logged(self) -> Array:
        """The policy table of doing what the log did."""

    @abstractmethod
    def action_share(self) -> Array:
        """For each group, the chance of its action given its state."""

    @abstractmethod
    def local_contrast(self, coefficients: Array) -> Array:
        """A vector for each (s, a), linear in a contrast: its length is rows × sd over U there."""

    @abstractmethod
    def local_variance(self, residual: Array) -> Array:
        """At the same (s, a), the variance of an outcome with these residuals and R's scatter."""

    def following(self, values: Array) -> Array:
        """Functions [node, ...] on all the nodes, at the place to which each group leads."""
        return self._following(values if self.switching is None else self.switching @ values)

    def arrivals(self, weights: Array) -> Array:
        """The mass that these groups' weights take to each node: the transpose of `following`."""
        arriving = self._arrivals(weights)
        return arriving if self.switching is None else np.asarray(arriving @ self.switching)

    @cached_property
    def switching(self) -> Any:
        """[node, node], sparse: how a lasting confounder's class changes after each move."""
        history = self.transitions.history
        if history is None or history.switching is None:
            return None
        within = sparse.eye_array(len(self.constant) // len(history.switching))
        return sparse.block_diag(
            [sparse.kron(history.switching, within), sparse.eye_array(2)], "csr"
        )

    @property
    def cell(self) -> Array:
        """Numbers for the groups that agree in their labels and their action."""
        return self.transitions.cell

    def odds(self, rows: Array, others: Array) -> Array:
        """Weights by which the groups `others` look like the groups `rows`."""
        count = self.transitions.count * (1 if self.row_weight is None else self.row_weight)
        top, bottom = (np.bincount(self.cell, count * own)[self.cell] for own in (rows, others))
        return divide(top, bottom)

    @cached_property
    def row_weight(self) -> Array | None:
        """The survey weight over the propensity, with mean one in each block. None without either.

        Every regression takes it, so the weights are these times those that balance what is left.
        """
        log = self.transitions
        if log.propensity is None and log.sample_weight is None:
            return None
        weight = (1 if log.sample_weight is None else log.sample_weight) / (
            np.ones(1) if log.propensity is None else log.propensity
        )
        return np.asarray(
            weight * divide(self.block_rows, self.by_block(log.count * weight))[self.block]
        )

    @cached_property
    def survey_share(self) -> Array:
        """Each group's survey weight over its mean given the state."""
        if (weight := self.transitions.sample_weight) is None:
            return np.ones(1)
        return np.asarray(
            weight / self.given_state(weight[:, None])[self.site, 0].clip(weight.min())
        )

    @cached_property
    def sequel_weight(self) -> Array | None:
        """A row's weight in a regression of what follows it."""
        weights = [own for own in (self.row_weight, self.censoring_weight) if own is not None]
        return np.prod(weights, axis=0) if weights else None

    @cached_property
    def censoring_weight(self) -> Array | None:
        """One over the chance that a row's sequel is seen, and zero if it is not. None if all are.

        An ending is always seen, so only the rows that went on stand in for the censored ones.
        Rows for which none can stand in keep their weight, and lead to LOST.
        """
        cut, hidden = censored(self.transitions), timed_out(self.transitions)
        if hidden is None and not cut.any():
            return None
        going = ~cut & ~self.transitions.terminated
        cut = cut if hidden is None else cut & ~hidden
        unseen = cut & (np.bincount(self.cell, going) > 0)[self.cell]
        weight = np.where(unseen, 0.0, 1 + going * self.odds(unseen, going))
        if hidden is not None:
            weight[hidden & (np.bincount(self.cell, ~hidden) > 0)[self.cell]] = 0
        return weight

    @cached_property
    def anywhere(self) -> Array:
        """A random logged state, on the nodes."""
        return self.state_totals(self.site_rows / self.transitions.rows)

    def presence(self, visits: Array) -> Array:
        """For visits [..., node], the mass on the states where each node's function lives."""
        states = visits[..., : LOST : self.rank].repeat(self.rank, axis=-1)
        return np.asarray(np.abs(np.concatenate([states, visits[..., LOST:]], axis=-1)))

    @property
    def ridge(self) -> Array | None:
        """[ψ, ψ] or [block, ψ, ψ]: imagined rows, which keep a smooth regression stable."""
        return None

    @property
    def shared(self) -> Array | None:
        """[action, k, j]: the functions that many actions have in common."""
        return None

    @property
    def balanced(self) -> Array:
        """Which of a block's features a reward may depend on."""
        return np.ones(len(self.unit), bool)

    @cached_property
    def leverage(self) -> Array:
        """The share of a row's own outcome in a regression on its state and action."""
        return np.asarray(1 / self.block_rows.take(self.block))

    @property
    def weak(self) -> Self:
        """A link for what these features remember. A strong one would keep both alive."""
        link: Self = weakref.proxy(self)
        return link

    @cached_property
    def unit(self) -> Array:
        """The coefficients of the function 1 in any block."""
        return np.outer(np.eye(1, self.rank), self.posterior.one).ravel()

    @cached_property
    def block_rows(self) -> Array:
        return self.by_block(self.transitions.count)

    @property
    def rank(self) -> int:
        """The number of functions of the state within a block."""
        return 1 if self.is_tabular else self.shape[1]

    def by_block(self, values: Array) -> Array:
        return sum_by(self.block, values, len(self.block_action))

    def by_site(self, values: Array) -> Array:
        return sum_by(self.site, values, len(self.site_rows)) if self.is_tabular else values

    def moments(self, values: Array) -> Array:
        """Xᵀ values, for a value that all rows of a group share."""
        return self.totals((self.transitions.count * values)[:, None] * self.posterior.mean)

    def at_rows(self, coefficients: Array) -> Array:
        """X coefficients."""
        return dots(self.own(coefficients), self.posterior.mean)

    def given_state(self, values: Array) -> Array:
        """[site, j]: the regression of values [group, j] on the state."""
        totals = self.state_totals(self.by_site(self.transitions.count[:, None] * values))
        return self.state_values(self.state_solve(totals))

    def variance(self, residual: Array, scatter: Array) -> Array:
        """Each block's variance, from groups with these mean residuals and scatters.

        A block borrows one row's worth from all the others, and they one from the rewards, so
        that a thin block never looks sure.
        """
        transitions = self.transitions
        squares = self.by_block(scatter + transitions.count * residual**2)
        freedom = (self.block_rows - self.rank).clip(0)
        pooled = (squares.sum() + transitions.reward_variance) / (freedom.sum() + 1)
        return np.asarray((squares + pooled) / (freedom + 1))

    def imputed_gram(self, weight: Array) -> Array:
        return self._gram(weight, self.posterior.with_itself, self.imagined)

    def gram(self, weight: Array) -> GramMatrix:
        """The Gram matrices of groups that count for `weight` rows each."""
        imputed, mean, gap = self.imputed_gram(weight), self.posterior.mean, self.posterior.gap
        if self.posterior.size == 1:
            return GramMatrix(imputed, imputed, None)
        observed = self._gram(weight, lambda j: mean * mean[:, [j]], self.imagined)
        if gap is None:
            return GramMatrix(imputed, observed, None)
        noise = self._gram(weight, lambda j: gap * gap[:, [j]], 0)
        return GramMatrix(imputed, observed - noise, noise)

    def _gram(self, weight: Array, pairing: Callable[[int], Array], prior: Array | float) -> Array:
        r, m = self.posterior.size, self.rank
        gram = np.zeros((len(self.block_action), m, r, m, r))
        for j in range(r):
            products = weight[:, None] * pairing(j)
            used = j + np.flatnonzero(products[:, j:].any(axis=0))
            for k, block in zip(used, self.outer(products[:, used]).swapaxes(0, 1), strict=True):
                gram[:, :, j, :, k] = gram[:, :, k, :, j] = block
        return gram.reshape(-1, m * r, m * r) + prior

    @cached_property
    def imagined(self) -> Array:
        """The Gram matrix of the ridge's rows. Their U is known, and mixed as in the whole log."""
        if self.ridge is None:
            return np.zeros(())
        share, posterior = self.transitions.count / self.transitions.rows, self.posterior
        square = np.array([share @ posterior.with_itself(j) for j in range(posterior.size)])
        mean = square @ posterior.one
        # Each function of U gets one row's worth, and only the constant goes free.
        level = np.kron(np.diag(self.constant[: self.rank]), square - np.outer(mean, mean))
        return np.asarray(np.kron(self.ridge, square) + level + 1e-9 * np.eye(len(self.unit)))

    @cached_property
    def imagined_root(self) -> Array:
        variances, directions = np.linalg.eigh(self.imagined)
        return np.asarray(directions * np.sqrt(variances.clip(0))[..., None, :])
