"""An estimator that is a plain function of a log and a policy."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cope.core.arrays import Array
from cope.core.stages import Confidence, Estimand, Estimate, Interval, Notes
from cope.errors import CopeError
from cope.plugins import name_of, signature_of


@dataclass(frozen=True, eq=False)
class FunctionEstimator:
    function: partial[Any]

    @property
    def name(self) -> str:
        return name_of(self.function)

    def estimate(self, log: pa.Table, estimand: Estimand, confidence: Confidence) -> Estimate:
        frame, behavior = log.to_pandas(), estimand.behavior
        is_table = isinstance(estimand.target, np.ndarray)
        policy = _table_of(estimand.target) if is_table else self._from_columns(frame)
        offered = {
            "behavior": _table_of(behavior) if isinstance(behavior, np.ndarray) else None,
            "criterion": estimand.criterion.name,
            "gamma": estimand.criterion.gamma,
            "horizon": estimand.criterion.horizon,
            "level": confidence.level,
        }
        return self._read(self.function(frame, policy, **self._wanted(offered)))

    def _wanted(self, offered: Mapping[str, Any]) -> dict[str, Any]:
        """What the function has a parameter for, and the study has not set."""
        names = signature_of(self.function).parameters.keys() - self.function.keywords.keys()
        return {name: value for name, value in offered.items() if name in names}

    def _from_columns(self, log: pd.DataFrame) -> pd.DataFrame:
        """The log's target columns as a policy table."""
        targets, states = log.filter(regex="^target_"), list(log.filter(regex="^state(_|$)"))
        if targets.empty:
            raise CopeError(f"{self.name} needs the target as a table, and this one has none.")
        wide = log[[*states, *targets]].drop_duplicates(states or None)
        table = wide.melt(states, var_name="action", value_name="probability")
        action = table["action"].str.removeprefix("target_")
        is_number = pd.api.types.is_numeric_dtype(log["action"])
        return table.assign(action=pd.to_numeric(action) if is_number else action)

    def _read(self, answer: Any) -> Estimate:
        try:
            figures = np.ravel(np.asarray(answer, float)).tolist()
        except TypeError, ValueError:
            figures = []
        if answer is None or len(figures) not in (1, 3) or figures[1:2] > figures[2:]:
            raise CopeError(
                f"The estimator {self.name} must return a value or (value, lower, upper), but it "
                f"returned {answer!r:.80}."
            )
        return Estimate(figures[0], np.zeros(0), Notes(), Interval(*figures[1:]))


def _table_of(policy: Array) -> pd.DataFrame:
    """π[s, a, u] with its zeros, so that a join with the log loses no row."""
    policy = policy if np.ptp(policy, axis=2).any() else policy[:, :, 0]
    places = np.indices(policy.shape).reshape(policy.ndim, -1)
    columns = dict(zip(("state", "action", "confounder"), places, strict=False))
    return pd.DataFrame({**columns, "probability": policy.ravel()})
