"""A column with a long tail is joined by its normal scores.

Scaled by its standard deviation, the bulk of such a column is all but one point, whether the tail
is a laboratory value's or a code such as 9999.
"""

import numpy as np
from scipy.special import ndtri

from cope.core.arrays import Array
from cope.core.columns import with_derived
from cope.core.transitions import Transitions
from cope.states.points import SAMPLE, evenly

LEAST_SHARE = 0.8
"""Of a column's variance, that its normal scores must explain for it to go without them."""
KNOTS = 64


def with_ranks(log: Transitions) -> Transitions:
    if log.features is None or log.next_features is None:
        return log
    entering = log.entrants.features if log.entrants else None
    places = [own for own in (log.features, log.next_features, entering) if own is not None]
    found: dict[str, list[Array]] = {}
    for column, name in enumerate(log.labels.features):
        if name not in log.labels.levels and (curve := _scores(log.features[:, column])):
            found[f"rank of {name}"] = [np.interp(own[:, column], *curve) for own in places]
            for own in found[f"rank of {name}"]:
                own[np.isnan(own)] = 0  # A blank has its own flag.
    return with_derived(log, found) if found else log


def _scores(column: Array) -> tuple[Array, Array] | None:
    """Knots and their normal scores, or None if those are nearly linear in the values."""
    sample = column[evenly(len(column), 2 * SAMPLE)]
    values, counts = np.unique(sample[~np.isnan(sample)], return_counts=True)
    if len(values) < 3:
        return None
    scores = ndtri((counts.cumsum() - counts / 2) / counts.sum())
    (_, mixed), (_, square) = np.cov(values, scores, fweights=counts)
    # The sample may miss a few extreme values, so the variance is that of the whole column.
    if mixed**2 > LEAST_SHARE * square * max(np.nanvar(column), np.nanvar(sample)):
        return None
    knots = np.unique(scores.searchsorted(np.linspace(scores[0], scores[-1], KNOTS)))
    return values[knots], scores[knots]
