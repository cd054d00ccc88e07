"""What the shape of the rewards says of U, where the posterior cannot tell its values apart.

A cell's rewards are a mixture over U, whose weights are the cell's mean posterior. If the noise is
Gaussian and shared by all cells, it fixes how far apart the components lie: whatever variance it
leaves over is U's. What remains open is the direction of U's effect, which is averaged over a grid.
"""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy.special import ndtr, softmax

from cope.core.arrays import Array, divide, dots, normalise, sum_by
from cope.core.conventions import ALARM, SURELY_SEEN
from cope.core.memory import remembered
from cope.core.pooling import BIN_EDGES, histograms
from cope.core.transitions import Transitions

MOST_VALUES = 4
"""With more values of U, no grid of directions is both fine enough and quick."""
BATCH = 64
"""Cells at a time. The noise is fitted to the best logged batch."""
BIN = BIN_EDGES[1] - BIN_EDGES[0]


@dataclass(frozen=True, eq=False)
class Cells:
    count: Array
    """[cell, bin]."""
    spread: Array
    weight: Array
    """[cell, u]."""
    directions: Array
    """[direction, cell, u]: functions of U with mean zero and variance one in each cell."""

    def __getitem__(self, cells: Array) -> Cells:
        return Cells(
            self.count[cells], self.spread[cells], self.weight[cells], self.directions[:, cells]
        )

    def means(self, noise: float) -> tuple[Array, Array]:
        """Each component's mean, and the noise, in the cell's standard units."""
        share = (noise / self.spread).clip(BIN / 4, 1)[:, None]
        return self.directions * np.sqrt(1 - share**2), share

    def below(self, noise: float) -> Array:
        """[direction, cell, edge]: the mixture's distribution function."""
        means, share = self.means(noise)
        scores = (BIN_EDGES - means[..., None]) / share[..., None]
        return np.asarray(np.einsum("cu,dcue->dce", self.weight, ndtr(scores)))

    def log_likelihood(self, below: Array) -> Array:
        """[direction, cell]."""
        return dots(np.log(_bin_chances(below)), self.count)


@remembered
def confounder_effects(transitions: Transitions) -> tuple[Array, Array] | None:
    """Some cells, and U's effect [cell, u] on their rewards; or None if no mixture is borne out.

    Skewed noise, binary noise and unequal spreads can each pass for a mixture. So it must predict
    better than a rival without U, and it must fit every cell.
    """
    values = transitions.shape[2]
    if not 1 < values <= MOST_VALUES or transitions.is_yes_no:
        return None
    found = histograms(transitions)
    if not len(found.cell):
        return None
    weight = normalise(transitions.support.reshape(-1, values)[found.cell])
    cells = Cells(found.count, found.spread, weight, _directions(weight))
    ranked = np.lexsort((found.spread, -found.count.sum(axis=1)))
    noise, evidence = _fit_noise(cells[ranked[:BATCH]])
    if evidence - _rival(found.count[ranked[:BATCH]].sum(axis=0)) < SURELY_SEEN:
        return None
    likelihoods = []
    for begin in range(0, len(ranked), BATCH):
        batch = cells[np.arange(begin, min(begin + BATCH, len(ranked)))]
        below = batch.below(noise)
        likelihoods.append(batch.log_likelihood(below))
        likeliest = below[likelihoods[-1].argmax(axis=0), np.arange(len(batch.spread))]
        rough = (noise < 4 * BIN * batch.spread) | (values > 2)
        if not _fits(batch.count, likeliest, rough, ALARM / len(ranked)):
            return None
    chances = _direction_chances(np.hstack(likelihoods), found.cell % transitions.shape[1])
    effects = np.einsum("dc,dcu->cu", chances, cells.means(noise)[0])
    return found.cell, effects * found.spread[:, None]


def _directions(weight: Array) -> Array:
    """A grid that treats all values of U alike, and both signs."""
    values = weight.shape[1]
    base = np.random.default_rng(0).normal(size=(1 if values == 2 else 8, values))
    base = base if values == 2 else np.vstack([base, -base])
    grid = base[:, list(permutations(range(values)))].reshape(-1, 1, values)
    centred = grid - dots(grid, weight)[..., None]
    return divide(centred, np.sqrt(dots(centred**2, weight))[..., None])


def _bin_chances(below: Array) -> Array:
    return np.asarray(np.diff(below, prepend=0, append=1).clip(1e-12))


def _fit_noise(cells: Cells) -> tuple[float, float]:
    """The likeliest noise, and its log-likelihood less one for fitting it (Akaike)."""

    def evidence(noise: float) -> float:
        each = cells.log_likelihood(cells.below(noise))
        return float((np.logaddexp.reduce(each) - np.log(len(each))).sum())

    low, high = 0.0, float(np.median(cells.spread))
    for _ in range(3):
        grid = np.linspace(low, high, 7)
        tried = [evidence(noise) for noise in grid]
        best = int(np.argmax(tried))
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, 6)]
    return float(grid[best]), tried[best] - 1


def _rival(count: Array) -> float:
    """The leave-one-out log-likelihood of one free shape for all cells' standardised rewards.

    It is the normal density times a kernel-smoothed correction, at the best bandwidth.
    """
    normal, bins = _bin_chances(ndtr(BIN_EDGES)), np.arange(len(count))
    bandwidths = 2.0 ** np.arange(-2, 7)[:, None, None]
    kernels = np.exp(-(((bins[:, None] - bins) / bandwidths) ** 2) / 2)
    expected = kernels @ (count.sum() * normal) + 1
    chances = normal * (kernels @ count + 1) / expected
    held_out = (
        normal * (kernels @ count).clip(1e-300) / expected / chances.sum(axis=1, keepdims=True)
    )
    return float((np.log(held_out.clip(1e-12)) @ count).max())


def _fits(count: Array, below: Array, rough: Array, level: float) -> bool:
    """Whether each distribution function lies in its Dvoretzky–Kiefer–Wolfowitz band.

    It may be one bin off in a `rough` cell, where bins or directions are too coarse to place it.
    """
    rows = count.sum(axis=1, keepdims=True)
    seen, band = count.cumsum(axis=1)[:, 1:-2] / rows, np.sqrt(np.log(2 / level) / (2 * rows))
    low, high = (
        np.where(rough[:, None], side, below[:, 1:-1]) for side in (below[:, :-2], below[:, 2:])
    )
    return bool(((low - band <= seen) & (seen <= high + band)).all())


def _direction_chances(log_likelihood: Array, action: Array) -> Array:
    """[direction, cell]: the posterior, with a prior from the other cells of the same action."""
    own = softmax(log_likelihood, axis=0)
    others = sum_by(action, own.T, int(action.max()) + 1)[action].T - own
    return np.asarray(softmax(log_likelihood + np.log(others.clip(0) + 1 / len(own)), axis=0))
