"""The options of an evaluation, checked before any log is read."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, TypedDict

import pyarrow as pa

from cope.core.criteria import Criterion, named_criterion
from cope.core.stages import Confidence, Estimator, Penalty, check_penalty
from cope.errors import InputError, unknown
from cope.estimators import find_estimator
from cope.kernels import Kernel
from cope.latent.impute import FromProxies
from cope.latent.model import LatentModel
from cope.logs.layout import Layout
from cope.logs.load import Log, load_log
from cope.logs.sheet import heading_key
from cope.results.analysis import Analysis, Stages, run_stages


class Options(TypedDict, total=False):
    """The keywords of `evaluate` and `compare`."""

    behavior: Any
    estimator: str | Estimator
    kernel: Kernel | None
    rank: int | tuple[int, int] | None
    draws: Any
    latent: LatentModel | str | os.PathLike[str] | None
    C: Penalty
    criterion: str | None
    gamma: float | None
    level: float
    outcome_range: tuple[float, float] | None
    lower_is_better: bool
    columns: Mapping[str, str | Sequence[str]]
    numeric: Sequence[str]
    ends: str | None
    outcome: str | None
    dates: str | None
    posterior_uses_next_state: bool | None


@dataclass(frozen=True, eq=False)
class Request:
    layout: Layout
    estimator: Estimator
    criterion: Criterion | None
    confidence: Confidence
    C: Penalty
    behavior: Any
    lower_is_better: bool
    oracle: FromProxies

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Request":
        for name in options:
            if name not in Options.__annotations__:
                raise unknown("option", name, Options.__annotations__)
        given = {name: value for name, value in options.items() if value is not None}
        shape: dict[str, Any] = {name: given[name] for name in ("kernel", "rank") if name in given}
        latent = _latent_model(given.get("latent"))
        # A model that was fitted to the user's own headings finds them again.
        if latent and not any(heading_key(p.name).startswith("proxy") for p in latent.proxies):
            given["columns"] = {
                "proxy": [p.name for p in latent.proxies],
                **given.get("columns", {}),
            }
        if given.get("lower_is_better", False) not in (True, False):
            raise InputError(
                f"lower_is_better must be True or False, not {given['lower_is_better']!r}."
            )
        return cls(
            Layout(**{f.name: given[f.name] for f in fields(Layout) if f.name in given}),
            find_estimator(given.get("estimator", "balanced"), shape),
            named_criterion(given.get("criterion"), given.get("gamma")),
            Confidence(given.get("level", 0.95), given.get("outcome_range")),
            check_penalty(given.get("C", "auto")),
            given.get("behavior"),
            bool(given.get("lower_is_better")),
            FromProxies(latent),
        )

    def analyse(self, source: Any, log: Log | None = None, stages: Stages = run_stages) -> Analysis:
        """Load and impute `source`, unless `log` is what that gave."""
        if log is None:
            log = load_log(source, self.layout, self.criterion)
            if log.tally.is_continuous:
                pa.default_memory_pool().release_unused()  # The features will need the room.
            log = replace(log, tally=self.oracle.impute(log.tally))
        by_reward = replace(self.layout, by_reward=True, draws=None)
        reread = partial(load_log, source, by_reward, self.criterion)
        return Analysis(
            log,
            self.estimator,
            self.criterion,
            self.confidence,
            self.C,
            (lambda: log) if self.layout.by_reward else reread,
            self.oracle.model is not None,
            self.behavior,
            self.lower_is_better,
            stages,
        )


def _latent_model(latent: Any) -> LatentModel | None:
    if isinstance(latent, str | os.PathLike):
        return LatentModel.load(latent)
    if latent is None or isinstance(latent, LatentModel):
        return latent
    raise InputError(f"latent must be a model from fit_latent or its file, not {latent!r}.")
