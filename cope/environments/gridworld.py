"""A gridworld with a wind that the logging agent felt and nobody recorded."""

import numpy as np

from cope.core.arrays import Array
from cope.environments.tabular import TabularEnvironment
from cope.environments.world import TabularWorld, check_shares
from cope.errors import InputError

MOVES = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])
"""East, south, west and north, as steps in (row, column)."""
EAST, SOUTH, WEST = 0, 1, 2


def gridworld(
    side: int = 5,
    confounding: float = 1.0,
    behavior: float = 0.5,
    target: float = 0.2,
    noise: float = 0.5,
    episodic: bool = False,
    posterior_error: float = 0.0,
) -> TabularEnvironment:
    """Walk from the north-west corner to the south-east one, and start again.

    A step costs 1, and a step from the goal earns 10. A west-blowing wind (U = 1) often pushes
    the agent back, and makes going east cost more. The logging agent goes south when it blows.

    Args:
        behavior, target: The chance that each policy moves at random.
        episodic: Whether the step from the goal ends the episode.
    """
    if not isinstance(side, int) or not 2 <= side <= 300:
        raise InputError(f"side must be a whole number from 2 to 300, not {side!r}.")
    check_shares(confounding=confounding, behavior=behavior, target=target)
    states = side * side
    place = np.stack(np.divmod(np.arange(states), side), axis=1)
    successor = (place[:, None] + MOVES).clip(0, side - 1) @ [side, 1]
    successor[-1] = 0
    chance = np.full((states, 4, 2, 4), 0.025) + 0.9 * np.eye(4)[:, None, :]
    gust = 0.4 * confounding
    chance[:, :, 1] = (1 - gust) * chance[:, :, 1] + gust * np.eye(4)[WEST]
    reward = np.full((states, 4, 2, 1), -1.0)
    reward[:, EAST, 1] -= 2 * confounding
    reward[-1] = 10

    def policy(random: float, east_in_calm: float, east_in_wind: float) -> Array:
        east = np.tile([east_in_calm, east_in_wind], (states, 1))
        east[place[:, 0] == side - 1], east[place[:, 1] == side - 1] = 1, 0
        table = np.full((states, 4, 2), random / 4)
        table[:, EAST] += (1 - random) * east
        table[:, SOUTH] += (1 - random) * (1 - east)
        return table

    world = TabularWorld(
        prior=np.array([0.6, 0.4]),
        start=np.eye(1, states)[0],
        behavior=policy(behavior, 0.5 + confounding / 2, 0.5 - confounding / 2),
        chance=chance,
        reward=reward,
        successor=successor[:, None, None, :],
        terminal=(episodic & (np.arange(states) == states - 1))[:, None, None, None],
        noise=noise,
    )
    return TabularEnvironment(world, policy(target, 0.8, 0.8), posterior_error)
