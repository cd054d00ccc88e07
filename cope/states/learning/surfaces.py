"""A smooth surface over the columns that matter, as the units of a small network.

Such a surface is made of many products that are each too small to choose, but add up to a bias.
So its units are fitted all together.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from cope.core.arrays import Array
from cope.core.conventions import HINT
from cope.states.learning.network import Network
from cope.states.learning.selection import FLOOR, Sample, residuals_of
from cope.states.learning.terms import Factor, Surface, Term, Terms, values_of

MOST_COLUMNS, MOST_UNITS, ROWS_PER_WEIGHT = 10, 32, 20
KNOTS = 3
"""Of a link function."""
FIRST_TRIALS, LATER_TRIALS = 8, 36


def with_surface(sample: Sample, terms: Terms) -> Terms:
    """The terms, with a network for the return if they are crowded or call for a link."""
    inputs, rows = _inputs(terms), sample.columns.shape[1]
    units = min(MOST_UNITS, rows // (ROWS_PER_WEIGHT * len(inputs)))
    if not units or len(inputs) < 3:
        return terms
    outcome = sample.returns(residuals_of(sample, ())[1])
    values, known = (values_of(own, sample.columns) for own in (inputs, terms.terms))
    bands = np.eye(len(sample.bands), dtype=np.float32).repeat(np.diff(sample.edges), axis=1)
    links = _links(inputs, values, sample.outcomes[0])[:units]
    fixed = np.vstack([bands, values[1:]])
    network = Network(values, fixed, outcome / (outcome.std() or 1), links)
    is_needed = _gain(network, known) > chdtri(len(links), HINT)
    if _is_crowded(terms):
        others = np.random.default_rng(0).standard_normal((units, len(inputs)), np.float32)
        others[:, 1:] /= np.sqrt(len(inputs) / 2)
        whole = replace(network, weights=np.vstack([links, others])[:units]).improved(FIRST_TRIALS)
        # In the end each weight gains over one from noise alone. A real surface is soon halfway.
        if _gain(whole, known) > whole.weights.size / 2:
            network, is_needed = whole, True
    if not is_needed:
        return terms
    return replace(terms, surface=Surface(inputs, network.improved(LATER_TRIALS).weights))


def _gain(network: Network, known: Array) -> float:
    """The χ² of its units as they stand, beside the known features."""
    wider = replace(network, fixed=np.vstack([network.fixed, known]))
    left = replace(wider, weights=wider.weights[:0]).residual.var()
    return float(len(wider.outcome) * (left - wider.residual.var()) / max(left, FLOOR))


def _links(inputs: Sequence[Term], values: Array, outcome: Array) -> Array:
    """The weights of units that bend the outcome's linear fit, and the part of it due to steps."""
    fit = np.linalg.solve(values @ values.T + np.eye(len(values)), values @ outcome)
    is_step = np.array([any(factor.kind != "linear" for factor in term) for term in inputs])
    weights = []
    for score in (fit, fit * is_step)[: 1 + (is_step.sum() > 1)]:
        scaled = score * KNOTS / ((score @ values).std() or 1)
        knots = np.quantile(scaled @ values, (np.arange(KNOTS) + 0.5) / KNOTS)
        weights.append(scaled - np.outer(knots, np.eye(1, len(fit))))
    return np.vstack(weights).astype(np.float32)


def _inputs(terms: Terms) -> tuple[Term, ...]:
    """The constant, the columns that the terms use most, and a step of those used mostly so."""
    count, factors = terms.indices.shape[1], [factor for term in terms.terms for factor in term]
    shares = np.vstack([np.eye(count), terms.indices**2])
    shares /= shares.sum(axis=1, keepdims=True)
    uses = shares[[factor.column for factor in factors]].sum(axis=0)
    columns = [k for k in np.argsort(-uses, kind="stable")[:MOST_COLUMNS].tolist() if uses[k]]
    inputs: list[Term] = [(), *((Factor(k),) for k in columns)]
    for column in columns:
        own = [factor for factor in factors if factor.column == column]
        steps = [factor for factor in own if factor.kind in ("above", "below")]
        inputs += [(step,) for step in steps[:1] if 2 * len(steps) > len(own)]
    return tuple(inputs)


def _is_crowded(terms: Terms) -> bool:
    """Whether there are as many products as columns in them, so that some patch up others."""
    products = [own for term in terms.terms if len(own := {f.column for f in term}) > 1]
    return bool(products) and len(products) >= len(set().union(*products))
