"""A test that U is drawn afresh at each step.

If it is, a row's posterior less P(u | s) has mean zero given all earlier rows.
"""

import numpy as np
from scipy.special import ndtr

from cope.confounders.prior import prior
from cope.core.arrays import TINY, dots, sum_by
from cope.core.conventions import ALARM
from cope.core.memory import remembered
from cope.core.pooling import clusters, successions
from cope.core.stages import Concern
from cope.states.features import Features

VISIBLE = 0.01
"""Smaller correlations than this can come from rounding the posterior to two decimals."""


@remembered
def persistence(features: Features) -> Concern | None:
    """A concern if the posteriors within a trajectory are correlated."""
    transitions = features.transitions
    if not transitions.is_confounded or not len(pairs := successions(transitions)):
        return None
    innovation = prior(features).innovation
    innovation = innovation if transitions.draws is None else innovation[:, 1:2]
    found, squares = clusters(transitions), dots(innovation, innovation)
    variance = transitions.count @ squares / transitions.rows
    if variance < TINY:
        return None
    neighbours = dots(*innovation[pairs.T])
    sums, own, lengths = (
        sum_by(found.cluster, (found.count * values.take(found.group, axis=0).T).T, found.size)
        for values in (innovation, squares, np.ones(len(squares)))
    )
    # Products of successive rows, and of all pairs of rows in a trajectory.
    for products, count in (
        (neighbours, len(neighbours)),
        (dots(sums, sums) - own, lengths @ (lengths - 1)),
    ):
        score = abs(products.sum()) / np.sqrt(products @ products + 1e-300)
        correlation = products.sum() / max(count, 1) / variance
        if 2 * ndtr(-score) < ALARM and abs(correlation) > VISIBLE:
            return Concern(
                "confounder_persists",
                "The confounder seems to persist within trajectories: the posteriors of a "
                f"trajectory's rows have correlation {correlation:.2f}. The method assumes that "
                "it is drawn afresh at each step (iid), so the interval may miss and verdicts "
                "are withheld. Add what persists to the state, if it was recorded.",
                withholds_verdict=True,
            )
    return None
