"""Many actions share strength, as random effects about a few functions of the action."""

import numpy as np
from scipy.special import chdtri

from cope.core.arrays import Array
from cope.core.conventions import ALARM, HINT
from cope.core.endings import destination
from cope.core.transitions import Labels
from cope.logs.actions import action_functions
from cope.states.features import Features


def shared_functions(labels: Labels, rank: int) -> Array:
    """[action, ψ, j]: a curve in the action for the level, and a plainer one for each slope."""
    level, slopes = action_functions(labels)
    first, others = np.eye(rank)[None, :, :1], np.eye(rank)[None, :, 1:]
    return np.concatenate([np.kron(level[:, None], first), np.kron(slopes[:, None], others)], 2)


def likeness(features: Features, shared: Array, grams: Array) -> Array:
    """[block, ψ, ψ]: how many rows the shared fit is worth to each action.

    That is the noise's variance over the variance between actions. The latter comes from the
    moments of what the shared fit leaves, for the reward and the next state, and is taken a
    standard error high, so that a log which cannot tell shares little. The level has
    one variance and the slopes another, with more along any direction in which they stand out.
    An action that surely differs from the rest shares nothing.
    """
    log = features.transitions
    centred = log.reward - log.mean_reward
    usual = features.state_solve(features.state_totals(log.count * centred))
    going = destination(log) >= 0
    outcomes = np.stack([centred, log.terminated, features.following(np.append(usual, [0, 0]))], 1)
    # Where the sequel is unknown, the present state stands in for it.
    outcomes[:, 2] += ~going * ~log.terminated * features.state_values(usual)
    outcomes = outcomes[:, np.ptp(outcomes, axis=0) > 0]
    moments = features.totals(log.count[:, None] * outcomes).reshape(*grams.shape[:2], -1)

    flat, strata = shared.reshape(-1, shared.shape[2]), len(grams) // len(shared)
    mixed = (grams.reshape(strata, len(shared), *grams.shape[1:]) @ shared).reshape(
        strata, *flat.shape
    )
    inverse = np.linalg.inv(flat.T @ mixed + 1e-3 * np.eye(flat.shape[1]))
    sums = flat.T @ moments.reshape(strata, len(flat), -1)
    left = moments - (mixed @ inverse @ sums).reshape(moments.shape)
    explained = (sums * (inverse @ sums)).sum(axis=(0, 1))
    freedom = max(log.rows - strata * flat.shape[1], 1)
    noise = (log.count @ outcomes**2 - explained).clip(1e-9 * explained) / freedom

    # Each block's information, less what the shared fit has used of it.
    sizes = grams.diagonal(axis1=1, axis2=2) - ((mixed @ inverse) * mixed).sum(2).reshape(
        len(grams), -1
    )
    seen = sizes > 1e-2
    scores = left * seen[:, :, None] / np.sqrt(sizes.clip(1e-2)[:, :, None] * noise)
    squares, unlikely = np.square(scores), HINT / len(shared)
    is_odd = (squares[:, 0] > chdtri(1, unlikely)).any(axis=1)
    is_odd |= (
        squares[:, 1:].sum(axis=1)
        > chdtri(seen[:, 1:].sum(axis=1, keepdims=True).clip(1), unlikely)
    ).any(axis=1)

    variance = np.zeros(grams.shape[1:])
    for own in (slice(1), slice(1, None)):
        count = np.count_nonzero(seen[:, own])
        # An odd one counts as if it were just at the limit, so that many still raise the variance.
        excess = (
            squares[:, own].clip(max=chdtri(1, unlikely)).sum(axis=(0, 1)).max(initial=0) - count
        )
        total = sizes[:, own].clip(1e-2).sum() or 1
        np.fill_diagonal(variance[own, own], (max(excess, 0) + np.sqrt(2 * count) + 1) / total)
    for own in np.moveaxis(scores[:, 1:], 2, 0) if grams.shape[1] > 1 else ():
        _, values, directions = np.linalg.svd(own, full_matrices=False)
        stands_out = values > np.sqrt(own.shape).sum()  # The edge of pure noise's spectrum.
        lengths = (values[stands_out] ** 2 - len(own)) / sizes[:, 1:].clip(1e-2).mean(axis=1).sum()
        variance[1:, 1:] += (directions[stands_out].T * lengths) @ directions[stands_out]
    return np.asarray(
        np.linalg.inv(variance) * ~is_odd[:, None, None] + ALARM * np.eye(len(variance))
    )
