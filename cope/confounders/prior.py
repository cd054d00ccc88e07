"""P(u | s), and a policy's choices under it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from cope.core.arrays import TINY, Array, divide, normalise
from cope.core.conventions import HINT
from cope.core.memory import remembered
from cope.states.features import Features


@dataclass(frozen=True, eq=False)
class Prior:
    by_site: Array
    """E[χ(U) | s], as [site, j]."""
    innovation: Array
    """[group, j]: the posterior's mean less its regression on the state."""
    pooled: bool
    """Whether all states share one estimate."""


@remembered
def prior(features: Features) -> Prior:
    """One distribution for all states, unless the log hints that they differ."""
    transitions, mean = features.transitions, features.posterior.mean
    sites, count = len(features.site_rows), transitions.count
    if mean.shape[1] == 1:
        return Prior(np.broadcast_to(1.0, (sites, 1)), 0 * mean, pooled=True)
    overall = count @ mean / transitions.rows
    centred = mean - overall
    fitted = features.given_state(centred)
    # The score test of each function of U against the state, with Bonferroni's correction.
    score = divide(features.site_rows @ fitted**2 * transitions.rows, count @ centred**2).max()
    freedom = np.count_nonzero(features.site_rows) if features.is_tabular else features.rank
    if freedom > 1 and chdtrc(freedom - 1, score) * (mean.shape[1] - 1) < HINT:
        return Prior(site_posterior(features), centred - fitted[features.site], pooled=False)
    shared = np.broadcast_to(overall, (sites, len(overall)))
    if features.is_tabular:  # No rows could carry a value that a state's posteriors rule out.
        shared = normalise(shared * (site_posterior(features) > TINY))
    return Prior(shared, centred, pooled=True)


def site_posterior(features: Features) -> Array:
    """[site, j]: the mean posterior of each site's own rows."""
    totals = features.by_site(features.transitions.count[:, None] * features.posterior.mean)
    return divide(totals, features.site_rows[:, None])


def sees_draws(features: Features, policy: Array) -> bool:
    """Whether a policy table already holds E[π χ]."""
    return features.posterior.square is not None and policy.shape[2] > 1


def choices(features: Features, policy: Array, by_site: Array | None = None) -> Array:
    """[site, action, j]: E[π(a | s, U) χ_j(U) | s], under the prior or the given distribution."""
    if sees_draws(features, policy):
        return policy
    return np.asarray(policy * (prior(features).by_site if by_site is None else by_site)[:, None])


def action_chances(features: Features, policy: Array) -> Array:
    """[site, action]: the policy with U summed out."""
    if policy.shape[2] == 1:
        return policy[:, :, 0]
    return np.asarray(choices(features, policy) @ features.posterior.one)
