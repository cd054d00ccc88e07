"""Forward selection of the terms that explain the outcomes, or what was done.

A confounder that is left out of both is a bias, so a term that either needs is kept. This is
double selection.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import linalg

from cope.core.arrays import Array, divide
from cope.core.progress import counted
from cope.states.learning.proposals import Proposer
from cope.states.learning.terms import Term, parts_of, unit_scaled, values_of

ROUNDS, NEW_TERMS = 10, 48
FLOOR = 1e-3
"""The share of a variance that is not worth explaining, nor worth adding as a feature."""
DISCOUNT, LOOK_AHEAD = 0.9, 4
"""The next state matters through its value. A rough one serves to choose terms."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows in the order of their actions' bands. Arrays are [function, row], as float32."""

    columns: Array
    base: Array
    """The features that are there in any case."""
    next_columns: Array
    next_base: Array
    continues: Array
    """1 where the next state is known, 0 at an ending, and NaN for the rest."""
    edges: Array
    """Where each band begins, and then the number of rows."""
    outcomes: Array
    """The reward, and what else follows from the state and the action."""
    choices: Array
    """Functions of the action, and what else says how the state came to be logged."""

    @property
    def bands(self) -> list[slice]:
        return [slice(begin, end) for begin, end in pairwise(self.edges.tolist())]

    def returns(self, residuals: Array) -> Array:
        """From rows as `residuals_of` gives them, that of the reward plus the next value."""
        ahead = residuals[len(self.outcomes)] if (self.continues == 1).any() else 0
        return np.asarray(residuals[0] + DISCOUNT * ahead)


def select(sample: Sample, most: int) -> list[Term]:
    """Each round proposes terms for each residual, and then chooses afresh among old and new."""
    proposer, chosen, before = Proposer(sample.columns), list[Term](), np.full(1, np.inf)
    for _ in counted(range(ROUNDS), "Choosing features"):
        outcomes, residuals = residuals_of(sample, chosen)
        # A residual is settled once a round has gained less on it than a term must.
        left = residuals.var(axis=1)
        is_open = (before > left * (1 + 2 * proposer.threshold / outcomes.shape[1])) & (
            left > FLOOR
        )
        scores: dict[Term, float] = {}
        for residual in residuals[is_open]:
            found = proposer.proposals(residual, chosen)
            scores |= {term: max(score, scores.get(term, 0)) for term, score in found.items()}
        if not (new := sorted(scores.keys() - set(chosen), key=lambda term: (-scores[term], term))):
            break
        pool = sorted({*chosen, *new[:NEW_TERMS], *parts_of(chosen)}, key=lambda t: (len(t), t))
        chosen, before = _forward(sample, outcomes, pool, proposer.threshold, most), left
    return chosen


def residuals_of(sample: Sample, chosen: Sequence[Term]) -> tuple[Array, Array]:
    """The outcomes, and what the features leave: of those, by band as well, and of the choices."""
    features = np.vstack([sample.base, unit_scaled(values_of(chosen, sample.columns))])
    grams = [features[:, band] @ features[:, band].T for band in sample.bands]
    ridge = np.eye(len(features))
    pooled = np.linalg.inv(np.sum(grams, axis=0) + ridge).astype(np.float32)
    outcomes = sample.outcomes
    if (sample.continues == 1).any():
        outcomes = np.vstack([outcomes, _next_value(sample, features, pooled, chosen)])
    left = outcomes.copy()
    for band, gram in zip(sample.bands, grams, strict=True):
        fit = np.linalg.solve(gram + ridge, features[:, band] @ outcomes[:, band].T)
        left[:, band] -= fit.T.astype(np.float32) @ features[:, band]
    choices = sample.choices - sample.choices @ features.T @ pooled @ features
    # An effect that differs between the bands can cancel over all of them.
    signs = np.linspace(-1, 1, len(grams), dtype=np.float32).repeat(np.diff(sample.edges))
    return outcomes, np.vstack([left, choices, left * (signs - signs.mean())])


def _next_value(sample: Sample, features: Array, inverse: Array, chosen: Sequence[Term]) -> Array:
    """A few steps of fitted value iteration. A sequel that is unknown is taken at its own fit."""
    sizes = np.sqrt(np.square(values_of(chosen, sample.columns)).mean(axis=1, keepdims=True))
    following = np.vstack([sample.next_base, values_of(chosen, sample.next_columns) / sizes])
    unknown, ahead = np.isnan(sample.continues), np.zeros(len(sample.continues), np.float32)
    for _ in range(LOOK_AHEAD):
        value = inverse @ (features @ (sample.outcomes[0] + DISCOUNT * ahead))
        ahead = np.where(unknown, ahead, value @ following * sample.continues)
        for _ in range(2 * unknown.any()):
            ahead = np.where(unknown, inverse @ (features @ ahead) @ features, ahead)
    # In the reward's units, where it is the smaller part of the return.
    return np.asarray((ahead - ahead.mean()) / max(float(ahead.std()), 1))


def _forward(
    sample: Sample, outcomes: Array, pool: Sequence[Term], threshold: float, most: int
) -> list[Term]:
    """Greedy least squares on Gram matrices: one for each band, and a last one for all rows."""
    terms, base, rows = len(pool), len(sample.base), outcomes.shape[1]
    table = np.vstack(
        [sample.base, unit_scaled(values_of(pool, sample.columns)), outcomes, sample.choices]
    )
    grams = np.array([table[:, band] @ table[:, band].T for band in sample.bands], float)
    grams = np.concatenate([grams, grams.sum(axis=0, keepdims=True)])
    grams += np.diag(np.arange(len(table)) < base + terms)
    mixed = grams[:, :base, base:]
    grams = grams[:, base:, base:] - mixed.swapaxes(1, 2) @ linalg.solve(
        grams[:, :base, :base], mixed
    )
    mine, others = slice(terms, terms + len(outcomes)), slice(terms + len(outcomes), None)
    # A further factor is one more thing that was chosen.
    prices, kept = np.array([threshold + 2 * (len(term) - 2) for term in pool]), list[Term]()
    while pool and len(kept) < most:
        squares = grams.diagonal(axis1=1, axis2=2)
        sizes, sums = squares[:, :terms, None], grams[:-1, :terms, mine]
        noise = squares[:-1, mine].sum(axis=0) / rows + FLOOR
        common = divide(sums.sum(axis=0) ** 2, sizes[:-1].sum(axis=0)) / noise
        apart = divide(sums**2, sizes[:-1]).sum(axis=0) / noise - 3 * (len(sums) - 1)
        chosen = divide(grams[-1, :terms, others] ** 2, sizes[-1]) / (
            squares[-1, others] / rows + FLOOR
        )
        scores = np.hstack([np.maximum(common, apart), chosen]) - prices[:, None]
        gains = scores.clip(0).sum(axis=1) * (sizes[-1, :, 0] > max(FLOOR * rows / 10, 2))
        if not gains.any():
            break
        kept.append(pool[best := int(np.argmax(gains))])
        grams = grams - grams[:, :, [best]] * grams[:, [best]] / grams[:, [best]][:, :, [best]]
    return kept
