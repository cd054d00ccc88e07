"""The impute stage: give a log with proxies its posterior."""

from dataclasses import dataclass, replace
from typing import Literal

from cope.core.tally import Tally
from cope.core.threads import one_thread
from cope.errors import InputError
from cope.latent.checks import model_concerns
from cope.latent.em import fit_model
from cope.latent.model import LatentModel
from cope.latent.scores import scores_of


def checked(model: LatentModel, tally: Tally) -> LatentModel:
    """The model with its concerns: those of its own log, or else those of this one."""
    return replace(model, concerns=model.concerns or model_concerns(scores_of(model, tally), tally))


def fit_checked(tally: Tally, classes: int | Literal["auto"] = "auto") -> LatentModel:
    with one_thread():
        return checked(fit_model(tally, classes), tally)


@dataclass(frozen=True, eq=False)
class FromProxies:
    """Apply `model`, or fit one. A log without proxies is left as it is."""

    model: LatentModel | None = None

    def impute(self, tally: Tally) -> Tally:
        if self.model and tally.is_confounded:
            raise InputError(
                "The log has a posterior of its own. Drop it, or drop the latent model."
            )
        if self.model is None and tally.readings is None:
            return tally
        model = checked(self.model, tally) if self.model else fit_checked(tally)
        return replace(
            tally,
            labels=replace(tally.labels, confounders=tuple(range(model.classes))),
            posterior=model.infer(model.evidence(tally))[0],
            uses_next_state=model.classes == 1,
            model=model,
        )
