"""How much of each action a log shows near each numeric state."""

from typing import TYPE_CHECKING

import numpy as np

from cope.core.arrays import Array, dots
from cope.core.memory import remembered

if TYPE_CHECKING:
    from cope.states.smooth import Smooth


@remembered
def propensity(features: Smooth) -> tuple[Array, Array]:
    """P(a | s) by least squares [site, action], and the most that its standard error can be."""
    variance = np.empty(len(features.site))
    for block, rows, state in features.batches():
        variance[rows] = dots(state @ features.state_inverses[block // features.actions], state) / 4
    taken = np.concatenate(features.grams[:, :, 0].swapaxes(1, 2))
    return features.state_values(features.state_solve(taken)), np.sqrt(variance.clip(0))[:, None]


def action_leverages(features: Smooth, least: float) -> Array:
    """[site, action]: the variance of each action's fit at each state, for unit noise.

    It is zero where it is sure to be under `least`.
    """
    actions, inverses = features.actions, features.inverses
    leverages = np.zeros((len(features.site), actions))
    largest = np.linalg.eigvalsh(inverses)[:, -1]
    for block, rows, state in features.batches():
        sizes, first = dots(state, state), block - block % actions
        for action in range(actions):
            far = sizes * largest[first + action] >= least
            leverages[rows[far], action] = dots(state[far] @ inverses[first + action], state[far])
    return leverages
