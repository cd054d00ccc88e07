"""Two ways to share mass[s, a, u] among the logged rows. Both are linear in the mass."""

from dataclasses import dataclass

import numpy as np

from cope.core.arrays import Array
from cope.core.flow import routes, spread
from cope.core.tally import Tally
from cope.inference import blind
from cope.inference.rewards import pair_cells


@dataclass(frozen=True, eq=False)
class ByPosterior:
    """dβ / n: each row takes its posterior's part. It needs a posterior that used s'."""

    tally: Tally
    ridges: None = None

    def weights(self, mass: Array) -> Array:
        return np.asarray(spread(self.tally, mass).sum(axis=1))

    def carried(self, mass: Array) -> Array:
        """How much of the mass each group takes to its next node."""
        tally = self.tally
        return np.asarray(tally.count * (spread(tally, mass) * routes(tally).boost).sum(axis=1))


@dataclass(frozen=True, eq=False)
class ByBalancing:
    """Signed weights that match the mass's mix of U in each cell."""

    tally: Tally
    ridges: Array

    def weights(self, mass: Array) -> Array:
        return pair_cells(self.tally).model(self.ridges).weights(blind.cell_mass(self.tally, mass))

    def carried(self, mass: Array) -> Array:
        return blind.carried(self.tally, self.weights(mass))
