"""A target's chain through time: ν_{t+1} = P_tᵀ ν_t forward, and h_t = r_t + P_t h_{t+1} backward.

A *phase* is a run of steps with one P. Without a horizon the last phase goes on for ever, and one
linear solve gives all of its steps together. Arrays have a row for each other step, and one for
that solve, so a stationary problem has a single row.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cope.core.arrays import TINY, Array
from cope.core.chain import DENSE_STATES, Chain
from cope.core.criteria import Criterion
from cope.core.endings import LOST
from cope.errors import InputError
from cope.logs.limits import TABLE
from cope.states.features import Features


@dataclass(frozen=True, eq=False)
class Course:
    features: Features
    criterion: Criterion
    moves: Sequence[Any]
    """Each phase's sparse matrix, with the discount in it."""
    begins: Sequence[int] = (0,)

    def __post_init__(self) -> None:
        if self.steps * (nodes := self.moves[0].shape[0]) > TABLE:
            raise InputError(
                f"{self.steps:,} steps of {nodes:,} states are past the limit of {TABLE:,} for "
                "their product. Shorten the horizon, or use the average or discounted criterion."
            )

    @property
    def is_endless(self) -> bool:
        return self.criterion.horizon is None

    @property
    def steps(self) -> int:
        """How many steps are taken one at a time."""
        return self.criterion.horizon or self.begins[-1]

    @cached_property
    def spans(self) -> list[slice]:
        """Each phase's rows."""
        ends = [*self.begins[1:], self.steps + self.is_endless]
        return [slice(begin, end) for begin, end in zip(self.begins, ends, strict=True)]

    @cached_property
    def chain(self) -> Chain:
        """The linear systems of the endless phase."""
        moves = self.moves[-1]
        if self.criterion.is_sum:
            return Chain(moves)
        return Chain(moves, moves.shape[0] + LOST, np.append(self.features.constant, [0, 0]))

    def visits(
        self,
        source: Array,
        tolerance: float = 1e-10,
        added: Array | None = None,
        guess: Array | None = None,
    ) -> Array:
        """[row, node]: the discounted visits. Mass that is `added` arrives with a row's moves."""
        visits = np.zeros((self.spans[-1].stop, len(source)))
        for step, moves in self._each_step(transposed=True):
            visits[step, :LOST] = source[:LOST]
            if source[LOST]:
                visits[step, :LOST] += source[LOST] * self._elsewhere(source)
            source = moves @ visits[step] + (0 if added is None else added[step])
        if self.is_endless:
            source = source if added is None else source + added[-1]
            visits[-1] = self.chain.visits(source, tolerance, None if guess is None else guess[-1])
        return visits

    def values(self, earned: Sequence[Array], visits: Array, tolerance: float = 1e-10) -> Array:
        """[row, node]: h, for each phase's reward on the nodes. One more row has what follows."""
        values = np.zeros((len(visits) + 1, visits.shape[1]))
        if self.is_endless:
            values[-2:] = self.chain.values(earned[-1], tolerance)
        phase = (np.searchsorted(self.begins, np.arange(self.steps), "right") - 1).tolist()
        for step, moves in self._each_step(transposed=False):
            values[step] = earned[phase[step]] + moves @ values[step + 1]
            values[step, LOST] = self._elsewhere(visits[step]) @ values[step, :LOST]
        return values

    def arrivals(self, visits: Array) -> Array:
        """[row, node]: how much of the mass that leaves each row reaches each node's states."""
        phases = zip(self.spans, self.moves, strict=True)
        return self.features.presence(np.vstack([visits[span] @ moves for span, moves in phases]))

    def timed(self, arriving: Array, visits: Array) -> Array:
        """[row, node]: mass that arrives at some time, spread as the target's own arrivals are."""
        if len(visits) == 1:
            return arriving[None]
        reached = self.arrivals(visits)
        reached += TINY * reached.sum(axis=1, keepdims=True) + TINY**2
        return np.asarray(arriving * reached / reached.sum(axis=0))

    def _each_step(self, *, transposed: bool) -> Iterator[tuple[int, Any]]:
        """The steps with their matrices: forward if those are transposed, and else backward."""
        direction = 1 if transposed else -1
        for span, moves in [*zip(self.spans, self.moves, strict=True)][::direction]:
            if steps := range(span.start, min(span.stop, self.steps)):
                matrix = moves.toarray() if moves.shape[0] <= DENSE_STATES else moves
                matrix = matrix.T if transposed else matrix
                yield from ((step, matrix) for step in steps[::direction])

    def _elsewhere(self, visits: Array) -> Array:
        """Where a path goes on that has left the log: wherever the others are at that step."""
        total = visits[:LOST] @ self.features.constant
        return visits[:LOST] / total if total > TINY * abs(visits[LOST]) else self.features.anywhere
