"""What `cope.compare` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from cope.core.memory import remembered
from cope.core.progress import counted
from cope.core.stages import Concern, Interval
from cope.core.transitions import Label
from cope.errors import InputError, unknown
from cope.estimators.balanced import BalancedEstimate
from cope.estimators.catalog import LOGGED
from cope.inference.fieller import fieller
from cope.inference.interval import Errors, spanning
from cope.inference.simultaneous import pairwise_level
from cope.results.analysis import Analysis
from cope.results.bounds import bounds_dataset, for_bounds
from cope.results.result import Result, plain, tidy_frame
from cope.results.wording import brief_reason, meaning

if TYPE_CHECKING:
    import os

    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure

LOGGED_NAME, NO_CONFOUNDING = "logged", "no hidden confounding"


@dataclass(frozen=True)
class Difference:
    """The value of `policy` minus the value of `against`."""

    policy: str
    against: str
    value: float
    lower: float
    upper: float
    std_error: float
    bias_bound: float
    verdict: str
    """Whether `policy` is "better" or "worse", or "cannot tell"."""
    withheld: tuple[str, ...] = ()
    """The warnings that rule out a verdict, whatever the interval says."""
    assuming: str = ""
    """Empty, unless the verdict rests on there being no hidden confounding."""

    reason: str = ""
    """Why a verdict is withheld, in a few words."""

    @property
    def qualified_verdict(self) -> str:
        return self.verdict + f", assuming {self.assuming}" * bool(self.assuming)

    def to_dict(self) -> dict[str, Any]:
        figures = {name: value for name, value in vars(self).items() if isinstance(value, float)}
        names = {"policy": str(self.policy), "against": str(self.against)}
        return {**vars(self), **names, **plain(figures), "withheld": list(self.withheld)}


@dataclass(frozen=True)
class RiskRatio:
    """One policy's value over another's, with Fieller's interval."""

    value: float
    lower: float
    upper: float


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Several policies valued on one log. The name "logged" gives the logging policy."""

    analysis: Analysis
    results: Mapping[str, Result]
    peers: int = 1
    """The number of subgroups, of which this is one. Their differences all hold together."""

    @classmethod
    def of(cls, analysis: Analysis, peers: int = 1) -> "Comparison":
        names = counted([*analysis.stated], "Valuing policies")
        return cls(analysis, {name: Result.of(analysis, name) for name in names}, peers)

    @cached_property
    def subgroups(self) -> "dict[Label, Comparison]":
        """The same comparison within each subgroup of `by`."""
        parts = self.analysis.subgroups
        return {label: Comparison.of(analysis, len(parts)) for label, analysis in parts.items()}

    @cached_property
    def logged(self) -> Result:
        """The policy that made the log, valued by its own returns."""
        estimand = next(iter(self.results.values())).estimand
        analysis = self.analysis.but(estimator=LOGGED, C="auto", subgroups={})
        return Result(LOGGED_NAME, analysis, estimand, analysis.fit(estimand))

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.results, LOGGED_NAME]))

    @property
    def every(self) -> list[Result]:
        """The results, with the logging policy's."""
        return [self[name] for name in self.names]

    def __getitem__(self, name: str) -> Result:
        if name not in self.names:
            raise unknown("policy", name, self.names)
        return self.results.get(name) or self.logged

    @cached_property
    def pairwise_level(self) -> float:
        """The level of each difference's interval, at which all hold together at the one asked."""
        estimates = [_errors(self[name]) for name in self.names]
        firsts = [readings[0] for readings in estimates if readings]
        level = self.analysis.confidence.level ** (1 / self.peers)
        return pairwise_level(firsts, self.analysis.transitions, level)

    def _contrast(self, policy: str, against: str, *factors: float) -> Interval:
        """The interval of one value less another, each times its factor if those are given."""
        one, other = _errors(self[policy]), _errors(self[against])
        if not (one and other):
            return Interval()
        if factors:
            one, other = tuple(e * factors[0] for e in one), tuple(e * factors[1] for e in other)
        # The logging policy's own returns have one reading, which stands beside each other's.
        count = max(len(one), len(other))
        readings = [one[k % len(one)] - other[k % len(other)] for k in range(count)]
        return spanning(readings, self.analysis.transitions, self.pairwise_level)

    @remembered
    def difference(self, policy: str, against: str) -> Difference:
        """A paired difference: errors that the two estimates share cancel."""
        first, second = self[policy], self[against]
        value, interval = first.value - second.value, self._contrast(policy, against)
        lower, upper = min(interval.lower, value), max(interval.upper, value)
        withheld = [own for own in first.concerns + second.concerns if own.withholds_verdict]
        if np.isnan(lower):
            text = f"The {self.analysis.estimator.name} estimator has no interval."
            withheld.append(Concern("no_interval", text))
        # Policies that agree on all of the log still differ by the solvers' tolerances.
        rounding = max(1e-9 * abs(first.value), 1e-4 * min(first.std_error, second.std_error))
        if _is_usual_care(first) and _is_usual_care(second) and not np.isnan(lower):
            value = lower = upper = 0.0
        verdict = "cannot tell"
        if not withheld and (lower > rounding or upper < -rounding):
            verdict = "better" if (lower > 0) != self.analysis.lower_is_better else "worse"
        errors = interval.std_error, interval.bias_bound
        assuming = "" if self.analysis.is_adjusted or verdict == "cannot tell" else NO_CONFOUNDING
        texts = tuple(dict.fromkeys(own.text for own in withheld))
        reason = " and ".join(dict.fromkeys(map(brief_reason, withheld)))
        figures = value, lower, upper, *errors
        return Difference(policy, against, *figures, verdict, texts, assuming, reason)

    @property
    def has_risks(self) -> bool:
        """Whether the outcome is yes or no, so that values are risks or rates."""
        return self.analysis.log.transitions.is_yes_no

    @remembered
    def risk_ratio(self, policy: str, against: str) -> RiskRatio:
        """Its interval excludes one just when that of the difference excludes zero."""
        if not self.has_risks:
            raise InputError("A ratio of risks needs an outcome that is yes or no (1 or 0).")
        first, second = max(self[policy].value, 0), max(self[against].value, 0)
        if not first + second:
            return RiskRatio(np.nan, 0.0, np.inf)
        ratio = first / second if second else np.inf
        if np.isnan(self.difference(policy, against).lower):
            return RiskRatio(ratio, np.nan, np.nan)
        return RiskRatio(ratio, *fieller(partial(self._contrast, policy, against), ratio))

    def sensitivity(
        self, policy: str, against: str | None = None, odds: Sequence[float] | None = None
    ) -> "xr.Dataset":
        """`cope.sensitivity` for these policies, by name."""
        names = [policy] if against is None else [policy, against]
        for name in set(names) - set(self.results):
            raise unknown("policy", name, self.results)
        return bounds_dataset(self._for_bounds, names, odds)

    @cached_property
    def _for_bounds(self) -> Analysis:
        return for_bounds(self.analysis)

    @cached_property
    def differences(self) -> list[Difference]:
        """Each policy against those before it, and then against the logging policy."""
        pairs = [(later, earlier) for earlier, later in combinations(self.results, 2)]
        if LOGGED_NAME not in self.results:
            pairs += [(name, LOGGED_NAME) for name in self.results]
        return [self.difference(*pair) for pair in pairs]

    def to_dict(self) -> dict[str, Any]:
        """The comparison as plain values for JSON."""
        from cope.results.assumptions import assumptions

        logged = self.logged
        return {
            "criterion": logged.criterion,
            "horizon": logged.horizon,
            "meaning": meaning(self.analysis),
            "history": logged.history,
            "level": logged.level,
            "rows": int(self.analysis.transitions.rows),
            "policies": {str(name): result.to_dict() for name, result in self.results.items()},
            "logged": plain({"value": logged.value, "lower": logged.lower, "upper": logged.upper}),
            "differences": self._difference_rows(),
            "assumptions": [*map(str, assumptions([*self.results.values()]))],
            "columns": logged.columns,
            "counts": logged.counts,
            "subgroups": {
                str(label): {
                    "counts": own.logged.counts,
                    "policies": {str(name): own[name].figures for name in own.names},
                    "differences": own._difference_rows(),
                }
                for label, own in self.subgroups.items()
            },
        }

    def _difference_rows(self) -> list[dict[str, Any]]:
        rows = [difference.to_dict() for difference in self.differences]
        for row, own in zip(rows, self.differences, strict=True) if self.has_risks else ():
            ratio = self.risk_ratio(own.policy, own.against)
            row |= plain(
                {"ratio": ratio.value, "ratio_lower": ratio.lower, "ratio_upper": ratio.upper}
            )
        return rows

    def to_frame(self) -> "pd.DataFrame":
        """A row for each policy, and then for each difference. Only those have an `against`."""

        def rows(own: Comparison) -> list[dict[str, Any]]:
            values = [
                {"policy": str(name), "against": None, **own[name].figures} for name in own.names
            ]
            return values + own._difference_rows()

        return tidy_frame(self, rows).drop(columns="withheld", errors="ignore")

    def to_xarray(self) -> "xr.Dataset":
        """Each result's figures along `policy`, and differences along (`policy`, `against`)."""
        import xarray as xr

        names = list(self.results)
        parts = [result.to_xarray().drop_vars("weights") for result in self.results.values()]
        dataset = xr.concat(parts, "policy", data_vars="all", combine_attrs="drop_conflicts")
        dataset = dataset.assign_coords(policy=[*map(str, names)], against=[*map(str, self.names)])
        table = [[self.difference(name, other) for other in self.names] for name in names]
        for part in ("value", "lower", "upper", "verdict", "assuming"):
            name = {"value": "difference", "verdict": "verdict", "assuming": "assuming"}.get(
                part, f"difference_{part}"
            )
            dataset[name] = (("policy", "against"), [[getattr(d, part) for d in r] for r in table])
        dataset["warnings"] = ("policy", [part.attrs["warnings"] for part in parts])
        return dataset

    def plot(self) -> "Figure":
        """The values and their differences, with intervals."""
        from cope.results.plots import plot_comparison

        return plot_comparison(self)

    def report(self, path: "str | os.PathLike[str]") -> None:
        """Write one self-contained HTML file."""
        from cope.results.report import write_report

        write_report(self, path)

    def __str__(self) -> str:
        from cope.results.summary import summarise_comparison

        return summarise_comparison(self)

    def _repr_html_(self) -> str:
        from cope.results.pages import comparison_fragment

        return comparison_fragment(self)

    def __repr__(self) -> str:
        return f"<Comparison of {', '.join(map(repr, self.results))}>"


def _is_usual_care(result: Result) -> bool:
    usual = getattr(result.fit.ratio, "usual", None)
    return result.estimator == LOGGED.name or (usual is not None and bool((usual == 1).all()))


def _errors(result: Result) -> tuple[Errors, ...]:
    estimate = result.fit.estimate
    return estimate.errors if isinstance(estimate, BalancedEstimate) else ()
