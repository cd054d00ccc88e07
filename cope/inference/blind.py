"""Weights and errors for a posterior that leaves the next state out.

Then β would carry only part of U's effect into the chain. Instead R + γ h(s') is one outcome, and
one set of balancing weights, possibly signed, serves both the reward and the chain.
"""

import numpy as np

from cope.core.arrays import Array, divide, sum_by
from cope.core.flow import routes
from cope.core.stages import Confidence
from cope.core.tally import Tally, per_log, without_confounder
from cope.inference.centre import Centre, error_terms, leverage
from cope.inference.influence import Flow, RatioInfluence
from cope.inference.interval import NO_RANGE
from cope.inference.rewards import pair_cells
from cope.inference.ridge import Balance


def cell_mass(tally: Tally, mass: Array) -> Array:
    """The logged pairs' rows of an array [s, a, u]."""
    return np.asarray(mass[tally.support.sum(axis=2) > 0])


def choose_ridges(tally: Tally, mass: Array) -> Array:
    """Bias and noise both scale with the outcome's spread, so no outcome is needed to choose."""
    cells = pair_cells(tally)
    return Balance(cells, cell_mass(tally, mass), np.ones(cells.size), NO_RANGE, 0, 0.95).ridges()


@per_log
def _stand_ins(tally: Tally) -> tuple[Array, Array]:
    """Each row's boost, and its share of its cell's rows that have a next state."""
    boost, cell = routes(without_confounder(tally)).boost[:, 0], pair_cells(tally).cell
    going = (boost > 0) & ~tally.terminated
    return boost, divide(going, np.bincount(cell, tally.count * going)[cell])


def carried(tally: Tally, weights: Array) -> Array:
    """The mass that each group carries onward. A cut row's goes to the others of its cell."""
    (boost, share), cell = _stand_ins(tally), pair_cells(tally).cell
    left = np.bincount(cell, tally.count * weights * (1 - boost))[cell]
    return np.asarray(tally.count * (weights * boost + left * share))


def future(tally: Tally, ahead: Array) -> Array:
    """The values Y with Σ carried × ahead = Σ weights × Y over the rows."""
    (boost, share), cell = _stand_ins(tally), pair_cells(tally).cell
    usual = np.bincount(cell, tally.count * share * ahead)[cell]
    return np.asarray(usual + boost * (ahead - usual))


def blind_centre(flow: Flow, ridges: Array, confidence: Confidence) -> Centre:
    tally, ratio, cells = flow.tally, flow.ratio, pair_cells(flow.tally)
    model, weights = cells.model(ridges), ratio.weights / tally.rows
    earned = model.weights(cell_mass(tally, ratio.choice)) * tally.count * tally.reward
    values = flow.values(sum_by(tally.state, earned, tally.shape[0]))
    ahead = future(tally, flow.ahead(values))
    outcome, mass = tally.reward + ahead, cell_mass(tally, ratio.mass)
    means, worth = model.fit(outcome), np.zeros(tally.shape)
    worth[tally.support.sum(axis=2) > 0] = means
    residual = outcome - model.at_rows(means)

    variance, pooled = cells.variance(outcome, tally.scatter)
    balance = Balance(cells, mass, variance, NO_RANGE, 0, confidence.level)
    imbalance = balance.imbalance(model, weights)
    within = ahead - (sum_by(cells.cell, tally.count * ahead, cells.size) / cells.rows)[cells.cell]
    imbalance = imbalance.with_future(np.sqrt(tally.count / tally.rows) * within, pooled**0.5)
    slope = flow.prior_slope(worth)
    moved = RatioInfluence(
        flow.prior_influence(worth), 0 * weights, flow.start_influence(values), 0.0, values
    )
    hidden = weights * np.sqrt(pooled * leverage(cells, ridges))
    terms = error_terms(flow, weights, residual, hidden, moved, imbalance, confidence)
    sensitivity = (
        model.inverse(mass)[cells.cell] * residual[:, None] - weights[:, None] * means[cells.cell]
    )
    return Centre(weights, terms, balance.lasting_bias(), sensitivity + slope)
