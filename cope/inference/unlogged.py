"""How much the steps that the log cannot show could change the target's value."""

import numpy as np

from cope.core.arrays import Array, divide
from cope.core.conventions import FEW_ROWS
from cope.core.endings import END, LOST
from cope.core.stages import Confidence
from cope.errors import InputError
from cope.inference.concerns import NOTABLE
from cope.inference.flow import Flow
from cope.inference.interval import Unlogged
from cope.inference.ranges import known_range


def worst_cases(
    flow: Flow, values: Array, value: float, confidence: Confidence
) -> dict[str, Unlogged]:
    ratio, found = flow.ratio, {}
    if ratio.unlogged is not None:
        found["steps"] = _steps(flow, ratio.unlogged, values, value, confidence)
    if ratio.traps is not None and ratio.traps.max() >= 0:
        found["traps"] = _traps(flow, ratio.traps, value)
    return found


def _steps(
    flow: Flow, visits: Array, values: Array, value: float, confidence: Confidence
) -> Unlogged:
    """Let each such step have any reward in the range, and lead to any logged state."""
    features, criterion, transitions = flow.features, flow.criterion, flow.features.transitions
    assumed = features.state_values(values[:LOST])
    ahead = criterion.gamma * assumed[features.site_rows > 0]
    known, (going, ending) = known_range(transitions, criterion, confidence), transitions.extremes
    if criterion.is_sum:
        least, most = ends = known or (
            min(going[0] + ahead.min(), ending[0]),
            max(going[1] + ahead.max(), ending[1]),
        )
    else:
        ends = known or transitions.reward_range
        if transitions.terminated.any():
            ahead = np.append(ahead, values[END])
        least, most = ends[0] + ahead.min() - value, ends[1] + ahead.max() - value
        # An action that a well-logged state never shows may also keep the chain in that state.
        share = divide(visits.sum(axis=1), flow.mass) * (features.site_rows >= FEW_ROWS)
        visits = visits / np.maximum(1 - share, 1e-9)[:, None]
    if ends[0] == ends[1] and not known and flow.ratio.notes.diagnostics["unlogged_mass"] > NOTABLE:
        raise InputError(
            "The policy takes actions that the log does not show, and every logged reward is "
            "the same, so nothing bounds their outcome. Give outcome_range=(least, greatest)."
        )
    below, above = (room.clip(0)[:, None] for room in (assumed - least, most - assumed))
    if criterion.is_sum:  # An episode can leave the log only once.
        return Unlogged(visits, below, above, (float(below.max()), float(above.max())))
    return Unlogged(visits, below, above, (max(value - ends[0], 0), max(ends[1] - value, 0)))


def _traps(flow: Flow, traps: Array, value: float) -> Unlogged:
    """Reach to the value that an average would have if a trap has no exit after all."""
    transitions = flow.features.transitions
    trap, mass = traps[transitions.state] + 1, transitions.count * flow.ratio.weights.clip(0)
    totals, earned = (np.bincount(trap, own)[1:] for own in (mass, mass * transitions.reward))
    gaps = earned[totals > 0] / totals[totals > 0] - value
    return Unlogged(np.array([-gaps.min(initial=0), gaps.max(initial=0)]), *np.eye(2))
