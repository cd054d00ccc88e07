"""What a continuous log shows of its reward: its noise, its tie to the next state, its kernel."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from scipy.special import chdtrc

from cope.balancing.learned import ITERATIONS, SOLVING_PRECISION, mackay_update
from cope.continuous.design import Design, design_of
from cope.continuous.lookup import Tall, cross
from cope.continuous.paper import kernel_root
from cope.continuous.space import Space
from cope.continuous.spectrum import Spectrum, find_spectrum
from cope.core.arrays import Array, divide, sum_by
from cope.core.tally import Tally, per_log
from cope.inference.rewards import reward_variance

WELL_REVEALED = 0.25


@dataclass(frozen=True, eq=False)
class Outcome:
    """An outcome's moments along a spectrum's directions, and the variances that they leave."""

    spectrum: Spectrum
    moments: Array
    residual: float
    """The variance that the observed features leave."""
    unrevealed: float
    """The variance that the well-revealed directions of μ leave: negative if the model fails."""
    by_action: Array
    """Each action's residual standard deviation, over the pooled one."""

    @property
    def deviation(self) -> Array:
        """For each action, a bound on the deviation of the part of μ that may stay unbalanced."""
        return np.asarray(np.sqrt(max(self.unrevealed, self.residual / 4)) * self.by_action)


def outcome_of(spectrum: Spectrum, values: Array, scatter: Array) -> Outcome:
    tally = spectrum.design.tally
    centred = values - tally.count @ values / tally.rows
    moments = spectrum.vectors.T @ spectrum.moments(centred)
    squares, seen = tally.count @ centred**2 + scatter.sum(), spectrum.revealed > 0
    slopes = linalg.solve(spectrum.observed[seen][:, seen], moments[seen], assume_a="sym")
    left = (
        scatter
        + tally.count * (centred - spectrum.at_rows(spectrum.vectors[:, seen] @ slopes)) ** 2
    )
    each = divide(*(sum_by(tally.action, v, tally.shape[1]) for v in (left, tally.count)))
    residual = float(left.sum()) / max(tally.rows - seen.sum(), 1)
    well = spectrum.revealed >= WELL_REVEALED
    noise = residual * spectrum.observed.diagonal()[well]
    explained = ((moments[well] ** 2 - noise) / spectrum.revealed[well] ** 2).sum()
    by_action = np.sqrt(each * tally.rows / (left.sum() or 1))
    return Outcome(spectrum, moments, residual, float(squares - explained) / tally.rows, by_action)


@per_log
def reward_of(tally: Tally, space: Space) -> Outcome:
    """The reward on Φ alone; or, if the log shows that it is needed, with a term g(s') too.

    Unlike with discrete states, g is not added as a precaution. In common models the posterior's
    mean is a smooth function of s', and g would leave nothing to identify U's effect with.
    """
    design = design_of(tally, space)
    plain = outcome_of(find_spectrum(design, design.grams), tally.reward, tally.scatter)
    if not (tally.is_confounded and tally.uses_next_state):
        return plain
    flags = tally.terminated[:, None][:, : int(tally.terminated.any())]
    extra = replace(design.following, beside=flags)
    if not (space.next_state_term or _depends_on(plain, extra)):
        return plain
    return outcome_of(find_spectrum(design, design.grams, extra), tally.reward, tally.scatter)


def _depends_on(reward: Outcome, extra: Tall) -> bool:
    """Whether μ would have to vary more than R does, or `extra` explains what Φ leaves."""
    spectrum, tally = reward.spectrum, reward.spectrum.design.tally
    seen = spectrum.revealed > 0
    mixed = (spectrum.vectors.T @ spectrum.design.moments(extra))[seen]
    explained = linalg.solve(spectrum.observed[seen][:, seen], mixed, assume_a="sym")
    score = cross(extra, (tally.reward - tally.mean_reward)[:, None], tally.count)[:, 0]
    score -= explained.T @ reward.moments[seen]
    left = cross(extra, extra, tally.count) - mixed.T @ explained + np.eye(extra.shape[1])
    gain = score @ np.linalg.lstsq(left, score)[0]
    # Noisy draws leave some of U's own effect for the next state to explain.
    well = spectrum.revealed >= WELL_REVEALED
    noise = (spectrum.observed.diagonal() - spectrum.revealed)[well]
    leak = noise @ (reward.moments[well] / spectrum.revealed[well]) ** 2
    significant = chdtrc(extra.shape[1], gain / (reward.residual + 1e-300)) < 1e-3
    slack = 0.1 + 2 * np.sqrt(len(seen) / tally.rows)
    too_varied = -reward.unrevealed > slack * (reward.residual + leak / tally.rows)
    return bool(
        too_varied or (significant and gain > 1.5 * leak + 0.02 * reward.residual * tally.rows)
    )


@dataclass(frozen=True, eq=False)
class LearnedPrior:
    """Regression under the learned kernel, diagonalised. Its mean diagonal over rows is one."""

    directions: Array
    eigenvalues: Array
    readout: Array
    """The map from t to the loadings."""
    kernel: Array
    signal: float
    penalty: float


@per_log
def learn_prior(tally: Tally, space: Space) -> LearnedPrior:
    """Choose each term's scale by the marginal likelihood of the revealed moments of R."""
    reward, unit = reward_of(tally, space), reward_variance(tally)
    spectrum, seen = reward.spectrum, reward.spectrum.revealed > 0
    whiten = linalg.inv(np.linalg.cholesky(spectrum.observed[seen][:, seen]))
    vectors = spectrum.vectors[:, seen]
    # data = sees @ μ + white noise.
    sees = (whiten * spectrum.revealed[seen]) @ vectors.T @ spectrum.metric
    data = whiten @ reward.moments[seen] / np.sqrt(unit)
    noise = max(reward.residual / unit, 10 * tally.rows / SOLVING_PRECISION)
    roots = _roots(spectrum.design, spectrum)
    terms = np.stack([(part := sees @ root) @ part.T for root in roots])
    scales = np.full(len(roots), 1 / len(roots))
    for _ in range(ITERATIONS):
        precision = linalg.inv(
            np.tensordot(scales, terms, 1) + noise * np.eye(len(data)), assume_a="pos"
        )
        fitted, flat = precision @ data, terms.reshape(len(terms), -1)
        scales, moved = mackay_update(
            scales, flat @ np.outer(fitted, fitted).ravel(), flat @ precision.ravel()
        )
        if moved < 0.2:
            break
    signal = scales.sum()
    root = np.hstack(
        [np.sqrt(scale / signal) * root for scale, root in zip(scales, roots, strict=True)]
    )
    kernel = root @ root.T
    constant = np.pad(spectrum.design.constant, (0, spectrum.extra.shape[1]))
    kernel += np.outer(constant, constant)
    eigenvalues, rotation = np.linalg.eigh(sees @ kernel @ sees.T)
    directions, readout = vectors @ whiten.T @ rotation, rotation.T @ sees @ kernel
    return LearnedPrior(
        directions, eigenvalues.clip(0), readout, kernel, signal * unit, noise / signal
    )


def _roots(design: Design, spectrum: Spectrum) -> list[Array]:
    """Each term with and without δ(a, a'), and g if there is one. Each has mean diagonal one."""
    added = spectrum.extra.shape[1]
    roots = [
        np.pad(kernel_root(design, term, by_action), ((0, added), (0, 0)))
        for term in design.bases.terms
        for by_action in (False, True)
    ]
    if added:
        roots.append(np.eye(len(spectrum.metric))[:, -added:])
    sizes = [np.vdot(root, spectrum.metric @ root) / design.tally.rows for root in roots]
    return [root / np.sqrt(size) for root, size in zip(roots, sizes, strict=True) if size > 1e-12]
