"""The long-run average of a chain that seldom crosses between its parts.

Then h is mostly the slowest mode: each part's excess reward, times the relaxation time. The value
is a mix of the parts' rewards, whose odds are a ratio of rare counts.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit, gammaincinv, logit, ndtri, stdtrit

from cope.core.arrays import TINY, normalise
from cope.core.conventions import FEW_ROWS, HINT
from cope.core.endings import LOST
from cope.core.stages import Concern
from cope.inference.concerns import mixing_concern
from cope.inference.flow import Flow
from cope.inference.influence import Evaluation
from cope.inference.interval import Errors, Rare


def with_rare_moves(
    flow: Flow, found: Evaluation, errors: Errors, level: float
) -> tuple[Errors, Concern | None]:
    """Allow for moves that the log missed. Also gives a concern, if crossings are few."""
    history = flow.features.transitions.history
    if flow.criterion.is_sum or (history and (history.restarts or history.switching is not None)):
        return errors, None
    features, transitions = flow.features, flow.features.transitions
    logged, mass = features.site_rows / transitions.rows, normalise(flow.mass.clip(0))
    h = features.state_values(found.values.first[:LOST])
    apart, centred = (h - mass @ h) * (logged > 0), (h - logged @ h) * (logged > 0)
    low, high = -apart.min(), apart.max()
    if min(low, high) < 0 or logged @ centred**2 <= TINY * transitions.reward_variance:
        return errors, None
    # A rare move counts for all that follows from it. √(E h⁴ / E h²) is the size of a rare one.
    size = np.sqrt(logged @ np.square(apart * apart) / (logged @ apart**2 or 1))
    reach, variance = np.minimum([low, high], size), logged @ centred**2
    relaxation = variance / max(logged @ (centred * found.rewards), variance / transitions.rows)
    seen = transitions.rows * variance / (low + high) ** 2 / relaxation
    crossings = max(seen, 1)
    slow = relaxation >= FEW_ROWS > crossings
    # Few crossings tell the relaxation time only roughly, so take a Poisson count's lower limit.
    below, above = reach * (crossings / gammaincinv(crossings, 1 - level) if slow else 1)
    moves = Rare(flow.ratio.weights / transitions.rows, (below, above))
    errors = replace(errors, rare={**errors.rare, "moves": moves})
    if not slow:
        return errors, None
    # The error of a ratio of counts is symmetric on the logit scale, and not on the value's.
    std_error, freedom = errors.influence.spread(transitions)
    plain = max(stdtrit(freedom, (1 + level) / 2) * std_error * relaxation / (low + high), 1e-12)
    share = np.clip(low / (low + high), 1e-12, 1 - 1e-12)
    ends = expit(logit(share) + np.array([-1, 1]) * plain / (share * (1 - share)))
    down, up = (np.abs(ends - share) / plain).clip(1)
    # The value lies between the parts' own rewards, and each part has at least a few rows.
    margin = ndtri((1 + level) / 2) * np.sqrt(transitions.reward_variance / FEW_ROWS)
    tail = min(FEW_ROWS / 2 / transitions.rows, HINT)
    least, most = np.quantile(
        found.rewards, [tail, 1 - tail], weights=logged, method="inverted_cdf"
    )
    limits = max(least - margin, errors.limits[0]), min(most + margin, errors.limits[1])
    return replace(errors, stretch=(down, up), limits=limits), mixing_concern(
        float(relaxation), float(seen)
    )
