"""One level for all of a comparison's verdicts together."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.special import ndtr

from cope.core.transitions import Transitions
from cope.inference.interval import Errors

DRAWS = 20_000
"""Enough to put the joint level within about 0.002 of the one asked for."""


def pairwise_level(estimates: Sequence[Errors], transitions: Transitions, level: float) -> float:
    """The level for each difference at which all of them together have `level` (max-t).

    The differences' variances fix the estimates' joint distribution, up to an error that all share.
    """
    estimates = sorted(estimates, key=lambda errors: errors.centre)  # Their order is then moot.
    size = len(estimates)
    apart = np.zeros((size, size))
    for i, j in combinations(range(size), 2):
        difference = estimates[i].influence - estimates[j].influence
        apart[i, j] = apart[j, i] = difference.spread(transitions)[0] ** 2
    if size < 3 or not apart.any():
        return level
    centring = np.eye(size) - 1 / size
    variances, directions = np.linalg.eigh(-centring @ (apart / apart.max()) @ centring / 2)
    root = (directions * np.sqrt(variances.clip(0))) @ directions.T
    errors, largest = (
        root @ np.random.default_rng(0).standard_normal((size, DRAWS)),
        np.zeros(DRAWS),
    )
    for i, j in combinations(range(size), 2):
        if apart[i, j] > 1e-12 * apart.max():
            score = np.abs(errors[i] - errors[j]) / np.linalg.norm(root[i] - root[j])
            np.maximum(largest, score, out=largest)
    return max(level, float(2 * ndtr(np.quantile(largest, level)) - 1))
