"""The impute stage: what a log gains before any policy is known."""

from dataclasses import dataclass
from typing import Any, Literal

from cope.confounders.lasting.impute import proxies_persist, suggests_classes, with_lasting
from cope.confounders.latent.impute import FromProxies, fit_checked
from cope.confounders.latent.model import LatentModel
from cope.confounders.persistence import persistence
from cope.core.pooling import longest
from cope.core.threads import one_thread
from cope.core.transitions import Transitions
from cope.errors import InputError, unknown
from cope.states.choice import features_of
from cope.states.history.screen import shows_memory
from cope.states.learning.learn import with_terms
from cope.states.learning.learner import with_predictions
from cope.states.learning.ranks import with_ranks
from cope.states.space import Space

KINDS = ("auto", "fresh", "lasting", "none")


@dataclass(frozen=True, eq=False)
class Imputer:
    kind: str = "auto"
    """Of the confounder. For "none", the log was read without any sign of one."""
    model: LatentModel | None = None
    learner: Any = None
    adds_ranks: bool = True
    """A user's own kernel or the paper's reads only the log's own columns."""

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise unknown("kind of confounder", self.kind, KINDS)
        own = None if self.model is None else "lasting" if self.model.dynamics else "fresh"
        if own and self.kind not in ("auto", own):
            raise InputError(f"The latent model is of a {own} confounder, not {self.kind!r}.")

    def impute(self, transitions: Transitions) -> Transitions:
        with one_thread():
            lasts = self._lasts(log := transitions)
            log = log if lasts else FromProxies(self.model).impute(log)
            log = self._with_features(log)
            if lasts:
                return with_lasting(log, self.model)
            return self._looked_over(log) if self.kind == "auto" and log.model is None else log

    def fit(self, log: Transitions, classes: int | Literal["auto"]) -> LatentModel:
        """The model alone. Without proxies, only a lasting confounder leaves anything to fit."""
        with one_thread():
            has_steps = log.ordered.stepped and longest(log) > 1
            if not (
                self._lasts(log)
                or (
                    self.kind == "auto"
                    and log.readings is None
                    and has_steps
                    and not log.is_confounded
                    and suggests_classes(log)
                )
            ):
                return fit_checked(log, classes)
            found = with_lasting(
                self._with_features(log), classes=None if classes == "auto" else classes
            )
            model: LatentModel = found.model
            return model

    def _with_features(self, log: Transitions) -> Transitions:
        log = with_ranks(log) if self.adds_ranks else log
        return with_terms(log if self.learner is None else with_predictions(log, self.learner))

    def _lasts(self, log: Transitions) -> bool:
        if self.model is not None:
            return self.model.dynamics is not None
        return self.kind == "lasting" or (self.kind == "auto" and proxies_persist(log))

    def _looked_over(self, log: Transitions) -> Transitions:
        """Memory in a given posterior, or in a log without one, may be a confounder's."""
        if not log.ordered.stepped or longest(log) < 2 or log.propensity is not None:
            return log
        features = features_of(log, Space())
        if log.is_confounded:
            return with_lasting(log) if persistence(features) else log
        if shows_memory(features) and suggests_classes(log):
            return with_lasting(log, doubted=True)
        return log
