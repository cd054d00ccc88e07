"""A fitted scikit-learn classifier as a policy."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cope.core.arrays import Array
from cope.core.columns import state_columns
from cope.core.transitions import BLANK, Transitions, as_recorded
from cope.errors import InputError, listing
from cope.logs.actions import joint_label
from cope.logs.layout import suffix
from cope.logs.sheet import heading_key
from cope.policies.by_row import Atom
from cope.policies.labelled import distribution


def as_classifier(policy: Any, name: str, *, prefers_chances: bool = False) -> Classifier | None:
    """A model decides by `predict`, unless it is given as its own `predict_proba`."""
    model = getattr(policy, "__self__", None) or getattr(
        getattr(policy, "__wrapped__", None), "__self__", policy
    )
    if not (hasattr(model, "fit") and hasattr(model, "predict")):
        return None
    if not hasattr(model, "classes_"):
        raise InputError(f"{name} is a model, but no classifier that has been fitted.")
    if model is not policy:
        prefers_chances = policy.__name__ == "predict_proba"
    return Classifier(model, name, prefers_chances and hasattr(model, "predict_proba"))


@dataclass(frozen=True, eq=False)
class Classifier:
    model: Any
    name: str
    gives_chances: bool
    sees_confounder: bool = False

    def at(self, transitions: Transitions, u: Atom) -> Array:
        log = as_recorded(transitions)
        states, model = self._input(log), self.model
        try:
            answers = np.asarray(
                (model.predict_proba if self.gives_chances else model.predict)(states)
            )
        except (ValueError, TypeError) as error:
            raise InputError(f"{self.name} cannot read the log's states: {error}") from error
        if self.gives_chances and answers.ndim == 2:
            chances, classes = answers, np.asarray(model.classes_).tolist()
        elif self.gives_chances:
            raise InputError(
                f"{self.name} has several outputs, so only its predictions can be used."
            )
        else:
            named = [*map(joint_label, answers.tolist())] if answers.ndim > 1 else answers
            distinct, codes = np.unique(named, return_inverse=True)
            chances, classes = np.eye(len(distinct))[codes], distinct.tolist()
        used = np.flatnonzero(chances.any(axis=0))
        actions = [distribution(classes[own], log.labels, self.name) for own in used]
        return np.asarray(chances[:, used] @ np.array(actions))[:, :-1]

    def _input(self, log: Transitions) -> Any:
        """The columns by which it was fitted; or if those had no names, all in the log's order."""
        import pandas as pd

        headings = log.labels.state_headings
        frame = pd.DataFrame(state_columns(log))[list(headings)].replace(BLANK, np.nan)
        if (names := getattr(self.model, "feature_names_in_", None)) is None:
            return frame.to_numpy()
        spelled = {heading_key(n): own for own in headings for n in (suffix(own, "state"), own)}
        for name in (name for name in names if heading_key(name) not in spelled):
            raise InputError(
                f"{self.name} reads {name!r}, which is not among the log's state columns: "
                f"{listing(headings, 30)}."
            )
        return frame[[spelled[heading_key(name)] for name in names]].set_axis(names, axis=1)
