"""C-ModelWin, the confounded three-state problem of Bennett, Kallus, Li and Mousavi (2021)."""

import numpy as np

from cope.core.arrays import Array
from cope.environments.tabular import TabularEnvironment
from cope.environments.world import TabularWorld
from cope.errors import InputError, unknown

U = np.array([0.1, 0.2])
VARIANTS = ("corrected", "printed")


def modelwin(
    behavior: float = 0.7,
    target: float = 0.1,
    variant: str = "corrected",
    posterior_error: float = 0.0,
) -> TabularEnvironment:
    """A policy takes action 1 with probability `behavior` + U or `target` + U.

    In the `printed` variant, action 1 reaches the winning state with probability 0.3 − U, as in
    the paper's text. The paper's figures need 0.3 + U.
    """
    if variant not in VARIANTS:
        raise unknown("variant", variant, VARIANTS)
    wins = np.array([0.7 + U, 0.3 + U if variant == "corrected" else 0.3 - U])
    chance = np.zeros((3, 2, 2, 3))
    chance[0, :, :, 1], chance[0, :, :, 2], chance[1:, :, :, 0] = wins, 1 - wins, 1
    reward = np.array([0, 1, -1])[:, None, None, None] * (10 + 20 * U)[:, None]
    world = TabularWorld(
        prior=np.array([0.3, 0.7]),
        start=np.array([1.0, 0, 0]),
        behavior=_policy("behavior", behavior),
        chance=chance,
        reward=reward,
    )
    return TabularEnvironment(world, _policy("target", target), posterior_error)


def _policy(name: str, pi: float) -> Array:
    if not -U.min() <= pi <= 1 - U.max():
        raise InputError(
            f"{name} = {pi!r} gives action 1 a probability ({name} + U) outside [0, 1]. "
            f"It must lie between {-U.min():g} and {1 - U.max():g}."
        )
    return np.tile(np.clip([1 - pi - U, pi + U], 0, 1), (3, 1, 1))
