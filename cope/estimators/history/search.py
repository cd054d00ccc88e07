"""Find the history that a log needs.

Additions are made, the best predictor first, until the past predicts nothing more. Only then is
each one asked whether it changes the answer. Asked any earlier, a cause whose effect is hard to see
would be turned away, and something that merely goes with it taken in its place.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from cope.confounders.persistence import persistence
from cope.core.conventions import FEW_ROWS, SURELY_SEEN
from cope.core.pooling import longest
from cope.core.progress import counted
from cope.core.stages import Estimand
from cope.core.threads import one_thread
from cope.core.transitions import Transitions, without_confounder
from cope.errors import CopeError, InputError, unknown
from cope.estimators.history.given import given_plan, with_addition
from cope.estimators.history.trial import Planned, Trial
from cope.estimators.unconfounded import averaged_estimand
from cope.states.choice import features_of
from cope.states.history.additions import KINDS, LAST_ACTION, Addition, Running
from cope.states.history.candidates import PLAINEST
from cope.states.history.extension import Plan
from cope.states.history.past import MOST_DUMMIES, Past, Source
from cope.states.history.sample import samples
from cope.states.history.screen import shows_memory
from cope.states.space import Space

MOST_ROUNDS = 8


def check_history(history: object) -> tuple[str, ...] | None:
    """The kinds that `history=` insists on, or None for "auto"."""
    if isinstance(history, str):
        if history in ("auto", "none"):
            return None if history == "auto" else ()
        history = [history]
    if not isinstance(history, list | tuple | set | frozenset):
        raise InputError(f"history must be 'auto', 'none' or a list of {KINDS}, not {history!r}.")
    for kind in history:
        if kind not in KINDS:
            raise unknown("kind of history", kind, KINDS)
    return tuple(kind for kind in KINDS if kind in history)


@dataclass(frozen=True)
class HistorySearch:
    kinds: tuple[str, ...] | None = None
    """What the user asked for. None leaves it to the log."""
    space: Space = field(default_factory=Space)
    owns_model: bool = True
    """Whether a latent model was fitted to this log, and so may be fitted again."""

    def plan(self, log: Transitions, estimands: Sequence[Estimand]) -> Plan:
        """The estimands are for the state as it is, and share one criterion."""
        if not log.ordered.stepped or longest(log) < 2:
            if self.kinds:
                raise InputError("history needs trajectories of several steps, with a step column.")
            return Plan()
        with one_thread():
            given = given_plan(log, estimands, KINDS if self.kinds is None else self.kinds)
            if log.lasting and not log.lasting.has_rival and self.kinds != ():
                return self._beside_classes(log, given, estimands[0])
            if log.lasting:  # This is the other reading of its memory.
                estimands = [averaged_estimand(log, own) for own in estimands]
                log = without_confounder(log)
            return given if self.kinds == () else self._search(log, given, estimands)

    def _beside_classes(self, log: Transitions, given: Plan, estimand: Estimand) -> Plan:
        """The memory is a lasting confounder's, but for what its fit has found besides."""
        for kind in dict.fromkeys([*log.lasting.history, *(self.kinds or ())]):
            addition = LAST_ACTION if kind == "last" else PLAINEST[kind]
            given = with_addition(given, addition, log, estimand.criterion)
        return given

    def _search(self, log: Transitions, given: Plan, estimands: Sequence[Estimand]) -> Plan:
        # Most logs end here, with the features that they need anyway.
        if not self.kinds and given == Plan() and not shows_memory(features_of(log, self.space)):
            return given
        start = replace(given, refits=self.owns_model and log.model is not None)
        persists = not self.kinds and persistence(features_of(log, self.space))
        # The confounder's own memory is no part of the state. But a habit can look like it.
        plan = start = start.plus(LAST_ACTION) if persists else start
        for sample in samples(log):
            trial = Trial(Past(sample), plan, estimands, self.space, log.rows)
            if persists and (not (start.refits and trial.fits) or persistence(trial.features)):
                return given
            trial = self._completed(trial)
            plan = trial.plan
        with suppress(CopeError):  # What stops a trial's estimate will stop the real one too.
            left = trial.delayed_effect() if trial.has_memory else 0.0
            trial = trial if self.kinds else _with_companions(_pruned(trial, start))
            plan = replace(trial.plan, has_memory=trial.has_memory, delayed_effect=left)
            return replace(plan, refits=plan.refits and bool(plan.additions))
        return given

    def _completed(self, trial: Trial) -> Trial:
        """With what the user asked for, and then all that the past still predicts."""
        for kind in self.kinds or ():
            if all(own.kind != kind for own in trial.plan.additions):
                trial = self._insisted(trial, kind)
        for _ in counted(range(MOST_ROUNDS), "Adding history"):
            larger = trial.has_memory and next(self._larger(trial, self.kinds or KINDS), None)
            if not (larger := larger or next(self._refined(trial), None)):
                break
            trial = larger
        return trial

    def _refined(self, trial: Trial) -> Iterator[Trial]:
        """Plans with a term made richer. A hint will do, as the target may take it far out."""
        for addition in trial.plan.additions:
            for richer in filter(trial.hints_at, addition.refinements()):
                yield from self._shaped(trial, richer)

    def _insisted(self, trial: Trial, kind: str) -> Trial:
        """With the addition of this kind that the log speaks for most, or else the plainest."""
        for larger in self._larger(trial, (kind,)):
            return larger
        for larger in self._shaped(trial, PLAINEST[kind], may_be_thin=True):
            return larger
        raise InputError(f"This log has too many states or too few rows for history={kind!r}.")

    def _larger(self, trial: Trial, kinds: Sequence[str]) -> Iterator[Trial]:
        """Plans with one more significant addition, the best first.

        Every running sum mimics time, which is the effect of nothing. So if time may matter, the
        others are judged as if it had been added.
        """
        times = trial.ranked([kind for kind in kinds if kind == "time"])
        timed = next((t for own in times for t in self._shaped(trial, own)), trial)
        others = timed.ranked([kind for kind in kinds if kind != "time"] * timed.has_memory)
        gains = times | others
        for addition in sorted(gains, key=lambda own: -gains[own]):
            yield from self._shaped(
                trial, addition, may_be_thin=gains[addition] == max(gains.values())
            )

    def _shaped(
        self, trial: Trial, addition: Addition, *, may_be_thin: bool = False
    ) -> Iterator[Trial]:
        """Each form that is new and fits. Crossing is exact, but thins the pairs."""
        log, crossed = trial.past.transitions, replace(addition, form="crossed")
        forms = [] if addition == crossed else [addition]
        if addition.can_cross(log):
            rows = trial.rows_per_pair(crossed)
            # Pairs with hardly a row give a wide interval, and hide whatever else is missing.
            is_plain = replace(addition, form="term") in PLAINEST.values()
            if rows >= SURELY_SEEN or (may_be_thin and is_plain):
                is_first = rows >= FEW_ROWS and not trial.plan.is_smooth(log)
                forms.insert(0 if is_first else len(forms), crossed)
        for form in forms:
            if not any(own.replaces(form) for own in trial.plan.additions):
                plan = with_addition(trial.plan, form, log, trial.estimands[0].criterion)
                if (larger := replace(trial, plan=plan)).fits:
                    yield larger


def _pruned(full: Trial, given: Plan) -> Trial:
    """Without the additions that later ones made needless, or that leave the answer as it is."""
    levels = [own for own in full.plan.additions if getattr(own, "source", "") == "residual"]
    if levels:
        plain = _without(full, given, [own for own in full.plan.additions if own.reads_rewards])
        full = plain if plain.is_only_noise(levels[0]) else full
    trial, has_horizon = full, full.estimands[0].criterion.horizon or given.limit
    for addition in (own for own in full.plan.additions if own not in given.additions):
        smaller = _without(trial, given, [addition])
        if not smaller.gains([replace(addition, form="term"), addition]):
            trial = full = smaller
        # Time that evens out by the horizon still shapes the value by step.
        elif not (addition.kind == "time" and has_horizon) and smaller.agrees_with(full):
            trial = smaller
    return trial


def _with_companions(trial: Trial) -> Trial:
    """Beside a running level of the rewards, those of the actions and the states.

    A target changes both, and so moves that level although the person's own is as it was. Each
    may be too weak to be found alone.
    """
    log, criterion = trial.past.transitions, trial.estimands[0].criterion
    levels = (own for own in trial.plan.additions if isinstance(own, Running) and own.reads_rewards)
    if (level := next(levels, None)) is None:
        return trial
    sources: list[Source] = ["action", "state"] if log.shape[0] <= MOST_DUMMIES else ["action"]
    for companion in (Running(source, level.decay) for source in sources):
        if not any(own.replaces(companion) for own in trial.plan.additions):
            larger = replace(trial, plan=with_addition(trial.plan, companion, log, criterion))
            trial = larger if larger.fits else trial
    return trial


def _without(trial: Trial, given: Plan, dropped: Sequence[Addition]) -> Trial:
    plan, criterion = given, trial.estimands[0].criterion
    for addition in (own for own in trial.plan.additions if own not in dropped):
        plan = with_addition(plan, addition, trial.past.transitions, criterion)
    return replace(trial, plan=plan)


@dataclass(frozen=True, eq=False)
class HistoryFor:
    """The default search, for each log of a study."""

    estimand: Estimand

    def applied(self, transitions: Transitions) -> Transitions:
        return Planned(HistorySearch().plan(transitions, [self.estimand])).applied(transitions)
