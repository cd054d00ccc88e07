"""What an answer takes for granted, each with what cope found when it looked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cope.confounders.latent.summary import findings
from cope.core.pooling import longest
from cope.results.analysis import Analysis
from cope.results.census import count
from cope.results.wording import added_history, brief_reason, percent

if TYPE_CHECKING:
    from cope.results.result import Result

UNCHECKED = "No log can check this."
NEXT_STATE = {
    None: "If the confounder sways the reward, the next state does so too only where the log "
    "shows it.",
    False: "The next state does not sway the reward, as you said.",
    True: "The reward is paid on the next state, as you said. The confounder sways it directly "
    "only where the log shows that.",
}
STEPS = {
    "missing": "A gap is taken for lost rows, and nothing is learnt from a move across it. If each "
    "row is a step however far apart they are, pass gaps='steps'.",
    "scheduled": "A step is one logged visit. The times between visits differ, but follow a "
    "pattern that is not taken for lost rows. If rows were lost, pass gaps='missing'.",
    "irregular": "A step is one logged visit, however long after the one before. If visits were "
    "evenly spaced and rows were lost, pass gaps='missing'.",
    "rows": "A step is one logged row, however long after the one before, as you said.",
}
PROXY_FAULTS = ("too_few_proxies", "weak_proxies", "dependent_proxies", "unexplained_proxies")


@dataclass(frozen=True)
class Assumption:
    text: str
    finding: str = ""

    def __str__(self) -> str:
        return f"{self.text} {self.finding}".strip()


def assumptions(results: Sequence[Result]) -> list[Assumption]:
    """For results that share an analysis."""
    analysis = results[0].analysis
    return [
        *_confounding(results),
        *_features(results[0]),
        _overlap(results),
        _memory(analysis),
        *_time(analysis),
    ]


def _verdict(results: Sequence[Result], kinds: Sequence[str], passed: str) -> str:
    """What a check found, from the warnings that it would have raised."""
    raised = [own for result in results for own in result.concerns if own.kind in kinds]
    return f"The check failed: {brief_reason(raised[0])}." if raised else passed


def _has_steps(analysis: Analysis) -> bool:
    return longest(analysis.log.transitions) > 1


def _confounding(results: Sequence[Result]) -> Iterator[Assumption]:
    analysis = results[0].analysis
    log = analysis.transitions
    one = "One hidden confounder explains whatever else swayed the logged decisions."
    if not analysis.is_adjusted:
        yield _no_confounding(analysis)
    elif log.lasting and log.is_confounded:
        passed = "Earlier actions were not found to sway the classes."
        checked = _verdict(results, ("lasting_misfit", "weak_proxies"), passed)
        yield Assumption(
            f"{one} It has a few classes, which follow a Markov chain that actions do not change.",
            " ".join([checked, *findings(log.model)[1:]]),
        )
    elif log.is_confounded:
        passed = "It was not found to persist within trajectories."
        yield Assumption(
            f"{one} It is drawn afresh at each step, from a distribution that may depend on the "
            "state.",
            _verdict(results, ("confounder_persists",), passed * _has_steps(analysis)),
        )
        yield from _posterior(results)
    else:
        yield Assumption(
            "The logged probability of each action is right, and allows for all that swayed the "
            "decision. What it knows beyond the state does not last from step to step.",
            "No action is commoner than its probabilities say.",
        )
    if log.sample_weight is not None:
        yield Assumption("The value is for the population that the survey weights stand for.")


def _no_confounding(analysis: Analysis) -> Assumption:
    text = "No confounding: nothing unrecorded swayed both the logged decisions and their outcomes."
    log = analysis.log.transitions
    if log.is_confounded or log.propensity is not None:
        return Assumption(text, "This estimator ignores what the log says of it.")
    looked = analysis.confounder in ("auto", "lasting") and _has_steps(analysis)
    return Assumption(
        f"{text} The log has nothing with which to adjust for it.",
        "The log's memory did not call for a confounder that lasts, though a weak one can hide. "
        "One that is drawn afresh would leave no trace."
        if looked
        else UNCHECKED,
    )


def _posterior(results: Sequence[Result]) -> Iterator[Assumption]:
    analysis = results[0].analysis
    log = analysis.transitions
    if log.model:
        yield Assumption(
            f"The proxies ({', '.join(proxy.name for proxy in log.model.proxies)}) are "
            f"independent, noisy signs of its {log.model.classes} classes. They sway neither "
            "actions nor outcomes themselves, and are blank at random.",
            _verdict(results, PROXY_FAULTS, "They passed the tests of strength and independence."),
        )
    else:
        used = "conditioned" if log.uses_next_state else "not conditioned"
        yield Assumption(
            f"Its posterior is right, is {used} on the next state, and did not use the reward.",
            UNCHECKED,
        )
    if log.uses_next_state:
        moments = getattr(analysis.estimator.features, "inner", None)
        yield Assumption(NEXT_STATE[getattr(moments, "reward_uses_next_state", None)])


def _features(result: Result) -> Iterator[Assumption]:
    analysis = result.analysis
    if analysis.log.transitions.is_continuous:
        curvature = ", and rewards bend in the confounder only as the log shows"
        terms = len(result.features)
        yield Assumption(
            "The state's columns and the terms learned from them describe either the outcomes or "
            f"the logged decisions{curvature * (analysis.transitions.draws is not None)}.",
            f"The log called for {terms or 'no'} further term{'s' * (terms != 1)}.",
        )


def _overlap(results: Sequence[Result]) -> Assumption:
    text = "The log shows what each policy would do, or the outcome lies within the logged range."
    shares = {own.name: own.diagnostics.get("unlogged_mass") for own in results}
    if None in shares.values():
        return Assumption(text, "This estimator does not check it.")
    beyond = [f"{name!r} at {percent(share)}" for name, share in shares.items() if share]
    return Assumption(
        text,
        f"The interval allows for the worst where it does not: for {', '.join(beyond)} of steps."
        if beyond
        else "No policy takes an action that the logging policy avoids.",
    )


def _memory(analysis: Analysis) -> Assumption:
    added, log = added_history(analysis), analysis.log.transitions
    state = f"With the {added}, the state" if added else "The state"
    text = f"{state} holds all of the past that matters for what happens next."
    text += " Added numbers are taken to act linearly." * analysis.plan.has_terms
    if not _has_steps(analysis):
        finding = "No row is known to follow another, so there is no past to check."
    elif analysis.search.kinds is not None:
        finding = "You named the history, so no other was looked for."
    elif analysis.plan.delayed_effect:
        finding = "Earlier actions still sway outcomes, and the interval allows for that."
    elif log.lasting and log.is_confounded:
        finding = "The rest of the log's memory is put down to the confounder."
    else:
        finding = f"Nothing {'else ' * bool(added)}in the past was found to change the answer."
    return Assumption(text, finding)


def _time(analysis: Analysis) -> Iterator[Assumption]:
    log, census = analysis.log.transitions, count(analysis)
    if step := STEPS.get(log.labels.cadence.kind):
        gaps = log.ordered.gaps
        yield Assumption(step, "" if gaps is None else f"{gaps[1].sum():,} steps are missing.")
    ended = int(log.count @ log.terminated)
    ends = (
        f"{ended:,} rows end an episode. A trajectory that stops elsewhere was cut off"
        if ended
        else "No episode ends: each trajectory was cut off while the process went on"
    )
    found = [f"{census.drop_outs:,} stop early. No log can check why."] * bool(census.drop_outs)
    if idle := analysis.log.idle_rows:
        found.append(
            f"{idle:,} rows are no step of their own: they only close an episode, were cut off "
            "before their outcome, or come after an event."
        )
    yield Assumption(f"{ends}, for reasons that its state and action show.", " ".join(found))
