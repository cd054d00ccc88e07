"""Simulated tutoring sessions. Teachers saw who was tired, and the records do not say.

Teachers give tired students a tutor, so tutoring looks worse in the log than it is.
"""

import numpy as np
import pyarrow as pa

from cope.core.arrays import normalise
from cope.data.example import Example
from cope.environments.tabular import TabularEnvironment
from cope.environments.world import TabularWorld

LEVELS = np.array(["novice", "developing", "proficient"])
ACTIONS = np.array(["practice", "tutor"])
MOODS = ("alert", "tired")
TUTOR_CHANCE = {"mostly_practice": [0.2, 0.2, 0.1], "mostly_tutor": [0.9, 0.8, 0.5]}


def _world() -> TabularWorld:
    level, action, tired, following = np.ix_(range(3), range(2), range(2), range(3))
    drift = 0.5 + 0.3 * action - 1.6 * tired
    chance = normalise(np.exp(drift * following - 0.7 * np.abs(following - level)))
    score = 60 + 8 * level + 3 * action - 20 * tired
    behavior = np.tile([[0.8, 0.25], [0.2, 0.75]], (3, 1, 1))
    return TabularWorld(np.array([0.6, 0.4]), np.eye(3)[0], behavior, chance, score * 1.0, noise=5)


def tutoring(size: int = 400, horizon: int = 15, seed: int = 0) -> Example:
    """`size` students with `horizon` sessions each. The reward is a quiz score."""
    world, policies, values = _world(), {}, {}
    for name, tutor in TUTOR_CHANCE.items():
        table = np.stack([1 - np.array(tutor), tutor], axis=1).round(2)
        values[name] = TabularEnvironment(world, np.dstack([table, table])).value()
        labels = {"state": LEVELS.repeat(2), "action": np.tile(ACTIONS, 3)}
        policies[name] = pa.table({**labels, "probability": table.ravel()})
    log = TabularEnvironment(world, world.behavior).log(size, horizon, seed)
    columns = {name: log[name].to_numpy() for name in log.column_names}
    for name, names in (("state", LEVELS), ("action", ACTIONS), ("next_state", LEVELS)):
        columns[name] = names[columns[name]]
    columns["reward"] = columns["reward"].round(1)
    for place, mood in enumerate(MOODS):
        columns[f"posterior_{mood}"] = columns.pop(f"posterior_{place}").round(3)
    return Example(pa.table(columns), policies, values)
