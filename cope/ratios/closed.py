"""Keep sets of states that the logged chain never leaves from capturing all of its mass."""

from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from cope.core.arrays import Array, sum_by
from cope.core.criteria import Criterion
from cope.core.flow import routes
from cope.core.tally import Tally

WELL_LOGGED = 100


def exit_chances(
    tally: Tally, moves: Any, choice: Array, criterion: Criterion
) -> tuple[Array, Array]:
    """For each state, the chance of an exit that the log has missed; and its class.

    A closed class whose N rows never left it gets 1 / (N + 1), unless it is clearly the chain's
    one recurrent class. A discounted sum is safe without.
    """
    states = tally.shape[0]
    if criterion.name == "discounted":
        return np.zeros(states), np.zeros(states, int)
    count, component = connected_components(moves, connection="strong")
    rows = sum_by(component[:states], tally.visits, count)
    origin = np.repeat(component, np.diff(moves.indptr))
    closed = rows > 0
    closed[origin[origin != component.take(moves.indices)]] = False
    only = int(np.argmax(closed)) if closed.sum() == 1 and not criterion.is_sum else None
    if not closed.any() or (only is not None and rows[only] >= 0.9 * tally.rows):
        return np.zeros(states), np.zeros(states, int)
    evidence = sum_by(component[:states], (tally.support * (choice > 0)).sum(axis=(1, 2)), count)
    if only is not None and evidence[only] >= WELL_LOGGED:
        leaves = (component[tally.state] == only) & (component[routes(tally).node] != only)
        if leaves.any():  # Other actions lead out, so it is the target that stays.
            return np.zeros(states), np.zeros(states, int)
    chances: Array = (closed / (evidence + 1))[component[:states]]
    return chances, component[:states]
