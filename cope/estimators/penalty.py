"""The automatic C."""

import numpy as np

from cope.core.arrays import Array
from cope.inference.interval import half_width
from cope.states.spectrum import Spectrum

STEPS = 3
"""Values of C to try in each power of ten."""


def narrowest_penalty(spectrum: Spectrum, target: Array, variance: Array, level: float) -> float:
    """The C with the narrowest interval, if each block's outcomes have this variance."""
    if not spectrum.revealed.any():
        return 0.0
    squares = spectrum.along(target) ** 2
    least = variance @ np.square(np.einsum("bkm,bk->bm", spectrum.exact, target)).sum(axis=1)
    cost = np.sqrt(variance * spectrum.rows)
    # A ridge matters once it nears the rows' worth that the posterior reveals, N λ.
    worth = np.log10((spectrum.rows[:, None] * spectrum.revealed)[spectrum.revealed > 0])
    powers = np.arange(np.floor(max(worth.min(), -3)) - 2, worth.max() + 2, 1 / STEPS)
    penalties, widths = np.append(0, 10**powers), []
    for C in penalties:
        gain = spectrum.gain(C)
        noise = least + variance @ (squares * gain**2 * spectrum.observed).sum(axis=1)
        bias = cost @ np.sqrt((squares * (1 - gain * spectrum.revealed) ** 2).sum(axis=1))
        widths.append((np.sqrt(noise), bias))
    errors, biases = np.transpose(widths)
    return float(penalties[np.argmin(half_width(errors, biases, level))])
