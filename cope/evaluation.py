"""The library's entry points."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Unpack

from cope.core.arrays import Array
from cope.errors import InputError, NoConfounderError
from cope.latent.impute import fit_checked
from cope.latent.model import LatentModel
from cope.logs.load import load_log
from cope.request import Options, Request
from cope.results.analysis import Analysis
from cope.results.bounds import bounds_dataset, refuse_confounded_target
from cope.results.comparison import Comparison
from cope.results.result import Result

if TYPE_CHECKING:
    import xarray as xr

__all__ = ["compare", "evaluate", "fit_latent", "sensitivity"]


def evaluate(log: Any, policy: Any = None, **options: Unpack[Options]) -> Result:
    """Estimate what `policy` would earn, from a log of another policy.

    Args:
        log: One row per step: a Parquet or CSV file, a data frame, or an Arrow table.
        policy: A table, a callable or an array. None reads the log's `target_<action>` columns.
        behavior: The logging policy, in the same forms, if it is known.
        estimator: "balanced" (the default), "paper", "direct", "ips", "doubly_robust",
            "unadjusted", "naive", "module:attribute", or an `Estimator`.
        kernel, rank: A kernel from `cope.kernels`, and the most functions of the state (or of
            the state and the confounder). By default both are chosen from the data.
        draws: Posterior draws of the confounder: an array [row, draw] or [row, draw, component],
            an xarray or ArviZ posterior, or a callable that takes the log as a DataFrame.
        latent: A model from `fit_latent`, or its file. By default, a log's proxies get a new one.
        C: The penalty on the weights, or "auto" (the default).
        criterion: "average", "discounted" or "episode". The default is "discounted" if `gamma`
            is given, else "episode" if any row is terminated, else "average".
        gamma: The discount.
        level: The interval's coverage, 0.95 by default.
        outcome_range: (least, greatest) that an unlogged action could earn: per step for an
            average, and in total otherwise. By default, the logged range.
        lower_is_better: Turns verdicts round.
        columns: The log's own headings by role, as {"state": ["Unit", "Severity"]}.
        numeric: State columns to treat as numbers although they hold integers.
        ends: "terminal" or "cut": what a trajectory's last row means.
        outcome: "final" if the reward column holds one outcome per trajectory.
        dates: "day-first", "month-first" or "year-first", where the steps' dates could be either.
        posterior_uses_next_state: Needed if the posterior used more than (s, a, s').

    Raises:
        InputError: If the log, a policy or an option cannot be used.
    """
    return _result(Request.of(options).analyse(log), "policy", policy, "The policy")


def compare(log: Any, policies: Mapping[str, Any], **options: Unpack[Options]) -> Comparison:
    """Value several named policies on one log. Takes the keywords of `evaluate`."""
    request = Request.of(options)
    if not isinstance(policies, Mapping) or not policies:
        raise InputError("policies must be a dict of at least one name: policy.")
    return compare_on(request.analyse(log), policies)


def fit_latent(
    log: Any, classes: int | Literal["auto"] = "auto", **options: Unpack[Options]
) -> LatentModel:
    """Fit a latent class model of the confounder to a log's proxies.

    Takes the keywords of `evaluate` that say how to read the log. Pass the model as `latent=`.
    """
    layout = Request.of(options).layout
    ends = layout.ends or (None if layout.outcome == "final" else "cut")  # The fit reads no ends.
    return fit_checked(load_log(log, replace(layout, ends=ends)).tally, classes)


def sensitivity(
    log: Any,
    policy: Any = None,
    odds: Sequence[float] | None = None,
    *,
    against: Any = None,
    **options: Unpack[Options],
) -> "xr.Dataset":
    """Bound a policy's value if a hidden confounder changes an action's odds by at most `odds`.

    Returns `lower(odds)` and `upper(odds)`, which include sampling error, and `least(odds)` and
    `greatest(odds)`, which do not. With `against`, a second policy, they bound the difference,
    and `tipping_odds` is the least odds at which the verdict could change. Takes the keywords
    of `evaluate`. The log's posterior and proxies are ignored.
    """
    policies = {"policy": policy} | ({} if against is None else {"against": against})
    analysis, targets = blind_questions(log, policies, options)
    return bounds_dataset(analysis, list(targets.values()), odds)


def blind_questions(
    log: Any, policies: Mapping[str, Any], options: Mapping[str, Any]
) -> tuple[Analysis, dict[str, Array]]:
    """The log as sensitivity bounds read it, and each policy's probabilities."""
    request = Request.of(options)
    layout = replace(request.layout, by_reward=True, draws=None)
    request = replace(request, layout=layout, behavior=None)
    analysis = request.analyse(log, load_log(log, layout, request.criterion))
    try:
        found = {n: analysis.question(p, f"The policy {n!r}").target for n, p in policies.items()}
    except NoConfounderError:
        raise refuse_confounded_target() from None
    return analysis, found


def compare_on(analysis: Analysis, policies: Mapping[str, Any]) -> Comparison:
    results = {
        name: _result(analysis, name, policy, f"The policy {name!r}")
        for name, policy in policies.items()
    }
    return Comparison(analysis, results)


def _result(analysis: Analysis, name: str, policy: Any, called: str) -> Result:
    question = analysis.question(policy, called)
    return Result(name, analysis, question, analysis.fit(question))
