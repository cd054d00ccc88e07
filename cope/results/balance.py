"""How far each state column is from the target's, before and after weighting."""

from typing import TYPE_CHECKING

import numpy as np

from cope.confounders.prior import action_chances, policy_table
from cope.core.arrays import Array, divide, normalise, sum_by
from cope.core.columns import state_columns
from cope.core.stages import Schedule
from cope.core.transitions import as_recorded
from cope.inference.flow import Flow, FlowRatio, overall
from cope.states.choice import features_of

if TYPE_CHECKING:
    import pandas as pd

    from cope.results.result import Result


def target_table(result: Result) -> Array:
    """π[site, action, u]. One that depends on the step is averaged over the steps."""
    features, ratio = (
        features_of(result.analysis.transitions, result.analysis.search.space),
        result.fit.ratio,
    )
    if isinstance(ratio, FlowRatio) and ratio.as_logged:
        return features.as_logged()
    tables = [policy_table(features, own) for own in Schedule.of(result.estimand.target).policies]
    if len(tables) == 1 or not isinstance(ratio, FlowRatio):
        return tables[0]
    masses = Flow(features, ratio, result.estimand.criterion).masses
    return overall(features, tables[: len(masses)], masses)


def target_visits(result: Result) -> Array:
    """[site, action], in rows."""
    log = result.analysis.transitions
    features, d = features_of(log, result.analysis.search.space), result.fit.ratio.d
    visits = log.count * (d[features.site] if len(d) == len(features.site_rows) else 1)
    chances = action_chances(features, target_table(result))
    return np.asarray(features.by_site(visits)[:, None] * chances)


def balance(result: Result) -> pd.DataFrame:
    """Standardised mean differences between the rows of each action and the target's visits to it.

    They are averaged over the actions as a root mean square. A label column has its worst label's.
    """
    import pandas as pd

    log = result.analysis.transitions
    features, wanted = features_of(log, result.analysis.search.space), target_visits(result)
    # Rows of one state are alike to every column, so labelled ones are added up first.
    cell, size = features.site * log.shape[1] + log.action, wanted.size
    masses = [
        np.bincount(cell, log.count * weights, size).reshape(wanted.shape)
        for weights in (1, result.fit.estimate.weights)
    ]
    shares = normalise(np.abs(wanted.sum(axis=0)))
    gaps = [normalise(own, axis=0) - normalise(wanted, axis=0) for own in masses]
    rows, one = features.site_rows / log.rows, np.zeros(len(wanted), np.intp)
    one[features.site] = np.arange(len(features.site))

    def imbalance(values: Array) -> list[float]:
        if values.dtype.kind == "f" or (values.dtype.kind == "i" and log.is_continuous):
            seen = ~np.isnan(values)
            x = np.where(seen, values - divide(rows[seen] @ values[seen], rows[seen].sum()), 0)
            means, variances = [(x @ gap)[None] for gap in gaps], np.array([rows @ x**2])
        else:
            codes, distinct = pd.factorize(values, use_na_sentinel=False)
            means, share = (
                [sum_by(codes, gap, len(distinct)) for gap in gaps],
                np.bincount(codes, rows),
            )
            variances = share * (1 - share)
        return [float(divide(own**2 @ shares, variances).max() ** 0.5) for own in means]

    columns = state_columns(as_recorded(log))
    found = {own: imbalance(columns[own][one]) for own in as_recorded(log).labels.state_headings}
    for own in log.labels.derived:
        found[own] = imbalance(np.asarray(log.features)[one, log.labels.features.index(own)])
    for own in log.labels.blanks:
        found[own] = np.maximum(found[own], imbalance(np.isnan(columns[own][one]))).tolist()
    table = pd.DataFrame.from_dict(found, "index", float, ["before", "after"]).rename_axis("column")
    return table.sort_values("before", ascending=False, kind="stable")
