"""Let a ratio that is defined only for an unending chain serve every criterion."""

from dataclasses import dataclass

from cope.core.stages import Question, Ratio, RatioMethod
from cope.core.tally import Tally
from cope.ratios.flow import FlowBalance


@dataclass(frozen=True)
class WhereStationary:
    """`method` for the average reward of a log without terminations, and flow balance otherwise."""

    method: RatioMethod

    def ratio(self, tally: Tally, question: Question) -> Ratio:
        restarts = question.criterion.is_sum or tally.terminated.any()
        return (FlowBalance() if restarts else self.method).ratio(tally, question)
