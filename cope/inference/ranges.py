"""How far an outcome can lie from what the log happened to show."""

import numpy as np
from scipy.special import expit, logit, stdtrit

from cope.core.arrays import TINY
from cope.core.conventions import FEW_ROWS
from cope.core.criteria import Criterion
from cope.core.endings import LOST
from cope.core.pooling import fourth_moment
from cope.core.stages import Confidence
from cope.core.transitions import Transitions
from cope.inference.flow import Flow
from cope.inference.influence import Evaluation
from cope.inference.interval import Sides


def known_range(
    transitions: Transitions, criterion: Criterion, confidence: Confidence
) -> Sides | None:
    """The outcome's range in the value's units: as given, or as a yes/no reward implies."""
    if confidence.outcome_range is not None:
        return float(confidence.outcome_range[0]), float(confidence.outcome_range[1])
    only_at_ends = transitions.terminated.any() and transitions.extremes[0, 1] <= 0
    return (0.0, 1.0) if transitions.is_yes_no and (only_at_ends or not criterion.is_sum) else None


def limits_and_reach(
    flow: Flow, value: float, std_error: float, confidence: Confidence
) -> tuple[Sides, Sides]:
    """The least and greatest possible value, and how far a rare outcome can lie to each side."""
    transitions, criterion = flow.features.transitions, flow.criterion
    (least, most), mean = transitions.reward_range, transitions.mean_reward
    known = known_range(transitions, criterion, confidence)
    if known is not None and not criterion.is_sum:
        known = min(known[0], least), max(known[1], most)
    elif known is not None and confidence.outcome_range is not None:
        # A range that the logged returns clearly leave can speak only of unlogged actions.
        known = known if known[0] - 3 * std_error <= value <= known[1] + 3 * std_error else None
    if known is not None:
        inside = float(np.clip(value, *known))
        return known, (inside - known[0], known[1] - inside)
    if transitions.is_yes_no:
        return (0.0, 1 / (1 - criterion.gamma) if criterion.gamma < 1 else np.inf), (mean, 1 - mean)
    # √(E R⁴ / E R²) about the mean is the size of a rare event, where those dominate.
    size = float(np.sqrt(fourth_moment(transitions) / (transitions.reward_variance or 1)))
    return (-np.inf, np.inf), (min(size, max(mean - least, 0)), min(size, max(most - mean, 0)))


def slow_mixing(
    flow: Flow, found: Evaluation, std_error: float, freedom: float, level: float
) -> tuple[Sides, float]:
    """Factors on the standard error of an average that few moves decide, and the relaxation time.

    If the chain seldom crosses between its parts, h is mostly its slowest mode: each part's excess
    reward, times the relaxation time. The value is then a mix of the parts' rewards whose odds are
    a ratio of rare counts. So its error is symmetric on the logit scale, and not on its own.
    """
    if flow.criterion.is_sum or freedom >= 2 * FEW_ROWS or not std_error:
        return (1.0, 1.0), 0.0
    mass = flow.mass.clip(0) / flow.mass.clip(0).sum()
    h = flow.features.state_values(found.values[:LOST])
    h = h - mass @ h
    relaxation = mass @ h**2 / max(mass @ (h * found.rewards), 1e-300)
    if not relaxation >= FEW_ROWS:
        return (1.0, 1.0), 0.0
    low, high = -h[mass > TINY].min() / relaxation, h[mass > TINY].max() / relaxation
    share, plain = low / (low + high), stdtrit(freedom, (1 + level) / 2) * std_error
    reached = expit(logit(share) + np.array([-1, 1]) * plain * (1 / low + 1 / high))
    below, above = (np.abs(reached - share) * (low + high) / plain).clip(1)
    return (float(below), float(above)), float(relaxation)
