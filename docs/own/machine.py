"""An environment and an estimator of one's own, for docs/extending.md."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import cope


def machine(repair: float = 0.3) -> cope.TabularEnvironment:
    """A machine is good (0) or worn (1), and is run (0) or repaired (1). U is a heavy load."""
    wear = np.loadtxt(Path(__file__).with_name("wear.csv"), delimiter=",")  # [action, u]
    worn = np.stack([wear, np.sqrt(wear)])  # [state, action, u]
    state, action, load = np.ix_([0, 1], [0, 1], [0, 1])
    world = cope.TabularWorld(
        prior=np.array([0.5, 0.5]),
        start=np.array([1.0, 0.0]),
        behavior=np.tile([[0.3, 0.8], [0.7, 0.2]], (2, 1, 1)),  # No repairs under load.
        chance=np.stack([1 - worn, worn], axis=-1),
        reward=(3.0 - 2 * state - action + 2 * load)[..., None],
        noise=0.5,
    )
    target = np.tile([[1 - repair], [repair]], (2, 1, 2))
    return cope.TabularEnvironment(world, target)


@dataclass(frozen=True, eq=False)
class Weights(cope.Gram):
    weights: np.ndarray


@dataclass(frozen=True)
class Clipped:
    """Importance weights, clipped at `most` and rescaled to a mean of one."""

    most: float

    def gram(self, transitions, estimand, ratio, confidence):
        weights = ratio.weights.clip(max=self.most)
        return Weights(ratio.notes, weights / np.average(weights, weights=transitions.count))


def clipped(most: float = 2.0) -> cope.Estimator:
    """Keep the ratio and the solver of `ips`, and replace its gram stage."""
    return replace(cope.estimator("ips"), name="clipped", features=Clipped(most))
