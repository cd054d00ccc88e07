"""What a continuous log can show to be wrong."""

import numpy as np
from scipy.special import chdtrc

from cope.continuous.design import Design
from cope.continuous.transitions import FeatureRatio
from cope.core.stages import Concern
from cope.core.tally import Tally
from cope.inference.assumptions import ALARM, persistence_of, state_concern
from cope.inference.gaps import NOTABLE

VISIBLE_SHARE = 1e-3


def assumption_concerns(design: Design) -> tuple[Concern | None, ...]:
    """The tests of an iid confounder, on the posterior mean of its first feature."""
    tally = design.tally
    if design.shape[2] == 1:
        return ()
    surprise = design.mean[:, 1:2] - tally.count @ design.mean[:, 1] / tally.rows
    score = design.state_moments(surprise)[1:, 0]
    spread = design.state_moments(design.state, surprise[:, 0] ** 2)[1:, 1:]
    statistic = score @ np.linalg.lstsq(spread, score)[0] if len(score) else 0.0
    share = score @ score / tally.rows**2
    depends = len(score) and chdtrc(len(score), statistic) < ALARM and share > VISIBLE_SHARE
    return persistence_of(tally, surprise), state_concern(share**0.5) if depends else None


def region_concern(tally: Tally, ratio: FeatureRatio, unlogged: float) -> Concern | None:
    """Weights that extrapolate have large negative parts, which cancel."""
    negative = tally.count @ (-ratio.weights).clip(0) / abs(tally.count @ ratio.weights)
    negative = negative if tally.uses_next_state else 0.0
    if unlogged < 3 * NOTABLE and negative < 0.5:
        return None
    return Concern(
        "unlogged",
        "The policy takes actions or reaches states that lie outside the logged region, so the "
        "estimate extrapolates. The interval is widened, and verdicts are withheld. Evaluate a "
        "policy closer to the logged one, or log more widely.",
        withholds_verdict=True,
    )
