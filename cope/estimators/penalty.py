"""The automatic C."""

import numpy as np

from cope.core.arrays import Array, apply, dots
from cope.core.memory import remembered
from cope.inference.interval import half_width
from cope.states.spectrum import Spectrum

STEPS = 3
"""Values of C to try in each power of ten."""


def best_penalty(spectrum: Spectrum, target: Array, variance: Array, level: float) -> float:
    """The C with the least product of the interval's width and the estimate's typical error.

    The width allows for every block's bias having one sign, and the error for independent ones.
    With many thin blocks the width hardly depends on C, and the error decides.
    """
    if not spectrum.revealed.any():
        return 0.0
    live, penalties, noise, missed = _path(spectrum)
    squares, exact = spectrum.along(target) ** 2, apply(spectrum.exact.swapaxes(1, 2), target)
    cost = np.sqrt(variance * spectrum.rows)
    errors = np.sqrt(dots(noise, squares[live]) @ variance[live] + dots(exact, exact) @ variance)
    biases = np.sqrt(dots(missed, squares[live])) @ cost[live]
    biases += cost[~live] @ np.sqrt(squares[~live].sum(axis=1))
    squared = (
        dots(missed, squares[live]) @ cost[live] ** 2
        + squares[~live].sum(axis=1) @ cost[~live] ** 2
    )
    typical = np.sqrt(errors**2 + squared)
    return float(penalties[np.argmin(half_width(errors, biases, level) * typical)])


@remembered
def _path(spectrum: Spectrum) -> tuple[Array, Array, Array, Array]:
    """The blocks that C changes, each C, and the squared weights and imbalance of each contrast."""
    live = np.asarray(spectrum.revealed.any(axis=1))
    # A ridge matters once it nears the rows' worth that the posterior reveals, N λ.
    worth = np.log10((spectrum.rows[:, None] * spectrum.revealed)[spectrum.revealed > 0]).clip(-3)
    penalties = np.append(0, 10 ** np.arange(np.floor(worth.min()) - 2, worth.max() + 2, 1 / STEPS))
    gains = np.stack([spectrum.gain(C)[live] for C in penalties])
    missed = (1 - gains * spectrum.revealed[live]) ** 2
    return live, penalties, gains**2 * spectrum.observed[live], missed
