"""Where each row leads, and who stands in for the rows whose sequel was not recorded.

A chain has two nodes after its states, and a pass through either takes no time. END takes the
terminations. LOST takes the rows that lead to a state with no rows of its own, and continues
from a random logged state.
"""

import numpy as np

from cope.core.arrays import Array, divide
from cope.core.memory import remembered
from cope.core.transitions import UNKNOWN, Transitions

LOST, END = -2, -1


@remembered
def destination(transitions: Transitions) -> Array:
    """For each group: the label of its next state, LOST or END."""
    following = transitions.next_state
    logged = (following != UNKNOWN) & (transitions.visits > 0).take(following)
    return np.where(transitions.terminated, END, np.where(logged, following, LOST))


@remembered
def censored(transitions: Transitions) -> Array:
    """The groups whose episode went on, in a state that the log does not give."""
    return np.asarray((transitions.next_state == UNKNOWN) & ~transitions.terminated)


@remembered
def censoring_weight(transitions: Transitions) -> Array | None:
    """One over the chance that a row's sequel is seen, and zero if it is not. None if all are.

    An ending is always seen, so only the rows that went on stand in for the censored ones.
    """
    cut = censored(transitions)
    if not cut.any():
        return None
    going = ~cut & ~transitions.terminated
    seen, unseen = (
        transitions.at_cell(transitions.by_cell(transitions.count * rows)) for rows in (going, cut)
    )
    return np.where(cut & (seen > 0), 0.0, 1 + going * divide(unseen, seen))
