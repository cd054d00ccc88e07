"""The tables that the printed summary, a notebook and the report share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cope.inference.interval import half_width
from cope.results import wording
from cope.results.census import count
from cope.results.conduct import where_chosen
from cope.results.wording import number, percent, precision_of, with_span

if TYPE_CHECKING:
    from cope.results.comparison import Comparison, Difference
    from cope.results.result import Result

BASELINE_MEANINGS = {
    "naive": "what the log itself earned",
    "unadjusted": "ignores the confounder",
    "ips": "importance weights, no balancing",
    "direct": "regression on imputed confounders",
    "doubly_robust": "regression plus importance weights",
    "paper": "Bennett et al. (2021)",
}
MOST_ROWS = 8


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    spans: Sequence[Result | Difference] = ()
    """What is drawn beside each row, on one scale."""
    marks_zero: bool = False

    def __bool__(self) -> bool:
        return bool(self.rows)

    @property
    def bars(self) -> list[tuple[float, ...]]:
        """For each row, where its lower end, value, upper end and zero lie, from 0 to 100."""
        points = np.array([(own.lower, own.value, own.upper, 0) for own in self.spans])
        if not len(points) or not np.isfinite(points[:, 1]).all():
            return []
        points = np.where(np.isnan(points), points[:, 1:2], points)
        shown = points[:, : 3 + self.marks_zero]
        least, most = shown[np.isfinite(shown)].min(), shown[np.isfinite(shown)].max()
        places = (100 * (points - least) / (most - least or 1)).clip(0, 100).round(1)
        return [tuple(row) for row in places.tolist()]


def _intervals(result: Result) -> str:
    return f"{100 * result.level:g}% interval"


def values(results: Sequence[Result]) -> Table:
    precision = wording.shared_precision(results)
    rows = [
        (
            str(own.name),
            with_span(own, precision=precision),
            "" if own.estimator == "logged" else percent(own.conduct.departs),
        )
        for own in results
    ]
    headings = ("Policy", f"Value ({_intervals(results[0])})", "Departs from the log")
    return Table("values", "Values", headings, rows, results)


def _difference_row(comparison: Comparison, found: Difference, has_risks: bool) -> list[str]:
    cells = [f"{found.policy} − {found.against}", with_span(found, "+")]
    if has_risks:
        cells.append(wording.ratio(comparison.risk_ratio(found.policy, found.against)))
    return [*cells, f"withheld: {found.reason}" if found.reason else found.qualified_verdict]


def _difference_headings(comparison: Comparison) -> list[str]:
    ratio = "Ratio of risks" if comparison.analysis.transitions.labels.is_event else "Ratio"
    return ["Policies", "Difference", *[ratio] * comparison.has_risks, "Verdict"]


def differences(comparison: Comparison) -> Table:
    found = wording.leading_differences(comparison)
    rows = [_difference_row(comparison, own, comparison.has_risks) for own in found]
    return Table("differences", "Differences", _difference_headings(comparison), rows, found, True)


def _by(result: Result) -> str:
    subgroups = result.analysis.log.subgroups
    return subgroups.heading if subgroups else ""


def subgroup_values(results: Sequence[Result], parts: Sequence[Sequence[Result]]) -> Table:
    """`parts` has these results in each subgroup."""
    rows = []
    for (label, analysis), own in zip(results[0].analysis.subgroups.items(), parts, strict=True):
        size, precision = count(analysis), wording.shared_precision(own)
        cells = (with_span(result, precision=precision) for result in own)
        rows.append((str(label), f"{size.trajectories or size.rows:,}", *cells))
    headings = (_by(results[0]), "Size", *(str(own.name) for own in results))
    return Table("subgroup-values", "Values by subgroup", headings, rows)


def subgroup_differences(comparison: Comparison) -> Table:
    found = [
        (label, part, part.difference(own.policy, own.against))
        for own in wording.leading_differences(comparison)
        for label, part in comparison.subgroups.items()
    ]
    rows = [
        (str(label), *_difference_row(part, own, comparison.has_risks))
        for label, part, own in found
    ]
    headings = (_by(comparison.logged), *_difference_headings(comparison))
    spans = [own for *_, own in found]
    return Table("subgroups", "Differences by subgroup", headings, rows, spans, True)


def comparison_tables(comparison: Comparison) -> list[Table]:
    """The values and their differences, in all and then by subgroup."""
    whole, *parts = (own.every for own in (comparison, *comparison.subgroups.values()))
    return [
        values(whole),
        differences(comparison),
        subgroup_values(whole, parts),
        subgroup_differences(comparison),
    ]


def result_subgroups(result: Result) -> Table:
    return subgroup_values([result], [[own] for own in result.subgroups.values()])


def by_step(results: Sequence[Result]) -> Table:
    """A few steps, the last among them."""
    steps = np.unique(np.ceil(np.linspace(0, results[0].horizon or 0, MOST_ROWS + 1)))[1:]
    rows = [
        (f"{step:,}", *(with_span(own.by_step.loc[step]) for own in results))
        for step in steps.astype(int).tolist()
    ]
    return Table("steps", "By step", ("Steps", *(str(own.name) for own in results)), rows)


def actions(result: Result) -> Table:
    """The policy's commonest actions, and where it leaves the choice to usual care."""
    choices = result.conduct.actions
    common = sorted(range(len(choices)), key=lambda own: -choices[own].share)[:MOST_ROWS]
    rows = [
        [str(own.action), percent(own.share), percent(own.logged_share), where_chosen(result, k)]
        for k, own in ((k, choices[k]) for k in sorted(common))
    ]
    if not result.conduct.varies_with and (usual := where_chosen(result, len(choices))):
        rows.append(["as the log did", "", "", usual])
    longest = max(rows, key=lambda row: len(row[3]))
    if len(rows) == 2 and all(row[3] for row in rows) and ";" in longest[3]:
        longest[3] = "everywhere else"
    headings = ("Action", "Share of its steps", "In the log", "Its first choice")
    return Table("actions", "What the policy does", headings, rows)


def uncertainty(result: Result) -> Table:
    precision, interval = precision_of(result), result.interval
    rows = [
        ("standard error", number(result.std_error, precision), "sampling; more rows shrink it"),
        ("bias bound", number(result.bias_bound, precision), "confounding that no weights remove"),
    ]
    plain = 2 * half_width(result.std_error, result.bias_bound, result.level) + result.unlogged
    if (rest := result.upper - result.lower - plain) > precision / 2:
        rows.append(
            ("small counts", number(rest, precision), "more width, for what is seldom seen")
        )
    if result.unlogged > 0:
        ends = (-interval.unlogged_below, interval.unlogged_above)
        moved = " to ".join(number(end, precision, "+") for end in ends)
        rows.append(("unlogged actions", moved, "what the log cannot show"))
    return Table("uncertainty", "Uncertainty", (), [] if np.isnan(result.lower) else rows)


def baselines(results: Sequence[Result]) -> Table:
    precision = wording.shared_precision(results)

    def cell(result: Result, name: str) -> str:
        return number(result.baselines[name].value, precision) if name in result.baselines else ""

    rows = [
        (name, *(cell(own, name) for own in results), meaning)
        for name, meaning in BASELINE_MEANINGS.items()
        if any(name in own.baselines for own in results)
    ]
    headings = ("", *(str(own.name) for own in results), "") if len(results) > 1 else ()
    return Table("baselines", "Baselines", headings, rows)


def weights(result: Result) -> Table:
    found = result.diagnostics
    effective, largest = (found.get(name, np.nan) for name in ("effective_rows", "largest_weight"))
    rows = [
        ("effective rows", f"{effective:,.0f}", "equal rows worth as much"),
        ("largest weight", f"{largest:.3g}", "of any one row"),
    ]
    if "imbalance_after" in found and result.analysis.transitions.is_confounded:
        change = f"{found['imbalance_before']:.3g} to {found['imbalance_after']:.2g}"
        rows.append(("imbalance", change, "the bias bound, before and after weighting"))
    if "unlogged_mass" in found:
        rows.append(("unlogged steps", percent(found["unlogged_mass"]), "of the policy's steps"))
    if found.get("predicted_mass"):
        share = percent(found["predicted_mass"])
        rows.append(("predicted steps", share, "unlogged by chance, so taken from a pooled model"))
    return Table("weights", "Weights", (), rows)


def balance(result: Result) -> Table:
    """The columns that were furthest from the policy's, or that still are."""
    shown = result.balance.loc[result.balance.max(axis=1).nlargest(MOST_ROWS).index]
    rows = [(name, f"{before:.2f}", f"{after:.2f}") for name, before, after in shown.itertuples()]
    title = "Imbalance before and after weighting, in standard deviations"
    return Table("balance", title, ("Column", "Before", "After"), rows)


def columns(result: Result) -> Table:
    """Each role's headings. Few of the unused ones are named."""
    headings: dict[str, list[str]] = {}
    for heading, role in sorted(result.columns.items(), key=lambda own: own[1] == "unused"):
        headings.setdefault(role.replace("feature", "state").removeprefix("numeric_"), []).append(
            heading
        )
    rows = [
        (role, ", ".join(wording.first_few(own, 100 if role in ("state", "proxy") else 4)))
        for role, own in headings.items()
    ]
    labels = result.analysis.log.transitions.labels
    numbers = [h for h in labels.features if h not in (*labels.levels, *labels.derived)]
    if 0 < len(numbers) < len(labels.state_headings):
        rows.append(("read as numbers", ", ".join(wording.first_few(numbers, 100))))
    return Table("columns", "Columns", (), rows)
