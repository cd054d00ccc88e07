"""What a reader of an interval should be told."""

from cope.core.stages import Concern, Interval, Notes
from cope.core.tally import Tally
from cope.inference.assumptions import persistence, prior
from cope.inference.gaps import gap_concern
from cope.inference.influence import Flow
from cope.inference.rewards import reward_shape

FEW_ROWS = 30


def interval_notes(flow: Flow, interval: Interval, lasting_bias: float) -> Notes:
    tally = flow.tally
    widening = interval.unlogged_below + interval.unlogged_above
    half_width = (interval.upper - interval.lower - widening) / 2
    interacts = Concern(
        "reward_interacts",
        "The reward depends on the next state in a way that differs between states, actions or "
        "confounder values. The next state then cannot be used to tell the confounder's effect, "
        "which makes the interval wide. Proxies of the confounder would narrow it.",
    )
    unidentified = identification_concern(interval, lasting_bias)
    return flow.ratio.notes.plus(
        persistence(tally),
        prior(tally).concern,
        unidentified,
        interacts if tally.uses_next_state and reward_shape(tally).kind == "interacting" else None,
        gap_concern(flow, widening, half_width),
        identified=unidentified is None,
    )


def identification_concern(interval: Interval, lasting_bias: float) -> Concern | None:
    lasting_bias = min(lasting_bias, interval.bias_bound)
    if lasting_bias <= 0.1 * interval.std_error and interval.bias_bound <= 3 * interval.std_error:
        return None
    if lasting_bias > 0.1 * interval.std_error:
        return Concern(
            "not_identified",
            "This log does not identify the value: for some states and actions, nothing in it "
            "tells the confounder's values apart. More rows will not help with the "
            f"±{lasting_bias:.3g} that this adds to the interval. Proxies of the confounder would.",
        )
    return Concern(
        "weakly_identified",
        f"This log barely identifies the value: the bias bound, {interval.bias_bound:.3g}, is "
        "over three standard errors. More rows will help slowly, if at all. Proxies of the "
        "confounder or fewer states would help more.",
    )


def weight_concern(tally: Tally, notes: Notes) -> Concern | None:
    effective = notes.diagnostics["effective_rows"]
    if effective >= FEW_ROWS:
        return None
    return Concern(
        "few_effective_rows",
        f"The estimate rests on about {effective:.0f} of the {tally.rows:,.0f} rows. With fewer "
        f"than {FEW_ROWS} the interval is unreliable, so verdicts are withheld. Log more, or "
        "evaluate a policy closer to the logged one.",
        withholds_verdict=True,
    )
