"""The numbers and sentences that the printed summary and the report share."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

import numpy as np

from cope.confounders.latent.summary import findings
from cope.core.pooling import longest
from cope.core.stages import Concern
from cope.results.analysis import Analysis
from cope.results.census import count

if TYPE_CHECKING:
    from cope.results.comparison import Comparison, Difference
    from cope.results.result import Result

REASONS = {
    "few_effective_rows": "too few rows carry the estimate",
    "never_ends": "the log shows a policy no way to end some episodes",
    "disconnected": "some logged states are never left",
    "slow_mixing": "a policy may never cross between parts of the log",
    "beyond_log": "the value reaches past the logged steps",
    "confounder_persists": "the confounder persists from step to step",
    "lasting_misfit": "actions seem to change the hidden confounder",
    "too_few_proxies": "there are too few proxies",
    "weak_proxies": "the proxies are too weak",
    "dependent_proxies": "the proxies are not independent",
    "unexplained_proxies": "the proxies say more than the fitted classes explain",
    "no_interval": "this estimator has no interval",
}
"""For each kind of warning that withholds a verdict."""
MOST_PAIRS, MOST_SENTENCES = 6, 3
"""Of more differences than this, a table or a text has only those with the best policy."""
UNCONFOUNDED = "Assuming no confounding beyond the state"


class Spanned(Protocol):
    @property
    def value(self) -> float: ...
    @property
    def lower(self) -> float: ...
    @property
    def upper(self) -> float: ...


def brief_reason(concern: Concern) -> str:
    return REASONS.get(concern.kind, f"of the warning {concern.kind!r}")


def number(value: float, precision: float, sign: str = "") -> str:
    """With enough decimals to show two digits of `precision`, and never a small number as zero."""
    if not 1e-9 * abs(value) < precision < np.inf:
        return f"{value:{sign},.4g}" if abs(value) < 1e4 else f"{value:{sign},.0f}"
    decimals = max(0, 1 - int(np.floor(np.log10(precision))))
    if abs(value) < 1e-6 * precision:
        value = 0.0
    elif abs(value) < 10.0**-decimals:
        decimals = -int(np.floor(np.log10(abs(value))))
    return f"{value:{sign},.{decimals}f}" if decimals < 9 else f"{value:{sign}.3g}"


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    least = min(share, 1 - share)
    if least < 1e-9 or not np.isfinite(share):
        return f"{abs(share):.0%}"
    return f"{share:.{max(0, -2 - int(np.floor(np.log10(least))))}%}"


def first_few(names: Sequence[str], most: int) -> list[str]:
    return [*names[:most], *[f"and {len(names) - most:,} more"] * (len(names) > most)]


def precision_of(found: Spanned) -> float:
    return (found.upper - found.lower) / 4


def shared_precision(results: Sequence[Result]) -> float:
    """One precision for a table of several policies."""
    return min(
        precision_of(own) for own in results if own.estimator != "logged" or own is results[0]
    )


def with_span(
    found: Spanned, sign: str = "", precision: float | None = None, label: str = ""
) -> str:
    """A value and its interval."""
    value, lower, upper = (
        number(own, precision or precision_of(found), sign)
        for own in (found.value, found.lower, found.upper)
    )
    return f"{value} ({'no interval' if np.isnan(found.lower) else f'{label}{lower} to {upper}'})"


def figure(found: Spanned, level: float, sign: str = "") -> str:
    return with_span(found, sign, label=f"{100 * level:g}% interval ")


def ratio(found: Spanned) -> str:
    if np.isnan(found.value):
        return "none"
    return with_span(found, precision=min(precision_of(found), 0.1)).replace("inf", "∞")


def headline(result: Result) -> str:
    value = figure(result, result.level)
    return opening(result.analysis, f"The policy's {meaning(result.analysis)} is {value}.")


def opening(analysis: Analysis, sentence: str) -> str:
    """The first line, which says so if confounding was assumed away."""
    return sentence if analysis.is_adjusted else f"{UNCONFOUNDED}: {sentence}"


def meaning(analysis: Analysis) -> str:
    """Which outcome, summed or averaged over how long."""
    log, plan, criterion = analysis.log, analysis.plan, analysis.criterion
    outcome, is_event = log.outcome, log.transitions.labels.is_event
    outcome = {"reward": "reward", "event": "the event"}.get(outcome.casefold(), repr(outcome))
    if plan.restarts:
        return f"average {outcome} per step over the {longest(log.transitions):,} logged steps"
    if criterion.name == "episode" and log.transitions.terminated.all() and not is_event:
        return f"mean {outcome}"
    if plan.limit and not criterion.horizon:
        criterion = replace(criterion, horizon=plan.limit)
    return criterion.describe(outcome, is_event=is_event)


def scope(analysis: Analysis) -> str:
    """The size of the log, and what was made of it."""
    log, census = analysis.log.transitions, count(analysis)
    size = _counted(census.rows, "row")
    if analysis.log.idle_rows:
        size = _counted(census.rows, "usable row")
    if census.trajectories > census.rows:
        size += f" of {analysis.log.size:,}"
    elif census.trajectories:
        size += " in " + _counted(census.trajectories, "trajectory", "trajectories")
    ending = "other ending" if log.labels.is_event else "ending"
    stops = [
        *[_counted(census.events, "event")] * log.labels.is_event,
        *[_counted(census.endings, ending)] * bool(census.endings),
        *[_counted(census.drop_outs, "drop-out")] * bool(census.drop_outs or log.terminated.any()),
    ]
    if stops:
        size += ", with " + " and ".join(filter(None, [", ".join(stops[:-1]), stops[-1]]))
        size += " within the horizon" * (0 < (analysis.criterion.horizon or 0) < longest(log))
    sentences = [
        *["Lower is better."] * analysis.lower_is_better,
        f"It is estimated by {analysis.estimator.name!r} from {size}.",
        *(findings(log.model)[:1] if log.lasting else []),
        *([f"The state gained the {added}."] if (added := added_history(analysis)) else []),
    ]
    return " ".join(sentences)


def _counted(count: int, one: str, several: str = "") -> str:
    return f"{count or 'no':{',' * bool(count)}} {one if count == 1 else several or one + 's'}"


def added_history(analysis: Analysis) -> str:
    history = analysis.transitions.history
    return ", and the ".join(name for _, name in history.added) if history else ""


def leading_differences(comparison: Comparison, most: int = MOST_PAIRS) -> list[Difference]:
    """All of a few, or else the best policy against each other, the nearest first."""
    if math.comb(len(comparison.names), 2) <= most:
        return comparison.differences
    ranked = sorted(comparison.every, key=lambda own: own.value)
    ranked = ranked if comparison.analysis.lower_is_better else ranked[::-1]
    best = next(own for own in ranked if own.name in comparison.results)
    return [comparison.difference(best.name, own.name) for own in ranked if own is not best]


def verdicts(comparison: Comparison, *, opens: bool = True) -> list[str]:
    """If they are to open a summary, the first says what the values are."""
    if not (leading := leading_differences(comparison, MOST_SENTENCES)):
        return [headline(comparison.every[0])] * opens
    first, *others = leading
    sentence = _verdict(comparison, first, opens=opens)
    sentence = opening(comparison.analysis, sentence) if opens else sentence
    return [sentence, *(_verdict(comparison, own) for own in others)]


def _verdict(comparison: Comparison, difference: Difference, *, opens: bool = False) -> str:
    one, other = (repr(name) for name in (difference.policy, difference.against))
    if difference.against not in comparison.results:
        other = "the logged policy"
    other += f" in the {meaning(comparison.analysis)}" * opens
    other += " (lower is better)" * (opens and comparison.analysis.lower_is_better)
    gap = figure(difference, comparison.analysis.confidence.level, "+")
    if np.isnan(difference.lower):
        return f"{one} minus {other} is {gap}. This estimator gives no verdicts."
    if difference.withheld:
        return (
            f"Cannot tell {one} from {other}, because {difference.reason}, so the difference of "
            f"{gap} is not to be trusted."
        )
    if difference.lower == difference.upper == 0:
        return f"On this log, {one} is the same as {other}."
    if difference.verdict == "cannot tell":
        return f"Cannot tell {one} from {other}. The difference is {gap}."
    assuming = f", assuming {difference.assuming}" * bool(difference.assuming and not opens)
    return f"{one} is {difference.verdict} than {other}{assuming}. The difference is {gap}."


def all_warnings(results: Sequence[Result]) -> list[str]:
    """Each warning once, with the policies' names unless it concerns them all.

    A subgroup's are given if the whole log has none of their kind.
    """
    about: dict[str, list[str]] = {}
    for result in results:
        kinds = {own.kind for own in result.concerns}
        texts = result.warnings + [
            f"In the subgroup {label!r}: {own.text}"
            for label, part in result.subgroups.items()
            for own in part.concerns
            if own.kind not in kinds
        ]
        for text in texts:
            about.setdefault(text, []).append(str(result.name))
    return [
        text if len(names) == len(results) else f"{', '.join(names)}: {text}"
        for text, names in about.items()
    ]
