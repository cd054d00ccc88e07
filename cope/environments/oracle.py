"""The exact posterior of a tabular world's confounder."""

from dataclasses import dataclass, replace

import numpy as np

from cope.core.arrays import Array, normalise
from cope.core.transitions import Transitions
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

    def impute(self, transitions: Transitions) -> Transitions:
        transitions = as_in_world(transitions, self.world)
        return replace(
            transitions,
            labels=replace(transitions.labels, confounders=tuple(range(len(self.world.prior)))),
            posterior=self.posterior(transitions.state, transitions.action, transitions.next_state),
        )


def as_in_world(transitions: Transitions, world: TabularWorld) -> Transitions:
    """The log with the world's numbers for its states and actions, logged or not."""
    (states, actions, _), own = world.behavior.shape, transitions.labels
    labels = replace(own, states=tuple((s,) for s in range(states)), actions=tuple(range(actions)))
    return relabel(transitions, labels, np.array(own.states)[:, 0], np.array(own.actions))
