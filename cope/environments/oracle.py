"""The exact posterior of a tabular world's confounder."""

from dataclasses import dataclass, replace

import numpy as np

from cope.core.arrays import Array, normalise
from cope.core.tally import Labels, Tally
from cope.environments.world import TabularWorld, check_shares
from cope.logs.relabel import relabel

BATCH = 1 << 12


@dataclass(frozen=True, eq=False)
class ExactOracle:
    """φ(u) ∝ P(u) π_b(a|s,u) P(s'|s,a,u)."""

    world: TabularWorld
    error: float = 0.0
    """The share of the posterior that is moved to the next confounder value, to make it wrong."""

    def __post_init__(self) -> None:
        check_shares(posterior_error=self.error)

    def posterior(self, state: Array, action: Array, next_state: Array) -> Array:
        world = self.world
        joint = world.prior * world.behavior[state, action]
        for begin in range(0, len(state), BATCH):
            rows = slice(begin, begin + BATCH)
            cell = state[rows], action[rows]
            arrives = world.next_states[cell] == next_state[rows, None, None]
            joint[rows] *= (world.chance[cell] * arrives).sum(axis=2)
        exact = normalise(joint / joint.max(axis=1, keepdims=True))
        posterior: Array = (1 - self.error) * exact + self.error * np.roll(exact, 1, axis=1)
        return posterior

    def impute(self, tally: Tally) -> Tally:
        """Number the log as the world does, and add the posterior."""
        states, actions, values = (tuple(range(size)) for size in self.world.behavior.shape)
        labels = Labels(("state",), tuple((state,) for state in states), actions, values)
        own = tally.labels
        tally = relabel(tally, labels, np.array(own.states)[:, 0], np.array(own.actions))
        return replace(tally, posterior=self.posterior(tally.state, tally.action, tally.next_state))
