"""Fit the hidden chain, and carry the error of that fit into an estimate."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.linalg import LinearOperator, gmres
from scipy.special import softmax

from cope.confounders.lasting.evidence import Evidence
from cope.confounders.lasting.passes import Smoothed
from cope.core.arrays import TINY, Array
from cope.core.progress import counted

MOST_CLASSES, RESTARTS = 6, 3
TRIAL_ROUNDS, ROUNDS = 5, 60
PRICE = 2.0
"""In nats for each parameter. Akaike's one is too little for a mixture, and Schwarz's would lose a
class whose tables are large."""


@dataclass(frozen=True, eq=False)
class Fit:
    evidence: Evidence
    theta: Array
    log_likelihood: float

    @property
    def classes(self) -> int:
        return len(self.evidence.parts(self.theta)[0])

    @property
    def score(self) -> float:
        return self.log_likelihood - PRICE * self.evidence.freedom(self.classes)

    def smoothed(self) -> Smoothed:
        return self.evidence.expect(self.theta)[0]

    def posterior(self) -> Array:
        """[class, row]."""
        return self.smoothed().posterior[:, self.evidence.place]

    def by_share(self) -> Fit:
        """With the classes numbered from the most common."""
        order = np.argsort(-self.posterior().sum(axis=1), kind="stable")
        *by_class, noise = self.evidence.parts(self.theta)
        by_class[1] = by_class[1][:, order]
        return replace(self, theta=np.append(np.hstack(by_class)[order], noise))

    def with_chain(self, start: Array, switching: Array) -> Fit:
        """The same signs of each class, under another P(u₀) and P(u' | u)."""
        parts = self.evidence.parts(theta := self.theta.copy())
        parts[0][:, 0], parts[1][:] = np.log(start.clip(TINY)), np.log(switching.clip(TINY))
        likelihood = self.evidence.expect(theta)[0].log_likelihood.sum()
        return Fit(self.evidence, theta, float(likelihood))

    def influence(self, by_row: Array, by_switch: Array) -> Array:
        """Each row's effect on an estimate through the parameters: its score times H⁻¹ g.

        `by_row` is the estimate's derivative in the posterior [class, row], and `by_switch` that in
        P(u' | u). With J the Jacobian of a step of EM, H⁻¹ = (I − J)⁻¹ I_complete⁻¹. Both
        factors are finite differences of that step.
        """
        evidence, theta = self.evidence, self.theta
        stepped, found = evidence.step(theta)
        tilt, small = np.zeros(found.posterior.shape), 1e-6
        tilt[:, evidence.place] = by_row
        size = np.sqrt((found.posterior * tilt**2).sum(axis=0).mean()) + 1e-300
        right = (evidence.step(theta, small / size * tilt)[0] - stepped) / (small / size)
        switching = evidence.chain(theta)[1]
        apart = by_switch - (switching * by_switch).sum(axis=1, keepdims=True)
        evidence.parts(right)[1] += apart / (found.switches.sum(axis=1, keepdims=True) + 1)

        def moved(direction: Array) -> tuple[Array, Array]:
            reach = small / (np.abs(direction).max() + 1e-100)
            after, there = evidence.step(theta + reach * direction)
            return (after - stepped) / reach, (there.log_likelihood - found.log_likelihood) / reach

        # A direction that the log says nothing of keeps a thousandth of its complete information.
        system = LinearOperator((len(theta),) * 2, lambda x: 1.001 * x - moved(x)[0], dtype=float)
        solved = gmres(system, right, rtol=3e-3, restart=60, maxiter=1)[0]
        return np.asarray(moved(solved)[1][evidence.place])


def converge(
    evidence: Evidence, theta: Array, rounds: int = ROUNDS, tolerance: float = 0.02
) -> Fit:
    """EM, sped up by SQUAREM (Varadhan and Roland 2008). The tolerance is in nats."""
    reached, most = -np.inf, 4.0
    for _ in counted(range(rounds), "Fitting a confounder that lasts"):
        once = evidence.step(theta)[0]
        twice, found = evidence.step(once)
        likelihood, before = found.log_likelihood.sum(), reached
        first, second = once - theta, twice - 2 * once + theta
        reach = np.clip(np.linalg.norm(first) / (np.linalg.norm(second) + 1e-300), 1, most)
        theta, found = evidence.step(theta + 2 * reach * first + reach**2 * second)
        reached, most = found.log_likelihood.sum(), most * (4 if reach == most else 1)
        if not reached > likelihood - 0.1:
            theta, reached, most = twice, likelihood, max(reach / 4, 2)
        if abs(reached - before) < tolerance:
            break
    return Fit(evidence, theta, float(reached))


def fits(evidence: Evidence, scores: Array, episode: Array) -> Iterator[Fit]:
    """The best fit with one class, with two, and so on.

    `scores` [sign, row] are averaged over each row's neighbours, and `episode` numbers the rows.
    """
    rng, rows = np.random.default_rng(0), len(evidence.place)
    best = converge(evidence, evidence.begun(np.ones((1, rows))), TRIAL_ROUNDS * 2, 0.5)
    yield best
    scores, episode = scores[:, :rows], episode[:rows]
    for classes in range(2, MOST_CLASSES + 1):
        # Split each class along the way in which its rows differ most; and start afresh.
        guesses = [_split(best.posterior(), own, scores) for own in range(classes - 1)]
        guesses += [
            softmax(2 * rng.standard_normal((classes, episode[-1] + 1)), axis=0)[:, episode]
            for _ in range(RESTARTS - 1 if classes == 2 else 1)
        ]
        trials = [converge(evidence, evidence.begun(own), TRIAL_ROUNDS, 0.5) for own in guesses]
        leader = max(trials, key=lambda fit: fit.log_likelihood)
        yield (best := converge(evidence, leader.theta, ROUNDS // 3, 0.5))


def _split(posterior: Array, own: int, scores: Array) -> Array:
    weight = posterior[own]
    centred = scores - scores @ weight[:, None] / weight.sum()
    along = np.linalg.eigh((centred * weight) @ centred.T)[1][:, -1] @ centred
    share = np.where(along > 0, 0.9, 0.1)
    return np.vstack([np.delete(posterior, own, axis=0), weight * share, weight * (1 - share)])
