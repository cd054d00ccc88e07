"""A user's regressor, whose cross-fitted predictions join the state's numbers."""

from typing import Any

import numpy as np

from cope.core.arrays import Array
from cope.core.columns import design, with_derived
from cope.core.progress import counted
from cope.core.transitions import Transitions
from cope.errors import InputError
from cope.states.history.past import Past
from cope.states.learning.learn import action_bands, action_codes
from cope.states.learning.selection import DISCOUNT
from cope.states.points import standardiser

FOLDS = 4


def check_learner(learner: Any) -> None:
    if not all(hasattr(learner, name) for name in ("fit", "predict", "get_params")) or (
        isinstance(learner, type) or hasattr(learner, "predict_proba")
    ):
        raise InputError(
            f"learner must be a scikit-learn regressor, such as Ridge() or 'module:name', not "
            f"{learner!r:.80}."
        )


def with_predictions(log: Transitions, learner: Any) -> Transitions:
    """Of the action; and of the reward and the return, under each band of actions.

    A trajectory's are made by fits to the others, so no row's own noise is in its features.
    """
    from sklearn.base import clone

    entrants, scale = log.entrants, standardiser(log)
    places = [(log.state, log.features), (log.next_state, log.next_features)]
    places += [(entrants.state, entrants.features)] if entrants else []
    points = [scale(design(log.labels, *place)) for place in places]
    folds = [fold := _folds(log), fold, np.arange(len(points[-1])) % FOLDS][: len(points)]
    codes, bands = action_codes(log), action_bands(log)
    members = (np.flatnonzero(bands == band).tolist() for band in np.unique(bands))
    typical = [own[len(own) // 2] for own in members]
    asked: dict[str, tuple[Array, list[int] | None]] = {
        "action": (codes[log.action, 0], None),
        "reward": (log.reward, typical),
    }
    if log.ordered.stepped and log.ordered.lengths(log.terminated).max() > 1:
        asked["return"] = _later(log), typical

    found: dict[str, list[Array]] = {}
    for name, own in counted([(n, k) for n in asked for k in range(FOLDS)], "Fitting the learner"):
        (outcome, actions), rest = asked[name], fold != own
        inputs = np.hstack([points[0], codes[log.action]]) if actions else points[0]
        try:
            model = clone(learner).fit(inputs[rest], outcome[rest])
        except (ValueError, TypeError) as error:
            raise InputError(f"The learner cannot be fitted to this log: {error}") from error
        for action in actions or [-1]:
            heading = f"predicted {name}" + f" of {log.labels.actions[action]}" * bool(actions)
            columns = found.setdefault(heading, [np.zeros(len(x)) for x in points])
            for column, x, place in zip(columns, points, folds, strict=True):
                if len(x := x[place == own]):
                    x = np.hstack([x, np.tile(codes[action], (len(x), 1))]) if actions else x
                    column[place == own] = model.predict(x)
    return with_derived(log, found)


def _folds(log: Transitions) -> Array:
    """Trajectories take turns. A few long ones are cut into runs instead."""
    edges, rows = log.ordered.edges, len(log.count)
    if edges is None or len(edges) < 10 * FOLDS:
        return np.arange(rows) * 10 * FOLDS // rows % FOLDS
    return np.asarray((np.arange(len(edges) - 1) % FOLDS).repeat(np.diff(edges)))


def _later(log: Transitions) -> Array:
    """The discounted rewards of the rest of each row's episode."""
    step, later, reach = Past(log).step, np.append(log.reward[1:], 0), 1
    opening = np.zeros(len(step), np.intp)
    opening[log.ordered.openings(log.terminated)] = 1
    episode = opening.cumsum()
    later[:-1] *= episode[1:] == episode[:-1]
    while reach <= min(step.max(), 32):
        is_same = episode[reach:] == episode[:-reach]
        ahead = later[reach:] * is_same
        later[:-reach] += DISCOUNT**reach * ahead
        reach *= 2
    return later
