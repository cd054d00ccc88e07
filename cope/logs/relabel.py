"""Renumber a tally's states and actions within a larger vocabulary."""

from dataclasses import replace

import numpy as np

from cope.core.arrays import Array
from cope.core.tally import UNKNOWN, Labels, Tally


def relabel(tally: Tally, labels: Labels, states: Array, actions: Array) -> Tally:
    """`states` and `actions` give the place in `labels` of each of the tally's own."""
    return replace(
        tally,
        labels=labels,
        state=states[tally.state],
        action=actions[tally.action],
        next_state=np.append(states, UNKNOWN)[tally.next_state],
    )
