"""The options of an evaluation, checked before any log is read."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import wraps
from typing import Any, Literal

from cope.confounders.impute import Imputer
from cope.confounders.latent.behavior import SoftmaxBehavior, TableBehavior
from cope.confounders.latent.model import LatentModel
from cope.core.criteria import Criterion, named_criterion
from cope.core.progress import showing_progress
from cope.core.stages import Confidence, Estimator, Penalty, Schedule, check_penalty
from cope.errors import InputError, OptionError, unknown
from cope.estimators.catalog import find_estimator
from cope.estimators.history.search import HistorySearch, check_history
from cope.estimators.ratio import FlowBalance
from cope.logs.layout import Layout
from cope.logs.load import Log, load_log
from cope.logs.sheet import heading_key
from cope.plugins import look_up
from cope.policies.behavior import check_behavior
from cope.policies.by_step import resolve_target
from cope.results.analysis import Analysis
from cope.states.learning.learner import check_learner
from cope.states.space import Space

Columns = Mapping[str, str | Sequence[str]]
CriterionName = Literal["average", "discounted", "episode", "total"]
Dates = Literal["day-first", "month-first", "year-first"]
Ends = Literal["terminal", "cut"]
Gaps = Literal["auto", "missing", "steps"]
HistoryOption = Literal["auto", "none"] | Sequence[Literal["time", "last", "means"]]
Latent = LatentModel | str | os.PathLike[str] | None
Confounder = Literal["auto", "fresh", "lasting", "none"]
Outcome = Literal["step", "final"]

SETTINGS = ("kernel", "rank", "reward_uses_next_state")
"""The options that belong to the estimator."""


def check_options(function: Callable[..., Any], names: Any) -> None:
    """Refuse a keyword that `function` does not take, and name those that it does."""
    accepted = inspect.signature(function).parameters
    for name in names:
        if name not in accepted:
            options = [key for key, given in accepted.items() if given.kind is given.KEYWORD_ONLY]
            raise OptionError(str(unknown(f"option of {function.__name__}:", name, options)))


def named_options[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    @wraps(function)
    def checked(*arguments: P.args, **options: P.kwargs) -> T:
        check_options(function, options)
        with showing_progress():
            return function(*arguments, **options)

    return checked


@dataclass(frozen=True, eq=False)
class Request:
    layout: Layout
    estimator: Estimator
    criterion: Criterion | None
    confidence: Confidence
    C: Penalty
    behavior: Any
    lower_is_better: bool | None
    imputer: Imputer
    search: HistorySearch

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Request:
        given = {name: value for name, value in options.items() if value is not None}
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
        settings = {name: given[name] for name in SETTINGS if name in given}
        estimator = find_estimator(given.get("estimator", "balanced"), settings)
        C = check_penalty(given.get("C", "auto"))
        if C != "auto" and not estimator.solver.reads_penalty:
            raise InputError(f"The estimator {estimator.name!r} has no use for C. Leave it out.")
        # A kernel, a rank and a model of numeric states each need the numbers as they are.
        given["keep_numbers"] = _space(estimator) != Space() or isinstance(
            getattr(latent, "behavior", None), SoftmaxBehavior
        )
        if given.get("confounder") == "none":
            given |= {"ignores_confounder": True, "draws": None}
        given["joint_labels"] = _joint_labels(given, estimator, latent)
        if (learner := given.get("learner")) is not None:
            learner = (
                look_up("learner", learner, {})
                if ":" in str(learner) and isinstance(learner, str)
                else learner
            )
            check_learner(learner := learner() if isinstance(learner, type) else learner)
            given["keep_numbers"] = True
        return cls(
            Layout(**{f.name: given[f.name] for f in fields(Layout) if f.name in given}),
            estimator,
            named_criterion(given.get("criterion"), given.get("gamma"), given.get("horizon")),
            Confidence(given.get("level", 0.95), given.get("outcome_range")),
            C,
            given.get("behavior"),
            given.get("lower_is_better"),
            Imputer(given.get("confounder", "auto"), latent, learner, _learns(estimator)),
            HistorySearch(
                check_history(given.get("history", "auto")),
                _space(estimator),
                owns_model=latent is None,
            ),
        )

    def load(self, source: Any) -> Log:
        return load_log(source, self.layout, self.criterion)

    def impute(self, log: Log) -> Log:
        return replace(log, transitions=self.imputer.impute(log.transitions))

    def analyse(self, log: Log) -> Analysis:
        """Check the options against the log, and read the behaviour policy."""
        transitions, space, behavior = log.transitions, _space(self.estimator), None
        if space.rank and not (space.kernel or transitions.is_continuous):
            raise InputError("rank needs numeric states, draws or a kernel, and there are none.")
        if self.layout.posterior_uses_next_state and (
            (transitions.model and not transitions.lasting) or not transitions.is_confounded
        ):
            raise InputError("posterior_uses_next_state needs a posterior or draws in the log.")
        if self.behavior is not None:
            name = "The behaviour policy"
            behavior = resolve_target(
                self.behavior, log, name, Criterion("total"), is_behavior=True
            )
            if isinstance(behavior, Schedule):
                raise InputError(
                    f"{name} depends on the step. Make the step's column part of the state, or "
                    "leave the behaviour policy out."
                )
            check_behavior(behavior, transitions)
        return Analysis(
            log,
            self.estimator,
            self.criterion,
            self.confidence,
            self.C,
            self.imputer.model is not None or any(role == "posterior" for _, role in log.roles),
            behavior,
            transitions.labels.is_event
            if self.lower_is_better is None
            else bool(self.lower_is_better),
            self.search,
            self.imputer.kind,
        )


def _joint_labels(given: Mapping[str, Any], estimator: Estimator, latent: Any) -> bool | None:
    """A model needs the labels as it was fitted to them, and only the default learns features."""
    if latent is not None and latent.dynamics is None:
        return (
            True
            if len(latent.behavior.states) > 1 or isinstance(latent.behavior, TableBehavior)
            else None
        )
    if given.get("learner") is not None:
        return False
    return None if _learns(estimator) else True


def _learns(estimator: Estimator) -> bool:
    is_default = isinstance(getattr(estimator.ratio, "inner", estimator.ratio), FlowBalance)
    return is_default and _space(estimator) == Space()


def _space(estimator: Estimator) -> Space:
    ratio = getattr(estimator.ratio, "inner", estimator.ratio)
    return getattr(ratio, "space", Space())


def _latent_model(latent: Any) -> LatentModel | None:
    if isinstance(latent, str | os.PathLike):
        return LatentModel.load(latent)
    if latent is None or isinstance(latent, LatentModel):
        return latent
    raise InputError(f"latent must be a model from fit_latent or its file, not {latent!r}.")
