"""The forward and backward passes, over all episodes at once.

Arrays are [class, tick], with the ticks packed: every piece's first, then every second, and so on.
A piece is an episode, or a run of a long one, so that no loop is longer than about √(its length).
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cope.core.arrays import Array, normalise

SHORT = 128
"""Episodes of up to so many steps stay whole."""


@dataclass(frozen=True, eq=False)
class Packing:
    tick: Array
    """The tick at each packed place."""
    bounds: Array
    """Where each step's places begin, and then their number. The longest pieces come first."""
    before: Array
    """For each piece, the one that it continues, or −1."""
    depth: Array
    """How many pieces of its episode come before each."""

    @classmethod
    def of(cls, age: Array) -> Packing:
        """`age` has each tick's number within its episode."""
        length = max(SHORT, int(np.sqrt(age.max())))
        firsts = np.flatnonzero(age % length == 0)
        lengths = np.diff(firsts, append=len(age))
        order = np.argsort(-lengths, kind="stable")
        rank, depth = np.argsort(order), age[firsts[order]] // length
        bounds = np.append(0, np.bincount(age % length).cumsum())
        tick = np.argsort(bounds[age % length] + rank.repeat(lengths))
        return cls(tick, bounds, np.where(depth > 0, rank[order - 1], -1), depth)

    @cached_property
    def steps(self) -> list[slice]:
        return [slice(begin, end) for begin, end in pairwise(self.bounds.tolist())]

    @cached_property
    def lasts(self) -> Array:
        """The place of each piece's last tick."""
        pieces = np.arange(len(self.depth))
        return np.asarray(self.bounds[np.searchsorted(-np.diff(self.bounds), -pieces) - 1] + pieces)

    @cached_property
    def links(self) -> list[tuple[Array, Array]]:
        """Pieces and those that continue them, from the earliest."""
        order = np.argsort(self.depth, kind="stable")
        groups = np.split(order, np.bincount(self.depth).cumsum())[1:-1]
        return [(self.before[pieces], pieces) for pieces in groups]


class Smoothed(NamedTuple):
    posterior: Array
    """P(u | the whole episode)."""
    predicted: Array
    filtered: Array
    """P(u | the earlier ticks), and with this one too."""
    firsts: Array
    switches: Array
    """The expected number of episodes that begin in each class, and of moves [from, to]."""
    log_likelihood: Array
    """Each tick's, given the earlier ones."""


def smooth(packing: Packing, log_chance: Array, start: Array, switching: Array) -> Smoothed:
    """`log_chance` is that of what each tick shows, in each class."""
    top = log_chance.max(axis=0)
    chance = np.exp((log_chance - top).clip(-200))
    entering, leaving = _across_pieces(packing, chance, start, switching)
    predicted, filtered, total = np.empty_like(chance), np.empty_like(chance), np.empty(len(top))
    for step in packing.steps:
        predicted[:, step] = entering[:, : step.stop - step.start]
        joint = predicted[:, step] * chance[:, step]
        total[step] = joint.sum(axis=0)
        filtered[:, step] = joint / total[step]
        entering = switching.T @ filtered[:, step]

    posterior, switches = filtered.copy(), np.zeros(switching.shape)
    if packing.links:
        posterior[:, packing.lasts] = normalise(filtered[:, packing.lasts] * leaving, axis=0)
    for earlier, later in reversed([*pairwise(packing.steps)]):
        going = slice(earlier.start, earlier.start + later.stop - later.start)
        ratio = posterior[:, later] / predicted[:, later]
        switches += filtered[:, going] @ ratio.T
        posterior[:, going] *= switching @ ratio
    joined = np.flatnonzero(packing.depth)
    ratio = posterior[:, joined] / predicted[:, joined]
    switches += filtered[:, packing.lasts[packing.before[joined]]] @ ratio.T
    firsts = posterior[:, packing.steps[0]] @ (packing.depth == 0)
    return Smoothed(
        posterior, predicted, filtered, firsts, switches * switching, np.log(total) + top
    )


def _across_pieces(
    packing: Packing, chance: Array, start: Array, switching: Array
) -> tuple[Array, Array]:
    """For each piece: P(its first class | earlier pieces), and P(later ones | its last class)."""
    classes, pieces = len(start), len(packing.depth)
    entering, leaving = start[:, None].repeat(pieces, axis=1), np.ones((classes, pieces))
    if not packing.links:
        return entering, leaving
    through = np.eye(classes)[:, :, None] * chance[:, packing.steps[0]]
    for step in packing.steps[1:]:
        own = switching.T @ through[:, :, : step.stop - step.start] * chance[:, step]
        through[:, :, : own.shape[2]] = own / own.sum(axis=(0, 1))
    for earlier, later in packing.links:
        last = switching.T @ (entering[:, None, earlier] * through[:, :, earlier]).sum(axis=0)
        entering[:, later] = last / last.sum(axis=0)
    for earlier, later in reversed(packing.links):
        first = switching @ (through[:, :, later] * leaving[:, later]).sum(axis=1)
        leaving[:, earlier] = first / first.max(axis=0)
    return entering, leaving
