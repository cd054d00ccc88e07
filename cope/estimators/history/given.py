"""What a state needs whatever the outcomes are: a step limit, and what the target follows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cope.core.columns import design_names
from cope.core.criteria import Criterion
from cope.core.pooling import longest
from cope.core.stages import Estimand, Schedule
from cope.core.transitions import Transitions
from cope.policies.adapted import adapted
from cope.policies.labelled import uneven_targets
from cope.states.history.additions import LAST_ACTION, STEP_BY_STEP, Addition
from cope.states.history.extension import Plan, extended
from cope.states.history.horizons import counters, follows_step, step_limit

ROWS_PER_COEFFICIENT = 10


def given_plan(log: Transitions, estimands: Sequence[Estimand], kinds: Sequence[str]) -> Plan:
    """`kinds` are those that may be added."""
    criterion, plan = estimands[0].criterion, Plan()
    if criterion.is_sum and "time" in kinds:
        plan = replace(plan, limit=step_limit(log))
    if not (criterion.horizon or log.terminated.any()) and (found := counters(log)):
        drops = bool(kinds) and all(_is_needless(log, heading, estimands) for heading in found)
        restarts = not (drops or criterion.is_sum)
        plan = replace(plan, counters=found, drops_counters=drops, restarts=restarts)
    if criterion.is_sum and "time" in kinds and _has_rough_clock(log):
        plan = plan.plus(STEP_BY_STEP)
    if any(own.target is None for own in estimands) and uneven_targets(log) is not None:
        for addition in (STEP_BY_STEP, LAST_ACTION):
            larger = with_addition(plan, addition, log, criterion)
            if addition.kind in kinds and uneven_targets(extended(log, larger)) is None:
                return larger
    return plan


def with_addition(plan: Plan, addition: Addition, log: Transitions, criterion: Criterion) -> Plan:
    """Time or a sum in the state leaves an average no long run."""
    is_endless = not (criterion.is_sum or log.terminated.any())
    return replace(
        plan.plus(addition), restarts=plan.restarts or (addition.counts_up and is_endless)
    )


def _has_rough_clock(log: Transitions) -> bool:
    """Whether the step is one of a smooth state's columns, and has rows for fits of its own.

    As a mere term it does not keep time: the fitted chain would move mass between the steps.
    """
    if log.features is None or log.lasting:
        return False
    coefficients = longest(log) * log.shape[1] * len(design_names(log.labels))
    return log.rows >= ROWS_PER_COEFFICIENT * coefficients and any(
        follows_step(log, heading) for heading in counters(log)
    )


def _is_needless(log: Transitions, heading: str, estimands: Sequence[Estimand]) -> bool:
    """Whether a counter is a label that only repeats the step, and that no policy reads."""
    if log.is_continuous or not follows_step(log, heading):
        return False
    if any(own.target is None for own in estimands) and uneven_targets(log) is not None:
        return False
    place, logged = log.labels.state_columns.index(heading), np.flatnonzero(log.visits).tolist()
    rest = [(*state[:place], *state[place + 1 :]) for state in log.labels.states]
    first = {rest[state]: state for state in reversed(logged)}
    alike = [first[rest[state]] for state in logged]
    tables = (t for own in estimands for t in Schedule.of(adapted(own, log).target).policies)
    return all(np.allclose(table[logged], table[alike]) for table in tables)
