"""How much the target's unlogged steps could change its value."""

import numpy as np

from cope.core.arrays import Array, divide
from cope.core.flow import END, LOST
from cope.core.stages import Concern, Confidence
from cope.errors import InputError
from cope.inference.influence import Flow
from cope.inference.interval import Gaps

WELL_LOGGED = 50
NOTABLE = 0.01


def find_gaps(flow: Flow, values: Array, value: float, confidence: Confidence) -> Gaps:
    """Let each unlogged step have any reward in the range, and lead to any logged state."""
    tally, criterion, unlogged = flow.tally, flow.criterion, flow.ratio.unlogged
    assumed = values[:LOST]
    ahead = criterion.gamma * assumed[tally.visits > 0]
    going, ending = tally.extremes
    given = confidence.outcome_range
    if criterion.is_sum:
        least, most = given or (
            min(going[0] + ahead.min(), ending[0]),
            max(going[1] + ahead.max(), ending[1]),
        )
        ends = least, most
    else:
        ends = given or (min(going[0], ending[0]), max(going[1], ending[1]))
        if tally.terminated.any():
            ahead = np.append(ahead, values[END])
        least, most = ends[0] + ahead.min() - value, ends[1] + ahead.max() - value
        # An action that a well-logged state never shows may also keep the chain in that state.
        share = divide(unlogged.sum(axis=1), flow.ratio.visits[:LOST]) * (
            tally.visits >= WELL_LOGGED
        )
        unlogged = unlogged / np.maximum(1 - share, 1e-9)[:, None]
    if ends[0] == ends[1] and not given and flow.ratio.notes.diagnostics["unlogged_mass"] > 0.25:
        raise InputError(
            "The policy often takes actions that the log does not show, and every logged reward "
            "is the same, so nothing bounds their outcome. Give outcome_range=(least, greatest)."
        )
    below, above = ((room.clip(0))[:, None] for room in (assumed - least, most - assumed))
    limits = max(value - ends[0], 0), max(ends[1] - value, 0)
    if criterion.is_sum:  # An episode can leave the log only once.
        limits = below.max(), above.max()
    # Two more rows reach to the value that an average would have if a trap has no exit after all.
    reach = np.outer(_trap_reach(flow, value), np.eye(1, unlogged.shape[1]))
    below, above = np.vstack([below, [[1], [0]]]), np.vstack([above, [[0], [1]]])
    return Gaps(np.vstack([unlogged, reach]), below, above, (float(limits[0]), float(limits[1])))


def _trap_reach(flow: Flow, value: float) -> Array:
    tally, traps = flow.tally, flow.ratio.traps
    if traps.max() < 0:
        return np.zeros(2)
    trap, mass = traps[tally.state] + 1, tally.count * flow.ratio.weights.clip(0)
    totals, earned = (np.bincount(trap, values)[1:] for values in (mass, mass * tally.reward))
    gaps = earned[totals > 0] / totals[totals > 0] - value
    return np.array([-gaps.min(initial=0), gaps.max(initial=0)])


def gap_concern(flow: Flow, widening: float, half_width: float) -> Concern | None:
    """A concern if unlogged steps are common, or make up much of the interval."""
    unlogged, labels = flow.ratio.unlogged, flow.tally.labels
    share = flow.ratio.notes.diagnostics["unlogged_mass"]
    if share < NOTABLE and widening <= 0.5 * half_width:
        return None
    state, action = np.unravel_index(np.argmax(unlogged), unlogged.shape)
    return Concern(
        "unlogged",
        f"At {share:.2%} of its steps the policy does something whose outcome is unlogged, most "
        f"often {labels.actions[action]!r} in the state {labels.describe(int(state))}. The "
        f"interval is {widening:.3g} wider for it, assuming that such outcomes lie within the "
        "range of the logged ones (or outcome_range). Keep the policy to logged actions, merge "
        "rare states, or log more.",
    )
