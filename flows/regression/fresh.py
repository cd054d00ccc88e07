"""Part two: fresh seeds, tested against the baseline's bias, RMSE and coverage."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date

import numpy as np
import xarray as xr
from scipy import stats

from cope.flows.regression.fixed import ABSOLUTE, RELATIVE
from cope.results.study import accuracy

SEEDS, REFERENCE_SEEDS = 192, 3_200
FALSE_ALARMS = 0.005
"""Per night, over all tests. It is half of the promised 1%, as two of the tests are approximate."""

Moments = dict[str, float]


def seeds_of(day: date) -> list[int]:
    """No two days share a seed, and none shares one with the reference."""
    return list(range(day.toordinal() * SEEDS, (day.toordinal() + 1) * SEEDS))


def error_moments(dataset: xr.Dataset) -> dict[str, Moments]:
    """For each estimator and swept value, what the tests need of its errors."""
    found, dims = {}, [dim for dim in dataset.estimate.dims if dim != "seed"]
    for place in np.ndindex(*(dataset.sizes[dim] for dim in dims)):
        own = dataset.isel(dict(zip(dims, place, strict=True)))
        swept = (f"{dim}={own[dim].item()}" for dim in dims[1:] if dataset.sizes[dim] > 1)
        errors, coverage = (own.estimate - own.truth).values, accuracy(own).coverage.item()
        error = errors[np.isfinite(errors)]
        moments = {"seeds": len(error), "failed": 1 - len(error) / len(errors)}
        if len(error):
            moments |= {"bias": error.mean(), "spread": error.std()}
            moments |= {"rmse": np.sqrt(np.mean(error**2)), "squares_spread": np.std(error**2)}
        moments |= {} if np.isnan(coverage) else {"coverage": coverage}
        found[" ".join([str(own.estimator.item()), *swept])] = moments | {"tried": len(errors)}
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
    """An estimator that has left the study is reported by the fixed seeds."""
    for name in (name for name in was if name in now):
        old, new = was[name], now[name]
        chances = _error_chances(old, new) if old["seeds"] and new["seeds"] else {}
        if "coverage" in old:
            shares = [(m.get("coverage", 0), m["seeds"]) for m in (new, old)]
            chances["coverage"] = _share_chance(shares, "less")
        if new["failed"]:
            shares = [(m.get("failed", 0), m.get("tried", m["seeds"])) for m in (new, old)]
            chances["failed"] = _share_chance(shares, "greater")
        for measure, chance in chances.items():
            yield Check(case, name, measure, old.get(measure, 0), new.get(measure, 0), chance)


def _error_chances(old: Moments, new: Moments) -> dict[str, float]:
    scale = np.sqrt(1 / old["seeds"] + 1 / new["seeds"])
    rounding = RELATIVE * old["rmse"] + ABSOLUTE  # An estimate may be the same for every seed.
    # A mean of squares is skewed. Its cube root is close to normal (Wilson and Hilferty).
    noise = old["squares_spread"] / (old["rmse"] + rounding) ** 2 * scale / 3 + RELATIVE
    scores = {
        "bias": (new["bias"] - old["bias"]) / (old["spread"] * scale + rounding),
        "rmse": (((new["rmse"] + rounding) / (old["rmse"] + rounding)) ** (2 / 3) - 1) / noise,
    }
    return {measure: float(2 * stats.norm.sf(abs(score))) for measure, score in scores.items()}


def _share_chance(shares: list[tuple[float, float]], alternative: str) -> float:
    table = [[round(share * n), round((1 - share) * n)] for share, n in shares]
    return float(stats.fisher_exact(table, alternative=alternative).pvalue)


def failures(found: list[Check]) -> list[Check]:
    """The checks that fail after Bonferroni's correction."""
    return [check for check in found if not check.chance >= FALSE_ALARMS / len(found)]
