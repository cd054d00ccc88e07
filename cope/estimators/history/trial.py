"""The estimates under one plan, row by row, so that two plans can be compared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from cope.confounders.latent.impute import refitted
from cope.core.arrays import Array
from cope.core.conventions import ALARM, HINT
from cope.core.stages import Confidence, Estimand
from cope.core.transitions import Transitions, without_confounder
from cope.errors import InputError
from cope.estimators.balanced import BalancedMoments, BalancedWeights
from cope.estimators.ratio import FlowBalance
from cope.inference.interval import Errors
from cope.logs import limits
from cope.policies.adapted import adapted
from cope.states.choice import features_of
from cope.states.features import Features
from cope.states.history.additions import Addition
from cope.states.history.candidates import families
from cope.states.history.evidence import Gain, PastTests, unexplained
from cope.states.history.extension import Plan, extended
from cope.states.history.past import Past
from cope.states.history.screen import FAR, shows_memory
from cope.states.space import Space, has_room

MOST_FUNCTIONS, MOST_ENTRIES = 256, 1 << 26
"""The most dense functions that history may bring: in number, and times the rows."""
MOST_ACTIONS = 8
"""The commonest actions, whose delayed effects are measured."""
NEGLIGIBLE = 0.5
"""A bias of this many standard errors takes a 95% interval's coverage to 92%."""


@dataclass(frozen=True)
class Planned:
    """A plan, as the impute stage carries it out."""

    plan: Plan

    def applied(self, transitions: Transitions) -> Transitions:
        log = extended(transitions, self.plan)
        has_labels = log.labels.state_columns != transitions.labels.state_columns
        return refitted(log) if self.plan.refits and has_labels else log


@dataclass(frozen=True, eq=False)
class Trial:
    past: Past
    plan: Plan
    estimands: Sequence[Estimand]
    space: Space
    rows: float
    """Of the whole log, of which this may be a sample."""

    @cached_property
    def transitions(self) -> Transitions:
        return Planned(self.plan).applied(self.past.transitions)

    @property
    def features(self) -> Features:
        return features_of(self.transitions, self.space)

    @property
    def fits(self) -> bool:
        """Whether the whole log would stay within the limits, with rows for each coefficient."""
        try:
            log, recorded = self.transitions, self.past.transitions
        except InputError:
            return False
        if log.history is None or not log.is_continuous:
            # The rest of the log has new states as often as the sample has lone ones (Good–Turing).
            states = log.shape[0] + np.sum(log.visits == 1) * (self.rows / log.rows - 1)
            return bool(
                states <= min(limits.STATES, limits.TABLE / log.shape[1] / log.shape[2] ** 2)
            )
        history, (labels, actions, values) = log.history, log.shape
        plain = labels + len(log.labels.features)
        added = history.interacting * plain + (
            0 if history.columns is None else history.columns.shape[1]
        )
        new = added + plain * (not recorded.is_continuous)
        strata = 1 if history.stratum is None else int(history.stratum.max()) + 1
        return (
            has_room(plain + added, actions, values)
            and new <= min(MOST_FUNCTIONS, MOST_ENTRIES / self.rows)
            and 2 * strata * actions * (plain + added) <= log.rows
        )

    def rows_per_pair(self, addition: Addition) -> float:
        """In this sample, if its labels were crossed with this too."""
        larger = replace(self, plan=replace(self.plan.plus(addition), refits=False))
        if not larger.fits:
            return 0.0
        return larger.transitions.rows / np.count_nonzero(np.bincount(larger.transitions.cell))

    @cached_property
    def has_memory(self) -> bool:
        return shows_memory(self.features, thorough=True)

    def ranked(self, kinds: Sequence[str]) -> dict[Addition, float]:
        """The significant additions of these kinds with their family's gain, the best first."""
        lags = self._tests.likeliest_lags(self.past, 3) if "last" in kinds else []
        found = [
            (max(own.sure for own in gains.values()), gain.fit, addition)
            for family in families(self.past.transitions, lags)
            if family[0].kind in kinds and (gains := self.gains(family))
            for addition, gain in gains.items()
        ]
        return {
            addition: sure for sure, _, addition in sorted(found, key=lambda own: own[:2])[::-1]
        }

    @cached_property
    def _tests(self) -> PastTests:
        return PastTests(self.features)

    def gains(self, family: Sequence[Addition]) -> dict[Addition, Gain]:
        """Of its significant members. The first and the best are tried with slopes too."""
        tests, signals = self._tests, {own: own.signal(self.past) for own in family}
        found = {
            own: tests.gain(signal, by_state=own.form != "term") for own, signal in signals.items()
        }
        best = max(family, key=lambda own: found[own] or (-np.inf,))
        for own in (own for own in dict.fromkeys([family[0], best]) if own.form == "term"):
            found[replace(own, form="slopes")] = tests.gain(signals[own], by_state=True)
        return {addition: gain for addition, gain in found.items() if gain is not None}

    def hints_at(self, addition: Addition) -> bool:
        signal, by_state = addition.signal(self.past), addition.form != "term"
        return (
            self._tests.gain(signal, by_state=by_state, level=HINT / len(self._tests.rows[0]))
            is not None
        )

    def is_only_noise(self, level: Addition) -> bool:
        """Whether nothing but the rewards follows this level of theirs, and no action moves it."""
        return not (self._tests.steers(level.signal(self.past)[:, :1]) or self.delayed_effect())

    @cached_property
    def errors(self) -> list[Errors]:
        """Of each estimand's value, and then of each other's difference from the first."""
        found = [self._errors(self.transitions, own, as_logged=False) for own in self.estimands]
        return found + [errors - found[0] for errors in found[1:]]

    def _errors(self, log: Transitions, estimand: Estimand, *, as_logged: bool) -> Errors:
        estimand = adapted(estimand, self.transitions)
        ratio = FlowBalance(self.space, as_logged).ratio(log, estimand)
        gram = BalancedMoments(self.space).gram(log, estimand, ratio, Confidence())
        return BalancedWeights(self.space).solve(log, gram, "auto").errors[0]

    def by_row(self, errors: Errors) -> Array:
        """Each row's influence."""
        log, influence = self.transitions, errors.influence
        group = log.ordered.group
        found = influence.slope[group] * log.ordered.deviation + influence.offset[group]
        return np.asarray(found + influence.start[group] * (self.past.step == 0))

    def agrees_with(self, other: Trial) -> bool:
        """Whether every estimate's change, and the noise that could hide one, are negligible."""
        for mine, theirs in zip(self.errors, other.errors, strict=True):
            change = self.by_row(mine) - other.by_row(theirs)
            size = np.hypot(mine.centre - theirs.centre, np.linalg.norm(change))
            if size > NEGLIGIBLE * mine.influence.spread(self.transitions)[0]:
                return False
        return True

    def delayed_effect(self) -> float:
        """The most that one action surely does to later outcomes, beyond what the state shows.

        A lag's effect is the slope of the logging policy's temporal-difference residuals on that
        earlier action. One that is too thinly spread for any lag shows in the sum over many.
        """
        past, log, features = self.past, self.transitions, self.features
        logged = self._errors(without_confounder(log), self.estimands[0], as_logged=True)
        residual, weight = self.by_row(logged), logged.influence.slope[log.ordered.group]
        common = np.argsort(-np.bincount(log.action, log.count))[:MOST_ACTIONS]
        taken = 1.0 * (log.action[:, None] == common)
        taken = (taken - features.given_state(taken)[features.site])[log.ordered.group]
        series, slopes, variances = past.series(taken)[:, : len(common)], [], []
        # Rows that share a level err together, so the errors are also added up by episode.
        openings, so_far = log.ordered.openings(log.terminated), np.zeros(1)
        spreads = []
        for lag in range(1, min(2 * FAR, int(past.step.max())) + 1):
            earlier = unexplained(features, past.at_rows(past.earlier(series, lag)))
            scale = np.abs(weight) @ np.square(earlier) + np.abs(weight).mean()
            terms = residual[:, None] * earlier / scale
            so_far = so_far + np.add.reduceat(terms, openings)
            slopes.append(terms.sum(axis=0))
            variances.append(np.square(terms).sum(axis=0))
            spreads.append(np.sqrt(np.maximum(np.sum(variances, 0), len(so_far) * so_far.var(0))))
        slope, variance = np.abs(slopes), np.array(variances)
        threshold, noise = -ndtri(ALARM / 2 / slope.size), np.sqrt(variance)
        alone = ((slope + 2 * noise) * (slope > threshold * noise)).sum(axis=0)
        runs, spread = np.abs(np.cumsum(slopes, axis=0)), np.array(spreads)
        together = ((runs + spread) * (runs > threshold * spread)).max(axis=0)
        return float(np.maximum(alone, together).max())
