"""Part two: fresh seeds, tested against the baseline's bias, RMSE and coverage."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date

import numpy as np
import xarray as xr
from scipy import stats

from cope.results.study import accuracy

SEEDS, REFERENCE_SEEDS = 192, 3_200
FALSE_ALARMS = 0.005
"""Per night, over all tests. It is half of the promised 1%, as two of the tests are approximate."""

Moments = dict[str, float]


def seeds_of(day: date) -> list[int]:
    """No two days share a seed, and none shares one with the reference."""
    return list(range(day.toordinal() * SEEDS, (day.toordinal() + 1) * SEEDS))


def error_moments(dataset: xr.Dataset) -> dict[str, Moments]:
    """For each estimator, what the tests need of its errors."""
    found = {}
    for name in dataset.estimator.values:
        own = dataset.sel(estimator=name)
        error, coverage = (own.estimate - own.truth).values.ravel(), accuracy(own).coverage.item()
        found[str(name)] = {
            "seeds": len(error),
            "bias": float(error.mean()),
            "spread": float(error.std()),
            "rmse": float(np.sqrt(np.mean(error**2))),
            "squares_spread": float(np.std(error**2)),
            **({} if np.isnan(coverage) else {"coverage": coverage}),
        }
    return found


@dataclass(frozen=True)
class Check:
    case: str
    estimator: str
    measure: str
    was: float
    now: float
    chance: float
    """The chance of so large a change if nothing has changed."""

    def __str__(self) -> str:
        change = f"{self.was:.4g} → {self.now:.4g} (p = {self.chance:.1g})"
        return f"{self.case}, fresh seeds: {self.estimator} {self.measure} {change}"


def checks(case: str, was: Mapping[str, Moments], now: Mapping[str, Moments]) -> Iterator[Check]:
    for name, old in was.items():
        new = now[name]
        scale = np.sqrt(1 / old["seeds"] + 1 / new["seeds"])
        # A mean of squares is skewed. Its cube root is close to normal (Wilson and Hilferty).
        noise = old["squares_spread"] / old["rmse"] ** 2 * scale / 3
        scores = {
            "bias": (new["bias"] - old["bias"]) / (old["spread"] * scale),
            "rmse": ((new["rmse"] / old["rmse"]) ** (2 / 3) - 1) / noise,
        }
        chances = {measure: 2 * stats.norm.sf(abs(score)) for measure, score in scores.items()}
        if "coverage" in old:
            shares = [(m.get("coverage", 0), m["seeds"]) for m in (new, old)]
            table = [[round(share * n), round((1 - share) * n)] for share, n in shares]
            chances["coverage"] = stats.fisher_exact(table, alternative="less").pvalue
        for measure, chance in chances.items():
            yield Check(case, name, measure, old[measure], new.get(measure, 0), float(chance))


def failures(found: list[Check]) -> list[Check]:
    """The checks that fail after Bonferroni's correction."""
    return [check for check in found if not check.chance >= FALSE_ALARMS / len(found)]
