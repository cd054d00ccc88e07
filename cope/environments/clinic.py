"""Wide problems: many columns of mixed kinds, a few of which confound in nonlinear ways."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import expit, logit, softmax

from cope.confounders.impute import Imputer
from cope.core.arrays import Array
from cope.core.criteria import Criterion
from cope.core.stages import Estimand
from cope.environments.protocol import chosen_criterion, stream
from cope.environments.world import check_shares
from cope.errors import InputError, unknown
from cope.policies.resolve import FunctionPolicy

SHAPES: dict[str, Callable[[Any], list[Any]]] = {
    "linear": lambda x: list(x),
    "smooth": lambda x: [x[0] * x[1], 1.5 * np.sin(1.5 * x[2]), x[3] ** 2 / 1.5, np.tanh(x[4])],
    "rough": lambda x: [
        2.0 * (x[0] > 0.4) * (x[1] > -0.6),
        np.sign(x[2]) * np.sign(x[3]),
        2.0 * (np.abs(x[4]) > 0.8),
        np.abs(x[5]),
    ],
    "tangled": lambda x: [
        1.5 * np.sin(x[0] + x[1] - x[2]),
        1.5 * np.cos(2 * np.hypot(x[3], x[4])),
        np.max(x, axis=0),
    ],
}
"""The parts of the risk, from six columns. No sum of a few products gives the last."""
ACTIVE = 6
SHOCK, LOADING = 0.6, 0.4
"""How far noise and U move a column in one step."""


@dataclass(frozen=True)
class ClinicWorld:
    """A risk lowers the reward, worsens the first column and prompts a dose, which eases that."""

    columns: int = 30
    shape: str = "smooth"
    actions: int = 2
    leaving: float = 0.0
    hidden: str | None = None
    problem: int = 0

    def __post_init__(self) -> None:
        if self.shape not in SHAPES:
            raise unknown("shape", self.shape, SHAPES)
        if self.hidden not in (None, "draws", "proxies"):
            raise unknown("sign of a hidden confounder", self.hidden, ["draws", "proxies"])
        if not (10 <= self.columns <= 1_000 and 2 <= self.actions <= 256):
            raise InputError("columns must be from 10 to 1,000, and actions from 2 to 256.")
        check_shares(leaving=self.leaving)

    @property
    def row_bytes(self) -> int:
        return 40 * self.columns

    @cached_property
    def _design(self) -> tuple[Array, Array, Array]:
        """Which columns make the risk, and the weights of its parts and of some single columns."""
        rng = np.random.default_rng([self.problem, self.columns])
        active = rng.permutation(self.columns * 4 // 5)[:ACTIVE]
        parts = rng.uniform(0.3, 0.7, ACTIVE) * rng.choice([-1, 1], ACTIVE)
        sparse = rng.random((2, self.columns)) < 5 / self.columns
        return active, parts, 0.25 * rng.standard_normal(sparse.shape) * sparse

    def recorded(self, x: Array) -> Array:
        """The last fifth of the columns are flags and whole numbers, in turn."""
        seen, first = x.copy(), self.columns * 4 // 5
        seen[first::2], seen[first + 1 :: 2] = x[first::2] > 0.5, (2 * x[first + 1 :: 2]).round()
        return seen

    def risk(self, seen: Array) -> Array:
        active, weights, slopes = self._design
        parts = np.array(SHAPES[self.shape](seen[active]))
        return np.asarray(weights[: len(parts)] @ parts + slopes[0] @ seen + 0.3 * seen[0])

    def behavior(self, lean: Array, u: Array) -> Array:
        """[row, action]."""
        odds = 2.2 * np.tanh(lean / 2.2) + u
        return np.asarray(softmax(np.outer(odds, np.linspace(0, 1, self.actions)), axis=1))

    def steps(
        self, rng: np.random.Generator, count: int, rule: Threshold | None = None
    ) -> Iterator[dict[str, Array]]:
        """Each step of everyone, for ever. States are [column, row]."""
        x = rng.standard_normal((self.columns, count), np.float32)
        while True:
            u = rng.standard_normal(count) * bool(self.hidden)
            u = np.sign(u) * 0.7 if self.hidden == "proxies" else u
            risk = self.risk(seen := self.recorded(x))
            lean = risk + self._design[2][1] @ seen
            if rule is None:
                action = (self.behavior(lean, u).cumsum(axis=1) < rng.random((count, 1))).sum(1)
            else:
                action = rule.dose(seen[0])
            dose = action / (self.actions - 1)
            reward = np.sin(np.pi / 2 * dose) * (0.2 + 0.3 * seen[0]) - risk - 0.5 * u
            noise = SHOCK * rng.standard_normal(x.shape, np.float32)
            noise[0] += LOADING * u
            yield {
                "state": seen,
                "action": action,
                "reward": reward,
                "risk": risk,
                "lean": lean,
            } | {"u": u, "shock": noise[0]}
            x = 0.8 * x + noise
            x[0] += 0.4 * np.tanh(risk) - 0.5 * (dose - 0.5) - 0.2 * seen[0]

    def simulate(self, rng: np.random.Generator, trajectories: int, horizon: int) -> pa.Table:
        present, parts = np.ones(trajectories, bool), []
        for step, found in zip(range(horizon), self.steps(rng, trajectories), strict=False):
            log = {"trajectory": np.arange(trajectories), "step": np.full(trajectories, step)}
            for place, values in enumerate(found["state"]):
                log[f"state_{place}"] = values.astype(int if (values % 1 == 0).all() else float)
            log["action"] = found["action"]
            log["reward"] = found["reward"] + rng.standard_normal(trajectories)
            parts.append(pa.table(log | self._signs(rng, found)).filter(present))
            if self.leaving:
                present &= rng.random(trajectories) > expit(logit(self.leaving) + found["risk"])
        return pa.concat_tables(parts).sort_by("trajectory")

    def _signs(self, rng: np.random.Generator, step: Mapping[str, Array]) -> dict[str, Array]:
        count = len(step["u"])
        if self.hidden == "proxies":
            return {f"proxy_{k}": (step["u"] > 0) ^ (rng.random(count) < 0.2) for k in range(3)}
        return {f"draw_{k}": self._draw(rng, step) for k in range(8 if self.hidden else 0)}

    def _draw(self, rng: np.random.Generator, step: Mapping[str, Array]) -> Array:
        """Propose from P(U | s, s'), and accept with the probability of the logged action."""
        variance = SHOCK**2 / (SHOCK**2 + LOADING**2)
        mean, waiting = variance * LOADING * step["shock"] / SHOCK**2, np.arange(len(step["u"]))
        draws = np.empty(len(waiting))
        while len(waiting):
            draws[waiting] = mean[waiting] + np.sqrt(variance) * rng.standard_normal(len(waiting))
            chances = self.behavior(step["lean"][waiting], draws[waiting])
            taken = chances[np.arange(len(waiting)), step["action"][waiting]]
            waiting = waiting[rng.random(len(waiting)) > taken]
        return draws


@dataclass(frozen=True)
class Threshold:
    """One dose where the first column is at least `least`, and none elsewhere."""

    least: float
    action: int

    def dose(self, first: Any) -> Any:
        return self.action * (first >= self.least)

    def __call__(self, state: Mapping[str, Any]) -> Any:
        return self.dose(state["state_0"])


@dataclass(frozen=True)
class ClinicEnvironment:
    world: ClinicWorld
    target: Threshold
    oracle: Imputer = field(default_factory=Imputer)

    def estimand(self, criterion: Criterion) -> Estimand:
        return Estimand(FunctionPolicy(self.target), criterion)

    def log(self, trajectories: int, horizon: int = 8, seed: int = 0) -> pa.Table:
        return self.world.simulate(stream(seed, trajectories), trajectories, horizon)

    def complete(self, log: pa.Table) -> pa.Table:
        return log

    def tables(self) -> dict[str, pa.Table]:
        rules = {"state_0": [f">={self.target.least:g}", None], "action": [self.target.action, 0]}
        return {"target": pa.table(rules)}

    def value(
        self,
        criterion: Criterion | str | None = None,
        gamma: float | None = None,
        horizon: int | None = None,
    ) -> float:
        return _simulated(self, chosen_criterion(criterion, gamma, False, horizon))[0]

    def value_error(
        self,
        criterion: Criterion | str | None = None,
        gamma: float | None = None,
        horizon: int | None = None,
    ) -> float:
        return _simulated(self, chosen_criterion(criterion, gamma, False, horizon))[1]


@lru_cache(maxsize=64)
def _simulated(problem: ClinicEnvironment, criterion: Criterion) -> tuple[float, float]:
    """The value and its standard error. The chain has settled after 40 steps."""
    settled, steps = 40, min(criterion.horizon or 140, 140)
    weights = criterion.gamma ** np.arange(steps) * criterion.is_sum
    if steps > settled:
        weights[settled:] = 0
        rest = criterion.duration - weights.sum() if criterion.is_sum else 1
        weights[settled:] = rest / (steps - settled)
    rng, count, totals = np.random.default_rng(0), 20_000, list[Any]()
    for _ in range(max(1, 100 // steps)):
        run = zip(weights, problem.world.steps(rng, count, problem.target), strict=False)
        totals.append(sum(weight * step["reward"] for weight, step in run))
    return float(np.mean(totals)), float(np.std(totals) / np.sqrt(np.size(totals)))


def clinic(threshold: float = 0.0, dose: int | None = None, **settings: Any) -> ClinicEnvironment:
    """The target gives `dose`, by default the largest, where the first column reaches `threshold`.

    Args:
        columns: How many the state has.
        shape: The risk's, from "linear", "smooth", "rough" and "tangled".
        actions: How many doses there are.
        leaving: The typical chance of dropping out after a step. Those at risk go first.
        hidden: "draws" or "proxies" adds a hidden confounder, with those signs of it.
        problem: Picks the columns that matter, and their weights.
    """
    world = ClinicWorld(**settings)
    return ClinicEnvironment(
        world, Threshold(threshold, world.actions - 1 if dose is None else dose)
    )
