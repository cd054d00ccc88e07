"""Ratios for the logging policy itself. Both ignore the target."""

from dataclasses import dataclass, replace

import numpy as np

from cope.core.flow import FlowRatio
from cope.core.stages import Notes, Question, Ratio
from cope.core.tally import Tally, without_confounder
from cope.ratios.flow import FlowBalance
from cope.ratios.importance import implied_behavior


@dataclass(frozen=True)
class LoggedFlow:
    """Flow balance with β = 1. On whole episodes, its value is their mean return."""

    def ratio(self, tally: Tally, question: Question) -> FlowRatio:
        ratio = FlowBalance().ratio(tally, Question(implied_behavior(tally), question.criterion))
        return replace(ratio, unlogged=0 * ratio.unlogged, notes=ratio.notes.plus(unlogged_mass=0))


@dataclass(frozen=True)
class AsLogged:
    """No correction: the mean reward per row, or the log's own return."""

    def ratio(self, tally: Tally, question: Question) -> Ratio:
        if question.criterion.is_sum:
            return LoggedFlow().ratio(without_confounder(tally), question)
        return Ratio(np.ones(tally.shape[0]), np.ones(len(tally.count)), Notes())
