"""Linear regression on Φ, used both ways.

One symmetric map, an inverse of XᵀX, gives the fit when it is applied to XᵀY, and the weights
when it is applied to a target's moments t. So Σ w Y = t · fit, whatever the outcome Y.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cope.core.arrays import Array, apply, divide, dots
from cope.core.memory import remembered
from cope.states.features import Features, GramMatrix
from cope.states.posterior import Posterior
from cope.states.spectrum import Spectrum, find_spectrum, whitening


@dataclass(frozen=True, eq=False)
class Regression:
    features: Features
    inverse: Array
    """[block, k, k]."""
    posterior: Posterior
    weight: Array | float
    """How many rows each row stands for."""
    freedom: Array | None
    """For a balanced regression, each block's degrees of freedom. None for an imputed one."""

    def solve(self, moments: Array) -> Array:
        """(XᵀX)⁻¹ times moments [block, k, ...]. Each block's ridge draws it to the shared fit."""
        flat = moments.reshape(*moments.shape[:2], -1)
        alone = flat * self.inverse if self.inverse.shape[1] == 1 else self.inverse @ flat
        if self.features.shared is not None:
            alone += self.inverse @ (self.features.imagined @ self._common(alone))
        return np.asarray(alone.reshape(moments.shape))

    def carried(self, target: Array) -> Array:
        """The weights that `target` puts on the ridge's rows."""
        alone = apply(self.inverse, target)[:, :, None]
        own = self.solve(target) - (
            0 if self.features.shared is None else self._common(alone)[..., 0]
        )
        return np.asarray((own[:, None] @ self.features.imagined_root)[:, 0])

    def _common(self, alone: Array) -> Array:
        """The shared part of the fits, from each block's own: Henderson's mixed-model equations."""
        shared = np.asarray(self.features.shared)
        pulls = (self.features.imagined @ alone).reshape(-1, shared[..., 0].size, alone.shape[2])
        flat = shared.reshape(-1, shared.shape[2])
        return np.asarray(flat @ (self._shared_inverse @ (flat.T @ pulls))).reshape(alone.shape)

    @cached_property
    def _shared_inverse(self) -> Array:
        """[stratum, j, j]."""
        shared, ridge = np.asarray(self.features.shared), self.features.imagined
        kept = (ridge - ridge @ self.inverse @ ridge).reshape(-1, len(shared), *ridge.shape[1:])
        flat = shared.reshape(-1, shared.shape[2])
        information = flat.T @ (kept @ shared).reshape(len(kept), *flat.shape)
        return np.asarray(np.linalg.inv(information + np.eye(flat.shape[1]) / len(shared)))

    def fit(self, outcome: Array) -> Array:
        features, count = self.features, self.features.transitions.count * self.weight
        level = count @ outcome / count.sum()  # Taken out, as it would cost precision.
        moments = features.totals((count * (outcome - level))[:, None] * self.posterior.mean)
        return np.asarray(self.solve(moments) + level * features.unit)

    def weights(self, target: Array) -> Array:
        """The weight of each group's rows."""
        own = self.features.own(self.solve(target))
        return np.asarray(self.weight * dots(own, self.posterior.mean))

    def influence(self, target: Array, outcome: Array, fit: Array) -> Array:
        """Each row's effect on target · fit: its weight times its residual."""
        posterior, own = self.posterior, self.features.own(self.solve(target))
        paired = posterior.same_draw if self.freedom is None else posterior.other_draw
        expected = paired(own, self.features.own(fit))
        return np.asarray(self.weight * (dots(own, posterior.mean) * outcome - expected))

    def slope_in_posterior(self, target: Array, outcome: Array, fit: Array) -> Array:
        """[group, u]: the derivative of a balanced target · fit in one row's φ(u)."""
        mean, own = self.posterior.mean, self.features.own(self.solve(target))
        fitted = self.features.own(fit)
        slope = own.T * (outcome - dots(fitted, mean)) - dots(own, mean) * fitted.T
        return np.asarray((self.weight * slope).T)

    @cached_property
    def leverage(self) -> Array:
        """The share of a row's own noise that the fit absorbs."""
        features, posterior = self.features, self.features.posterior
        if self.freedom is not None:
            functions = self.freedom.take(features.block) / features.rank
        else:
            squares = np.stack([posterior.with_itself(j)[:, j] for j in range(posterior.size)], 1)
            totals = features.by_block(features.transitions.count[:, None] * squares)
            scale = divide(features.block_rows[:, None], totals).take(features.block, axis=0)
            functions = dots(posterior.mean**2, scale)
        return np.asarray((features.leverage * functions).clip(max=1))


@remembered
def gram_matrix(features: Features) -> GramMatrix:
    weight = features.row_weight
    return features.gram(features.transitions.count * (1 if weight is None else weight))


def imputed(features: Features, *, sequel: bool = False, plain: bool = False) -> Regression:
    """The regression with U drawn from each row's posterior. Its weights are dβ.

    It is right for an outcome that the posterior has seen, such as the next state. For a `sequel`
    it leaves the censored rows out. Unless it is `plain`, it corrects the bias of thin cells.
    """
    return _imputed(features, sequel and features.censoring_weight is not None, plain)


@remembered
def _imputed(features: Features, censored: bool, plain: bool) -> Regression:
    transitions, posterior = features.transitions, features.posterior
    weight = features.sequel_weight if censored else features.row_weight
    count = transitions.count if weight is None else transitions.count * weight
    gram = features.imputed_gram(count) if censored else gram_matrix(features).imputed
    white = whitening(features, gram)
    if features.is_tabular and posterior.size > 1 and not plain:
        posterior = replace(posterior, mean=_left_out(features, count))
    inverse = white @ white.swapaxes(1, 2)
    return Regression(features.weak, inverse, posterior, 1.0 if weight is None else weight, None)


def _left_out(features: Features, count: Array) -> Array:
    """The posterior, scaled so that no row's own φ(u) is in its denominator N(s, a, u).

    There it would underweight rows whose posterior is high, by a term in 1/N that adds up over
    many thin cells. The φ(u) of a typical other row takes its place.
    """
    phi = features.posterior.mean
    total, squares = (features.own(features.totals(count[:, None] * phi**k)) for k in (1, 2))
    others = (total - phi).clip(0)
    raised = divide(phi, others + divide(squares - phi**2, others).clip(0, 1))
    raised = np.where(raised > 0, raised, phi)  # The only row of its kind keeps all of the mass.
    return np.asarray(
        total * divide(raised, features.own(features.totals(count[:, None] * raised)))
    )


def balanced(
    features: Features, spectrum: Spectrum, C: float, weight: Array | None = None
) -> Regression:
    """The regression on each row's posterior mean of Φ. Its weights balance U.

    It is right for an outcome that the posterior has not seen, such as the reward.
    """
    freedom = features.rank + dots(spectrum.revealed, spectrum.gain(C))
    weight = features.row_weight if weight is None else weight
    inverse, weights = spectrum.inverse(C), 1.0 if weight is None else weight
    return Regression(features.weak, inverse, features.posterior, weights, freedom)


@remembered
def full_spectrum(features: Features) -> Spectrum:
    return find_spectrum(features, gram_matrix(features))


@remembered
def sequel_spectrum(features: Features) -> Spectrum:
    """The spectrum of the rows whose sequel is known."""
    weight = features.sequel_weight
    if weight is None or features.censoring_weight is None:
        return full_spectrum(features)
    return find_spectrum(features, features.gram(features.transitions.count * weight))


def onward(features: Features, C: float | None) -> Regression:
    """The regression of what follows a row. It takes a ridge if the posterior left that out."""
    if C is None:
        return imputed(features, sequel=True)
    return _balanced_onward(features, C)


@remembered
def _balanced_onward(features: Features, C: float) -> Regression:
    return balanced(features, sequel_spectrum(features), C, features.sequel_weight)
