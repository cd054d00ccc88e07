"""XᵀX and t, for features that are one-hot in (state, action, confounder)."""

from cope.core.arrays import Array, outer_by
from cope.core.tally import Tally, per_log


@per_log
def gram_blocks(tally: Tally) -> Array:
    """XᵀX as its diagonal blocks: G[s, a] = Σ φ_i φ_iᵀ over the rows of (s, a)."""
    states, actions, values = tally.shape
    blocks = outer_by(tally.cell, tally.count, tally.posterior, states * actions)
    return blocks.reshape(states, actions, values, values)


def target_moments(tally: Tally, target: Array, d: Array) -> Array:
    """t[s, a, u] = (1/n) Σ d(s) φ_i(u) π_e(a|s,u) over the rows of s."""
    t: Array = d[:, None, None] * tally.support.sum(axis=1, keepdims=True) * target / tally.rows
    return t
