"""The posterior of a tabular world that logs proxies."""

from dataclasses import dataclass

import pyarrow as pa

from cope.confounders.latent.impute import FromProxies
from cope.core.arrays import Array, normalise
from cope.core.transitions import Transitions
from cope.environments.oracle import as_in_world
from cope.environments.world import TabularWorld


@dataclass(frozen=True, eq=False)
class FittedOracle:
    """Fits a latent model to each log, as for a user's own."""

    world: TabularWorld

    def impute(self, transitions: Transitions) -> Transitions:
        return FromProxies().impute(as_in_world(transitions, self.world))


def true_posterior(world: TabularWorld, log: pa.Table) -> Array:
    """P(u | state, action, proxies) under the world's own model: what a fit can at best match."""
    joint = world.prior * world.behavior[log["state"].to_numpy(), log["action"].to_numpy()]
    for number, table in enumerate(() if world.readings is None else world.readings):
        level = log[f"proxy_{number}"].fill_null(-1).to_numpy()
        joint[level >= 0] *= table.T[level[level >= 0]]
    return normalise(joint)
