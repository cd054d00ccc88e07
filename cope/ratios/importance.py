"""The ratio of the two policies at a row, averaged over the row's posterior."""

import numpy as np

from cope.core.arrays import Array, divide, dots, normalise
from cope.core.stages import Question
from cope.core.tally import Tally


def implied_behavior(tally: Tally) -> Array:
    """π_b(a|s,u) ∝ Σ φ_i(u) over the rows of (s, a)."""
    return normalise(tally.support, axis=1)


def beta(tally: Tally, question: Question) -> Array:
    """β_i = Σ_u φ_i(u) π_e(a_i|s_i,u) / π_b(a_i|s_i,u), for each group."""
    behavior = implied_behavior(tally) if question.behavior is None else question.behavior
    return dots(tally.posterior, tally.at_cell(divide(question.target, np.asarray(behavior))))
