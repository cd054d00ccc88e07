"""P(u, proxies, a | s) = P(u | s) Π_j P(proxy_j | u) π_b(a | s, u)."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from cope.confounders.latent.behavior import Behavior, SoftmaxBehavior, TableBehavior
from cope.confounders.latent.proxies import Proxy, levels_of
from cope.core.arrays import Array
from cope.core.stages import Concern
from cope.core.transitions import UNKNOWN, Label, Transitions
from cope.errors import InputError, listing
from cope.files import MODEL, write_text
from cope.logs.labels import positions

FORMAT = 3
"""Version 1 had no `by_state`, and 2 no `dynamics`."""


@dataclass(frozen=True, eq=False)
class Dynamics:
    """How the classes of a lasting confounder follow each other, and what they do to outcomes."""

    start: Array
    switching: Array
    """P(u₀), and P(u' | u)."""
    effects: Array
    """What each class adds to the outcome, at the same state and action."""
    spread: float
    """The outcome's standard deviation, given those."""

    @property
    def persistence(self) -> float:
        """The share of the slowest contrast between classes that is left after a step."""
        return float(np.sort(np.abs(np.linalg.eigvals(self.switching)))[:-1].max(initial=0))


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the model reads of some rows."""

    levels: Array
    context: Any
    action: Array
    count: Array

    def __getitem__(self, rows: Array) -> Evidence:
        return Evidence(self.levels[rows], self.context[rows], self.action[rows], self.count[rows])


@dataclass(frozen=True, eq=False, repr=False)
class LatentModel:
    """A latent class model of the confounder. Classes are numbered from the most common."""

    proxies: tuple[Proxy, ...]
    actions: tuple[Label, ...]
    prior: Array
    readings: tuple[Array, ...]
    """For each proxy, P[level, u]."""
    behavior: Behavior
    rows: float = 0.0
    """The size of the log that it was fitted to."""
    log_likelihood: float = 0.0
    criteria: dict[str, float] = field(default_factory=dict)
    """The BIC of each number of classes that was tried."""
    concerns: tuple[Concern, ...] = ()
    by_state: Behavior | None = None
    """P(u | s), if the classes' shares differ between states. `prior` is then their mean."""
    dynamics: Dynamics | None = None
    """None for a confounder that is drawn afresh at each step."""

    @property
    def classes(self) -> int:
        return len(self.prior)

    @property
    def warnings(self) -> list[str]:
        return [concern.text for concern in self.concerns]

    def evidence(self, transitions: Transitions) -> Evidence:
        known = positions(transitions.labels.actions, self.actions)[transitions.action]
        if (known == UNKNOWN).any():
            action = transitions.labels.actions[transitions.action[np.argmin(known)]]
            raise InputError(
                f"The log has the action {action!r}, and the model only {listing(self.actions)}."
            )
        return Evidence(
            levels_of(self.proxies, transitions),
            self.behavior.context(transitions),
            known,
            transitions.count,
        )

    def prior_at(self, evidence: Evidence) -> Array:
        return (
            self.prior if self.by_state is None else self.by_state.chances(evidence.context)[:, 0]
        )

    def infer(self, evidence: Evidence) -> tuple[Array, float]:
        """The E step: each row's posterior, and the log-likelihood. A blank says nothing."""
        rows = np.arange(len(evidence.action))
        joint = (
            self.prior_at(evidence)
            * self.behavior.chances(evidence.context)[rows, :, evidence.action]
        )
        for table, level in zip(self.readings, evidence.levels.T, strict=True):
            joint *= np.vstack([table, np.ones(self.classes)]).take(level, axis=0)
        total = joint.sum(axis=1)
        return joint / total[:, None], float(evidence.count @ np.log(total))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON."""
        stored = {"format": "cope latent model", "format_version": FORMAT, **asdict(self)}
        write_text(Path(path), json.dumps(stored, default=np.ndarray.tolist) + "\n", MODEL)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> LatentModel:
        try:
            stored = json.loads(Path(path).read_bytes())
            if stored["format_version"] <= FORMAT:
                return _from_json(stored)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is not a whole latent model: {error!r}") from None
        raise InputError(f"{path} was written by a newer cope. Upgrade cope to read it.")

    def __str__(self) -> str:
        from cope.confounders.latent.summary import summarise_model

        return summarise_model(self)

    def __repr__(self) -> str:
        return f"<LatentModel: {self.classes} classes, {len(self.proxies)} proxies>"


def _behavior(given: dict[str, Any]) -> Behavior:
    common = tuple(map(tuple, given["states"])), np.array(given["parameters"], float)
    if "features" not in given:
        return TableBehavior(*common)
    scaling = np.array(given["mean"], float), np.array(given["deviation"], float)
    return SoftmaxBehavior(*common, tuple(given["features"]), *scaling)


def _dynamics(start: Any, switching: Any, effects: Any, spread: float) -> Dynamics:
    return Dynamics(np.array(start), np.array(switching), np.array(effects), spread)


def _from_json(stored: dict[str, Any]) -> LatentModel:
    return LatentModel(
        tuple(
            Proxy(p["name"], tuple(p["levels"]), None if p["cuts"] is None else tuple(p["cuts"]))
            for p in stored["proxies"]
        ),
        tuple(stored["actions"]),
        np.array(stored["prior"], float),
        tuple(np.array(table, float) for table in stored["readings"]),
        _behavior(stored["behavior"]),
        stored["rows"],
        stored["log_likelihood"],
        stored["criteria"],
        tuple(Concern(**concern) for concern in stored["concerns"]),
        _behavior(stored["by_state"]) if stored.get("by_state") else None,
        _dynamics(**stored["dynamics"]) if stored.get("dynamics") else None,
    )
