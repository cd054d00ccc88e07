"""Give a log the state that a plan describes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cope.core.arrays import Array, representatives
from cope.core.transitions import UNKNOWN, History, Label, Labels, Transitions
from cope.logs.grouping import regrouped
from cope.logs.labels import join, positions, vocabulary
from cope.logs.load import check_size
from cope.states.history.additions import STEP_BY_STEP, Addition
from cope.states.history.past import Past


@dataclass(frozen=True)
class Plan:
    """How a log's state is to change. The empty plan changes nothing."""

    additions: tuple[Addition, ...] = ()
    limit: int | None = None
    """The number of steps after which every episode is over."""
    counters: tuple[str, ...] = ()
    """The state columns that only count up."""
    drops_counters: bool = False
    restarts: bool = False
    """Whether the last rows end episodes, as time in the state leaves an average no long run."""
    has_memory: bool = False
    delayed_effect: float = 0.0
    """These two are as in `History`."""
    refits: bool = False
    """Whether the log's own latent model is fitted again, to the labels with their history."""

    def plus(self, addition: Addition) -> Plan:
        kept = (own for own in self.additions if not addition.replaces(own))
        return replace(self, additions=(*kept, addition))

    def is_smooth(self, transitions: Transitions) -> bool:
        return transitions.is_continuous or self.has_terms

    @property
    def has_terms(self) -> bool:
        return any(addition.form != "crossed" for addition in self.additions)


def extended(transitions: Transitions, plan: Plan) -> Transitions:
    """The same rows in the larger state. `transitions` must still have its timeline."""
    if plan == Plan():
        return transitions
    past, smooth = Past(transitions), plan.is_smooth(transitions)
    crossed = [addition for addition in plan.additions if addition.form == "crossed"]
    # Smooth features give some labels strata. A latent model reads labels alone.
    strata = [
        own
        for own in crossed
        if smooth and own.follows_actions and (own.kind == "time" or not plan.refits)
    ]
    labelled = [addition for addition in crossed if addition not in strata]
    codes = [(addition, *addition.codes(past)) for addition in labelled]
    timed_out = past.step == plan.limit - 1 if plan.limit else _unfollowed(past, plan)
    restarting = _last_rows(past) if plan.restarts else None

    # Rows stay together in a group only if they agree in all of that.
    group: Array = np.arange(len(past.step))
    if not (smooth or transitions.lasting):
        columns = [transitions.ordered.group, *(c for _, now, then in codes for c in now + then)]
        columns += [flag for flag in (timed_out, restarting) if flag is not None]
        group = join(columns, [int(column.max()) + 1 for column in columns])[0]
    one = representatives(group, int(group.max()) + 1)
    log = transitions if transitions.is_continuous else regrouped(transitions, group, len(one))
    history = History(
        log.labels,
        log.state,
        log.next_state,
        _described(plan, log.labels),
        **_terms(past, [addition for addition in plan.additions if addition not in crossed]),
        **_strata(past, strata),
        limit=plan.limit,
        timed_out=None if timed_out is None else timed_out[one],
        uses_rewards=any(addition.reads_rewards for addition in plan.additions),
        has_memory=plan.has_memory,
        delayed_effect=plan.delayed_effect,
        counters=plan.counters,
        restarts=plan.restarts,
    )
    log = replace(log, history=history, summaries={})
    if restarting is not None:
        ended = restarting[one] & ~log.terminated
        extremes = np.array([log.reward_range] * 2)
        log = replace(log, terminated=log.terminated | ended, extremes=extremes)
    if codes or plan.drops_counters:
        picked = [(own, [c[one] for c in now], [c[one] for c in then]) for own, now, then in codes]
        log = _relabelled(log, picked, plan.counters if plan.drops_counters else ())
        check_size(log, "With its history, the log")
    return log


def _described(plan: Plan, labels: Labels) -> tuple[tuple[str, str], ...]:
    limit = [("time", f"end of every episode after {plan.limit or 0:,} steps")] * bool(plan.limit)
    return tuple(dict.fromkeys(limit + [(own.kind, own.name(labels)) for own in plan.additions]))


def _unfollowed(past: Past, plan: Plan) -> Array | None:
    """The last step, if only its endings are seen. They would bend any term in time."""
    transitions, last = past.transitions, past.step == past.step.max()
    if not (plan.has_terms and transitions.terminated.any()) or STEP_BY_STEP in plan.additions:
        return None
    unseen = past.of_rows(transitions.terminated | (transitions.next_state == UNKNOWN))
    return last if unseen[last].all() else None


def _last_rows(past: Past) -> Array:
    """Those of the trajectories that run to the end, if most do; and else those of all."""
    last = np.zeros(len(past.step), bool)
    last[np.asarray(past.transitions.ordered.edges)[1:] - 1] = True
    complete = past.step == past.step.max()
    return complete if 2 * complete.sum() >= last.sum() else last


def _terms(past: Past, additions: Sequence[Addition]) -> dict[str, Any]:
    if not additions:
        return {}
    additions = sorted(additions, key=lambda addition: addition.form != "slopes")
    now, then = zip(*(addition.columns(past) for addition in additions), strict=True)
    widths = (own.shape[1] for own, a in zip(now, additions, strict=True) if a.form == "slopes")
    return {"columns": np.hstack(now), "next_columns": np.hstack(then), "interacting": sum(widths)}


def _strata(past: Past, additions: Sequence[Addition]) -> dict[str, Any]:
    if not additions:
        return {}
    pairs = (zip(*addition.codes(past), strict=True) for addition in additions)
    columns = [np.concatenate(pair) for own in pairs for pair in own]
    joint, count = join(columns, [int(column.max()) + 1 for column in columns])
    now, then = np.split(joint, 2)
    logged = np.bincount(now, minlength=count) > 0
    number = np.where(logged, np.cumsum(logged) - 1, UNKNOWN)
    return {"stratum": number[now], "next_stratum": number[then]}


def _relabelled(
    log: Transitions,
    codes: Sequence[tuple[Addition, list[Array], list[Array]]],
    dropped: Sequence[str],
) -> Transitions:
    """Cross the labels with those codes, which are given for each group."""
    labels, known = log.labels, log.next_state != UNKNOWN
    entrants = log.entrants.state if log.entrants else log.state[:0]
    kept = [place for place, heading in enumerate(labels.state_columns) if heading not in dropped]
    recorded = np.concatenate([log.state, entrants, log.next_state[known]])
    names: list[Sequence[Label]] = []
    columns, headings = [], [labels.state_columns[place] for place in kept]
    for place in kept:
        values = [state[place] for state in labels.states]
        names.append(vocabulary(values))
        columns.append(positions(values, names[-1])[recorded])
    for addition, now, then in codes:
        for lag, (before, after) in enumerate(zip(now, then, strict=True), 1):
            columns.append(np.concatenate([before, 0 * entrants, after[known]]))
            names.append(addition.spelled(labels, int(columns[-1].max()) + 1))
            headings.append(addition.name(labels) + f" ({lag} back)" * (len(now) > 1))
    joint, count = join([0 * recorded, *columns], [1, *map(len, names)])
    one = representatives(joint, count)
    spelled = [
        [own[code] for code in column[one]] for own, column in zip(names, columns, strict=True)
    ]
    state, entering, following = np.split(joint, np.cumsum([len(known), len(entrants)]))
    next_state = np.full(len(known), UNKNOWN)
    next_state[known] = following
    states = tuple(zip(*spelled, strict=True)) or ((),)
    return replace(
        log,
        labels=replace(labels, state_columns=tuple(headings), states=states),
        state=state,
        next_state=next_state,
        entrants=log.entrants and replace(log.entrants, state=entering),
    )
