"""The target policy's chain over the logged states, as the ratio stage hands it on.

Two nodes follow the states, and a pass through either takes no time. LOST takes the rows whose
next state has no rows of its own, and continues from a random logged state. END takes the
terminations.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from cope.core.arrays import TINY, Array, divide
from cope.core.chain import Chain
from cope.core.criteria import Criterion
from cope.core.stages import Ratio
from cope.core.tally import UNKNOWN, Tally, per_log

LOST, END = -2, -1


@dataclass(frozen=True, eq=False)
class Routes:
    node: Array
    """Where each group leads."""
    boost: Array
    """[group, u]: the factor by which rows with a known next state stand in for those without."""


@per_log
def portions(tally: Tally) -> Array:
    """[group, u]: each row's part of its (s, a, u), about φ_i(u) / N(s, a, u).

    A row that is in its own denominator is underweighted where its posterior is high, by a term
    in 1/N that adds up over many thin cells. So its own φ there is replaced by the others' typical.
    """
    phi, support = tally.posterior, tally.at_cell(tally.support)
    if not tally.is_confounded:
        return divide(phi, support)
    others = support - phi
    typical = divide(tally.at_cell(tally.by_cell(tally.expected * phi)) - phi**2, others).clip(0, 1)
    raised = phi * divide(support, np.maximum(others + typical, support / 4))
    return divide(raised, tally.at_cell(tally.by_cell(tally.count[:, None] * raised)))


@per_log
def routes(tally: Tally) -> Routes:
    nodes = tally.shape[0] + 2
    known = tally.next_state != UNKNOWN
    node = np.where(known & (tally.visits > 0)[tally.next_state], tally.next_state, nodes + LOST)
    node[tally.terminated] = nodes + END
    cut = ~known & ~tally.terminated
    if not cut.any():
        return Routes(node, np.ones((1, 1)))
    # A cut row is known not to have terminated, so only continuing rows may stand in for it.
    going = known & ~tally.terminated
    parts = tally.count[:, None] * portions(tally)
    seen, unseen = (tally.by_cell(parts * rows[:, None]) for rows in (going, cut))
    boost = np.where(going[:, None], tally.at_cell(1 + divide(unseen, seen)), 1.0)
    return Routes(node, np.where(cut[:, None] & (tally.at_cell(seen) > TINY), 0.0, boost))


def spread(tally: Tally, mass: Array) -> Array:
    """Share mass[s, a, u] among the rows of (s, a) by their posteriors: each row's part [g, u]."""
    shares: Array = portions(tally) * tally.at_cell(mass)
    return shares


def chain_of(moves: Any, criterion: Criterion) -> Chain:
    """The linear systems of transitions between the nodes."""
    if criterion.is_sum:
        return Chain(moves)
    duration = np.ones(moves.shape[0])
    duration[[LOST, END]] = 0
    return Chain(moves, len(duration) + LOST, duration)


@dataclass(frozen=True, eq=False)
class FlowRatio(Ratio):
    visits: Array
    """The target's share of time at each node; for a sum, its expected (discounted) visits."""
    choice: Array
    """[s, a, u]: the target's probability of (a, u) in s, moved onto what the log shows."""
    mass: Array
    """[s, a, u]: the target's visits. The value is Σ mass × mean reward."""
    unlogged: Array
    """[s, a]: the visits at which the target does something whose outcome is not in the log."""
    moves: tuple[Array, Array, Array]
    """The transitions between nodes, as a CSR matrix's data, indices and row pointers."""
    traps: Array
    """For a state in a well-logged class that is never left, that class's number; else −1."""
    ridges: Array | None = None
    """Each cell's ridge, if balancing weights carry the chain in place of β."""

    def chain(self, criterion: Criterion) -> Chain:
        return chain_of(sparse.csr_array(self.moves, (len(self.visits),) * 2), criterion)
