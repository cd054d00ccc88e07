"""A smooth surface over the columns that matter, as the units of a small network.

Such a surface is made of many products that are each too small to choose, but add up to a bias.
So its units are fitted all together.
"""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from cope.core.arrays import Array
from cope.core.conventions import HINT
from cope.states.learning.network import Network
from cope.states.learning.selection import Sample, residuals_of
from cope.states.learning.terms import Factor, Surface, Term, Terms, unit_scaled, values_of

MOST_COLUMNS, MOST_UNITS, ROWS_PER_WEIGHT = 10, 32, 20
LINK_UNITS = 4
"""So many begin as bends in the linear fit, which make a link function."""


def with_surface(sample: Sample, terms: Terms) -> Terms:
    """The terms, with a network for the return if they are crowded or call for a link."""
    inputs, rows = _inputs(terms), sample.columns.shape[1]
    units = min(MOST_UNITS, rows // (ROWS_PER_WEIGHT * len(inputs)))
    if not units or len(inputs) < 3:
        return terms
    returns, outcome = map(sample.returns, residuals_of(sample, ()))
    values = values_of(inputs, sample.columns)
    bands = np.eye(len(sample.bands), dtype=np.float32).repeat(np.diff(sample.edges), axis=1)
    weights = np.random.default_rng(0).standard_normal((units, len(inputs)), np.float32)
    weights[:, 1:] /= np.sqrt(len(inputs) / 2)
    weights[:LINK_UNITS] = _link(values, returns)[:units]
    fixed = np.vstack([bands, values[1:]])
    network = Network(values, fixed, outcome / (outcome.std() or 1), weights)
    if not _is_crowded(terms):
        network = replace(network, weights=weights[:LINK_UNITS])
        if not _explains_more(network, unit_scaled(values_of(terms.terms, sample.columns))):
            return terms
    return replace(terms, surface=Surface(inputs, network.fitted().weights))


def _explains_more(network: Network, known: Array) -> bool:
    """The likelihood ratio test of its units as they stand, beside the known features."""
    wider = replace(network, fixed=np.vstack([network.fixed, known]))
    plain = replace(wider, weights=wider.weights[:0])
    ratio = np.exp(chdtri(len(wider.weights), HINT) / len(wider.outcome))
    return bool(plain.residual.var() > ratio * wider.residual.var())


def _link(values: Array, outcome: Array) -> Array:
    """The weights of units that bend at quantiles of the outcome's linear fit."""
    fit = np.linalg.solve(values @ values.T + np.eye(len(values)), values @ outcome)
    fit *= LINK_UNITS / ((fit @ values).std() or 1)
    knots = np.quantile(fit @ values, (np.arange(LINK_UNITS) + 0.5) / LINK_UNITS)
    return np.asarray(fit - np.outer(knots, np.eye(1, len(fit))))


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
