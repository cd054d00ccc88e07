"""A value as it builds up, step by step."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from cope.core.stages import Estimand
from cope.estimators.balanced import BalancedEstimate
from cope.results.analysis import Analysis, Fit, run_stages

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ["value", "lower", "upper"]
ANCHORS = 12
"""The estimate is made in full for this many horizons. The band is interpolated between them."""


def value_by_step(analysis: Analysis, estimand: Estimand, fit: Fit) -> pd.DataFrame:
    """The value that each shorter horizon would have, with its own interval."""
    import pandas as pd

    steps = np.arange(1, (estimand.criterion.horizon or 0) + 1)
    if not len(steps):
        return pd.DataFrame(index=pd.Index(steps, name="steps"), columns=COLUMNS, dtype=float)
    anchors = steps
    if len(steps) > ANCHORS:  # The band bends most at first.
        anchors = np.unique(np.ceil(len(steps) * np.linspace(0, 1, ANCHORS) ** 2).clip(1))
    # A range of the whole total says nothing of its first part.
    confidence = replace(analysis.confidence, outcome_range=None)
    estimates = [
        run_stages(
            analysis.transitions,
            analysis.estimator,
            replace(estimand, criterion=replace(estimand.criterion, horizon=int(horizon))),
            confidence,
            analysis.C,
        ).estimate
        for horizon in anchors[:-1]
    ] + [fit.estimate]
    path = fit.estimate.path if isinstance(fit.estimate, BalancedEstimate) else None
    path = np.zeros(len(steps)) if path is None else path
    exact = np.array([(own.value, own.interval.lower, own.interval.upper) for own in estimates])
    apart = exact.T - path[anchors.astype(int) - 1]
    curves = (path + np.interp(steps, anchors, own) for own in apart)
    columns = dict(zip(COLUMNS, curves, strict=True))
    return pd.DataFrame(columns, pd.Index(steps, name="steps"))
