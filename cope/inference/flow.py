"""The target policy's chain on the nodes. The criteria differ only in how it restarts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from cope.confounders.prior import choices
from cope.core.arrays import Array, dots
from cope.core.chain import Chain
from cope.core.criteria import Criterion
from cope.core.endings import END, LOST
from cope.core.memory import remembered
from cope.core.stages import Ratio
from cope.errors import InputError
from cope.inference.closed import Exits
from cope.inference.pooled_model import Prediction
from cope.states.features import Edges, Features
from cope.states.regression import Regression, onward


@remembered
def start_totals(features: Features) -> Array:
    """The start distribution, on the nodes."""
    starts = features.transitions.starts
    if not starts.any():
        raise InputError(
            "This criterion needs to know where episodes start. Give the log trajectory and "
            "step columns."
        )
    return features.state_totals(features.by_site(starts / starts.sum()))


def inflow(features: Features, criterion: Criterion) -> Array:
    """The right side of the flow equation: the start distribution, or an average's pin."""
    if criterion.name == "episode" and not features.transitions.terminated.any():
        raise InputError(
            "No episode ends in this log, so the episode criterion has no value. Mark the ends "
            "in a 'terminated' column, or use the average or discounted criterion."
        )
    if criterion.is_sum:
        return np.append(start_totals(features), [0, 0])
    return np.append(0 * features.constant, [1, 0])


def chain_matrix(
    features: Features, edges: Edges, criterion: Criterion, exits: Array | None = None
) -> Any:
    """The moves with their discount and restarts, and a chance of leaving each state unseen."""
    transitions, states = features.transitions, len(features.constant)
    every, nodes = np.arange(states), states + 2
    source, node, chance = edges
    staying = criterion.gamma if exits is None else criterion.gamma * (1 - exits[source])
    anywhere = features.state_totals(features.site_rows / transitions.rows)
    parts = [(source, node, staying * chance), (np.full(states, nodes + LOST), every, anywhere)]
    if not criterion.is_sum and transitions.terminated.any():
        parts.append((np.full(states, nodes + END), every, start_totals(features)))
    if exits is not None:
        parts.append((every, np.full(states, nodes + (END if criterion.is_sum else LOST)), exits))
    source, node, chance = (np.concatenate(column) for column in zip(*parts, strict=True))
    moves = sparse.csr_array(
        (chance, (source.astype(np.int32), node.astype(np.int32))), (nodes, nodes)
    )
    moves.eliminate_zeros()
    return moves


def chain_of(features: Features, moves: Any, criterion: Criterion) -> Chain:
    """The linear systems of those moves."""
    if criterion.is_sum:
        return Chain(moves)
    return Chain(moves, moves.shape[0] + LOST, np.append(features.constant, [0, 0]))


def site_mass(features: Features, visits: Array) -> Array:
    """The visits to the nodes, as a mass on each site."""
    return np.asarray(
        features.site_rows * features.state_values(features.state_solve(visits[:LOST]))
    )


@dataclass(frozen=True, eq=False)
class FlowRatio(Ratio):
    visits: Array
    """The target's share of time at each node; for a sum, its expected (discounted) visits."""
    policy: Array
    """The target's policy table, moved onto what the log shows."""
    moves: tuple[Array, Array, Array]
    """The chain's matrix, as a CSR matrix's data, indices and row pointers."""
    unlogged: Array | None
    """[site, action]: the visits whose outcome the log cannot show."""
    avoided: Array | None
    """The chance that the target does something avoided, at each site."""
    exits: Exits | None
    prediction: Prediction | None
    detail: Array | None
    """Weights for the target's detail that the features miss."""
    C: float | None
    """The ridge of the chain's weights, if the posterior left the next state out."""
    as_logged: bool
    """Whether the target is the logging policy, which is known only from the log."""


@dataclass(frozen=True, eq=False)
class Flow:
    """A target's ratio, with what its value function needs beside it."""

    features: Features
    ratio: FlowRatio
    criterion: Criterion

    @cached_property
    def chain(self) -> Chain:
        moves = sparse.csr_array(self.ratio.moves, (len(self.ratio.visits),) * 2)
        return chain_of(self.features, moves, self.criterion)

    @cached_property
    def mass(self) -> Array:
        return np.asarray(self.ratio.d * self.features.site_rows / self.features.transitions.rows)

    @property
    def onward(self) -> Regression:
        return onward(self.features, self.ratio.C)

    @property
    def choices(self) -> Array:
        return choices(self.features, self.ratio.policy)

    def target(self) -> Array:
        """t: the target's mean features, or for a sum their expected total."""
        mass = self.mass[:, None, None] * self.choices
        prediction = self.ratio.prediction
        return self.features.target(mass + prediction.shift if prediction else mass)

    def expected(self, q_values: Array) -> Array:
        """The target's mean of a function [site, action, j], at each site."""
        return np.asarray(dots(self.choices, q_values).sum(axis=1))

    def values(self, reward: Array) -> Array:
        """h on the nodes, for a mean reward at each site.

        It is the value function, or for an average the solution of the Poisson equation.
        """
        features = self.features
        # An average's h ignores the reward's level, which would only swamp the solver's tolerance.
        level = 0 if self.criterion.is_sum else features.transitions.mean_reward
        earned = features.state_solve(features.state_totals(features.site_rows * (reward - level)))
        return self.chain.values(np.append(earned, [0, 0]), 1e-6)
