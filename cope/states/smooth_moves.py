"""Where rows lead, and a policy's chain, in terms of smooth functions of the state."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from cope.core.arrays import Array
from cope.core.endings import END, LOST, destination
from cope.core.memory import remembered
from cope.core.transitions import UNKNOWN
from cope.states.features import Edges
from cope.states.regression import Regression
from cope.states.space import strata_of
from cope.states.stability import runaway
from cope.states.tall import Lookup, cross

if TYPE_CHECKING:
    from cope.states.smooth import Smooth


@dataclass(frozen=True, eq=False)
class SmoothMoves:
    features: Smooth

    def following(self, values: Array) -> Array:
        found = np.empty((len(self.features.site), *values.shape[1:]))
        for rows, places, nodes in self._by_stratum():
            found[rows] = places.times(values[nodes])
        return found

    def arrivals(self, weights: Array) -> Array:
        found = np.zeros(len(self.features.constant) + 2)
        for rows, places, nodes in self._by_stratum():
            found[nodes] += places.totals(weights[rows])
        return found

    def edges(self, choices: Array, onward: Regression) -> Edges:
        features, rank = self.features, self.features.rank
        matrices, following = np.zeros((*features.shape[:2], rank + 2)), self._next_nodes(onward)
        for stratum, rows in enumerate(features.strata):
            state, inverse = features.state[rows], features.state_inverses[stratum]
            for action, j in np.ndindex(choices.shape[1:]):
                block = stratum * features.actions + action
                chance = (features.site_rows * choices[:, action, j])[rows]
                used = np.flatnonzero(chance)
                own = Lookup(state, used, np.zeros((len(used), 0)))
                matrices[block] += inverse @ cross(own, own, chance[used]) @ following[block, :, j]
        if len(features.strata) == 1:
            matrices[0, :, :rank] -= runaway(matrices.sum(axis=0)[:, :rank], features.state)
        block, function, place = np.indices(matrices.shape).reshape(3, -1)
        source = block // features.actions * rank + function
        return source, self._successors[block, place], matrices.ravel()

    @cached_property
    def _places(self) -> Lookup:
        """Each group's next place, in terms of its block's `_successors`."""
        transitions, own = self.features.transitions, self.features.next_state
        node = destination(transitions)
        node = np.where((strata_of(transitions)[1] == UNKNOWN) & (node >= 0), LOST, node)
        return Lookup(own.table, np.where(node < 0, -1, own.index), node[:, None] == [LOST, END])

    @cached_property
    def _successors(self) -> Array:
        """[block, ψ + 2]: the nodes to which it leads. Its stratum and action fix the next one."""
        features = self.features
        stratum = np.zeros(features.shape[0], np.intp)
        stratum[features.block] = strata_of(features.transitions)[1].clip(0)
        ends = np.tile(len(features.constant) + np.arange(2), (len(stratum), 1))
        return np.hstack([features.rank * stratum[:, None] + np.arange(features.rank), ends])

    def _by_stratum(self) -> Iterator[tuple[Array | slice, Lookup, Array]]:
        """Rows that lead to one stratum, their next places, and the nodes of those."""
        if len(self.features.strata) == 1:
            yield slice(None), self._places, self._successors[0]
            return
        for rows, nodes in zip(self.features.rows_by_block, self._successors, strict=True):
            yield rows, self._places.of_rows(rows), nodes

    @remembered
    def _next_nodes(self, onward: Regression) -> Array:
        """[block, ψ, χ, node]: the regression of each node's function at the next place."""
        features, rank = self.features, self.features.rank
        mixed = features.mixed(features.transitions.count * onward.weight, self._places)
        # The ridge's rows keep their history. Drawn to its mean, a clock would jump, and for good.
        kept = np.eye(rank, rank + 2) * (np.arange(rank) >= features.bases.state.size)[:, None]
        if features.shared is None:
            mixed += features.imagined @ np.kron(kept, features.posterior.one[:, None])
        return np.asarray(onward.solve(mixed).reshape(*features.shape, -1))
