"""Regression under the kernel Σ θ_k K_k, over the products of {1, δ_s} × {1, δ_a} × {1, δ_u}.

The mean reward is a sum of three levels of effects: one for each pair (s, a), one for each state,
and one that all states share. Eliminating the levels in turn takes only U × U blocks and one
AU × AU matrix, so the cost is linear in the states. The noise variance is one, and the constant
is not penalised.
"""

import numpy as np

from cope.core.arrays import Array, apply

TERMS = ("sa", "sau", "s", "su", "a", "au", "u")
"""What each term's delta compares."""


class Hierarchy:
    def __init__(self, blocks: Array, scales: Array) -> None:
        """`blocks` is XᵀX as G[s, a, u, u'], and `scales` the θ of each of `TERMS`."""
        states, actions, values, _ = blocks.shape
        eye = np.eye(values)
        self._blocks = blocks
        # At each level: keep = (I + G K)⁻¹, the part of a moment that the level leaves over.
        self._pair_prior = scales[0] + scales[1] * eye
        self._pair_keep, self._pair_gram = _eliminate(blocks, self._pair_prior)
        state_prior = scales[2] + scales[3] * eye
        self._state_keep, self._state_gram = _eliminate(self._pair_gram.sum(axis=1), state_prior)
        self._state_cov = state_prior @ self._state_keep
        # How each state's effect is tied to the shared effects [a, u].
        self._ties = self._pair_gram.transpose(0, 2, 1, 3).reshape(states, values, -1)
        self._pull = self._state_cov @ self._ties
        size = actions * values
        own = np.einsum("ab,auv->aubv", np.eye(actions), self._pair_gram.sum(axis=0))
        self._shared_gram = own.reshape(size, size) - (
            self._ties.reshape(-1, size).T @ self._pull.reshape(-1, size)
        )
        root = np.sqrt(scales[4:])
        basis = np.hstack(
            [
                np.ones((size, 1)),
                root[0] * np.repeat(np.eye(actions), values, axis=0),
                root[1] * np.eye(size),
                root[2] * np.tile(eye, (actions, 1)),
            ]
        )
        penalty = np.diag(np.arange(basis.shape[1]) > 0)
        precision = basis.T @ self._shared_gram @ basis + penalty
        self._shared_cov = basis @ np.linalg.solve(precision, basis.T)

    def inverse(self, moments: Array) -> Array:
        """(XᵀX + K⁻¹)⁻¹ applied to an array [s, a, u]."""
        pair = apply(self._pair_keep, moments)
        state = pair.sum(axis=1)
        pull = self._pull.reshape(state.size, -1)
        shared = self._shared_cov @ (pair.sum(axis=0).ravel() - state.ravel() @ pull)
        of_state = apply(self._state_cov, state) - (pull @ shared).reshape(state.shape)
        upper = of_state[:, None, :] + shared.reshape(moments.shape[1:])
        total: Array = upper + (pair - apply(self._pair_gram, upper)) @ self._pair_prior
        return total

    def traces(self) -> Array:
        """tr(K_k Xᵀ M X) for each term, where M is the precision of the rewards."""
        states, actions, values, _ = self._blocks.shape
        shape = (states, values, actions, values)
        by_action = self._shared_cov.reshape(actions, values, actions, values)
        mixed = self._pull @ self._shared_cov
        cross = mixed.reshape(shape).swapaxes(1, 2)
        # The posterior covariance of the two upper levels at each pair.
        upper = (self._state_cov + mixed @ self._pull.swapaxes(1, 2))[:, None]
        upper = upper + np.einsum("auav->auv", by_action) - cross - cross.swapaxes(2, 3)
        pair = (self._pair_gram - self._pair_gram @ upper @ self._pair_gram).sum(axis=(0, 1))
        ties = self._state_keep @ self._ties
        state = self._state_gram - ties @ self._shared_cov @ ties.swapaxes(1, 2)
        state = state.sum(axis=0)
        gram = self._shared_gram
        shared = (gram - gram @ self._shared_cov @ gram).reshape(by_action.shape)
        return np.array(
            [
                *(total for block in (pair, state) for total in (block.sum(), block.trace())),
                *(np.einsum(pattern, shared) for pattern in ("auav->", "auau->", "aubu->")),
            ]
        )


def quadratic_forms(moments: Array) -> Array:
    """mᵀ K_k m for each term, of an array m[s, a, u]."""
    by_pair, by_action = moments.sum(axis=2), moments.sum(axis=0)
    sums = (by_pair, moments, by_pair.sum(axis=1), moments.sum(axis=1))
    sums_over_states = (by_action.sum(axis=1), by_action, by_action.sum(axis=0))
    return np.array([np.vdot(total, total) for total in (*sums, *sums_over_states)])


def _eliminate(gram: Array, prior: Array) -> tuple[Array, Array]:
    """(I + G K)⁻¹ and (I + G K)⁻¹ G. Multiplying by the inverse would square the rounding error."""
    size = len(prior)
    if size == 1:
        keep = 1 / (1 + gram * prior)
        return keep, keep * gram
    eye = np.broadcast_to(np.eye(size), gram.shape)
    both = np.linalg.solve(eye + gram @ prior, np.concatenate([eye, gram], axis=-1))
    return both[..., :size], both[..., size:]
