"""The interval's centre: weights that rest on no kernel, with all their sources of error."""

from dataclasses import dataclass

import numpy as np

from cope.core.arrays import Array, apply, dots, sum_by
from cope.core.stages import Confidence
from cope.core.tally import Tally, per_log
from cope.inference.cells import Cells
from cope.inference.gaps import find_gaps
from cope.inference.influence import Flow, RatioInfluence, ratio_influence
from cope.inference.interval import ErrorTerms, Imbalance, Influence
from cope.inference.linear import outcomes
from cope.inference.rewards import pair_cells, reward_shape, triple_cells
from cope.inference.ridge import RIDGES, Balance

BALANCED = Imbalance(np.zeros((0, 1)), np.zeros((0, 1)), 0.0)


@dataclass(frozen=True, eq=False)
class Centre:
    weights: Array
    """Scaled so that Σ w R is the estimate."""
    terms: ErrorTerms
    lasting_bias: float = 0.0
    """The part of the bias bound that more rows would leave as it is."""
    sensitivity: Array | None = None
    """[group, u]: the estimate's derivative in a row's posterior, if that may have been fitted."""


def find_centre(flow: Flow, confidence: Confidence) -> Centre:
    tally, shape = flow.tally, reward_shape(flow.tally)
    weights = flow.ratio.weights / tally.rows
    imbalance, lasting = BALANCED, 0.0
    if shape.kind == "determined":
        fitted, hidden = tally.reward[:, None], np.zeros(len(weights))
    else:
        cells, effect, variance, pooled = _reward_cells(tally)
        ridges = RIDGES[-1:]
        if tally.is_confounded:
            mass = sum_by(cells.cell, tally.count[:, None] * flow.shares, cells.size)
            pilot = _cell_fit(tally, cells, effect, ridges)
            rest = ratio_influence(flow, pilot).variance(tally)
            balance = Balance(cells, mass, variance, reward_span(tally), rest, confidence.level)
            if shape.kind == "additive":
                ridges, weights = balance.with_next_state(outcomes(tally), weights)
            else:
                ridges = balance.ridges()
                weights = cells.model(ridges).weights(mass)
            imbalance, lasting = (
                balance.imbalance(cells.model(ridges), weights),
                balance.lasting_bias(),
            )
        fitted = _cell_fit(tally, cells, effect, ridges)
        hidden = weights * np.sqrt(pooled * leverage(cells, ridges))
    moved = ratio_influence(flow, fitted)
    residual = tally.reward - dots(tally.posterior, fitted)
    terms = error_terms(flow, weights, residual, hidden, moved, imbalance, confidence)
    return Centre(weights, terms, lasting)


def error_terms(
    flow: Flow,
    weights: Array,
    residual: Array,
    hidden: Array,
    moved: RatioInfluence,
    imbalance: Imbalance,
    confidence: Confidence,
) -> ErrorTerms:
    value = flow.tally.mean(weights) * flow.tally.rows
    offset = weights * residual + moved.offset
    influence = Influence(
        weights, offset, np.stack([hidden, moved.hidden], axis=1), moved.start, moved.thin
    )
    return ErrorTerms(value, influence, imbalance, find_gaps(flow, moved.values, value, confidence))


def leverage(cells: Cells, ridges: Array) -> Array:
    """The share of a row's own noise that its cell's fit absorbs."""
    inverse = cells.inverse(ridges).take(cells.cell, axis=0)
    return dots(cells.posterior, apply(inverse, cells.posterior))


def reward_span(tally: Tally) -> float:
    return float(tally.extremes[:, 1].max() - tally.extremes[:, 0].min())


@per_log
def _reward_cells(tally: Tally) -> tuple[Cells, Array, Array, float]:
    """The cells, ĝ, and the variance of R − ĝ in each cell and pooled."""
    shape = reward_shape(tally)
    cells, effect = pair_cells(tally), shape.next_effect
    if shape.kind == "interacting":
        cells, effect = triple_cells(tally), np.zeros(len(effect))
    return cells, effect, *cells.variance(tally.reward - effect, tally.scatter)


def _cell_fit(tally: Tally, cells: Cells, effect: Array, ridges: Array) -> Array:
    """[group, u]: μ̂(cell, u) + ĝ(s')."""
    means = cells.model(ridges).fit(tally.reward - effect)
    fitted: Array = means.take(cells.cell, axis=0) + effect[:, None]
    return fitted
