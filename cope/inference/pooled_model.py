"""Predict the pairs that went unlogged by chance.

A pair's value is modelled as an effect of its state, one of its action, and slopes in π_e and in
log π_b, since both policies tend to prefer good actions. The prediction is linear in the logged
pairs' values, so it amounts to a shift of their mass.
"""

from dataclasses import dataclass

import numpy as np

from cope.confounders.prior import action_chances, choices, prior
from cope.core.arrays import TINY, Array, divide, normalise
from cope.core.memory import remembered
from cope.inference.overlap import Overlap
from cope.states.features import Features


@dataclass(frozen=True, eq=False)
class Prediction:
    shift: Array
    """[state, action, u]: mass, with sum zero in each state, that undoes the fallback's bias."""
    borrowed: Array
    """[state, action]: all that each pair gained or lost, by the fallback and the shift."""
    mass: float
    """The target's visits to the predicted pairs."""


def predict_missing(
    features: Features, overlap: Overlap | None, mass: Array, wanted: Array
) -> Prediction | None:
    """None if nothing is missing by chance. Smooth features predict such pairs by themselves."""
    if overlap is None or overlap.log_propensity is None:
        return None
    missed = mass[:, None, None] * choices(features, wanted) * (overlap.missing & ~overlap.avoided)
    if np.abs(missed).sum() < TINY:
        return None
    moved = (missed.sum(axis=1, keepdims=True) * overlap.fallback - missed).sum(axis=2)
    shift = _shift(
        features, moved, np.stack([action_chances(features, wanted), overlap.log_propensity])
    )
    mix = normalise(prior(features).by_site[:, None] * (features.transitions.support > TINY))
    return Prediction(shift[:, :, None] * mix, moved + shift, float(missed.sum()))


def _shift(features: Features, moved: Array, trends: Array) -> Array:
    """The least shift that cancels what `moved` does to each action's total and to each trend."""
    weight, share = _weights(features)
    centred = trends - np.einsum("sa,ksa->ks", share, trends)[:, :, None]
    weighted = weight * centred
    mixed, squares = weighted.sum(axis=1), np.tensordot(weighted, centred, ((1, 2), (1, 2)))
    of_actions = np.diag(weight.sum(axis=0)) - weight.T @ share
    gram = np.block([[of_actions, mixed.T], [mixed, squares]])
    gram += weight.sum() / np.count_nonzero(weight) * np.eye(len(gram))  # A ridge of one pair.
    gap = -np.append(moved.sum(axis=0), np.tensordot(trends, moved))
    effects, slopes = np.split(np.linalg.solve(gram, gap), [-len(trends)])
    return np.asarray(
        weight * (effects - (share @ effects)[:, None]) + np.tensordot(slopes, weighted, 1)
    )


@remembered
def _weights(features: Features) -> tuple[Array, Array]:
    """Each logged pair's weight, by which thin states count most; and its share of its state's."""
    logged = features.block_rows.reshape(features.shape[:2]) > 0
    return divide(logged, features.site_rows[:, None]), normalise(logged)


def pair_variance(features: Features, q_values: Array, noise: float) -> float:
    """The variance of q[state, action] within a state. The pooled model leaves no more.

    Each pair's estimate adds `noise` over its rows to that, which is taken out.
    """
    weight, share = _weights(features)
    centred = q_values - (share * q_values).sum(axis=1, keepdims=True)
    freedom = weight * (1 - share)
    errors = divide(noise, features.block_rows.reshape(weight.shape))
    return max(float((weight * centred**2 - freedom * errors).sum() / max(freedom.sum(), TINY)), 0)
