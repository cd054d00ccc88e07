"""Tabular environments that others wrote, each with an optional confounder.

Taxi (Dietterich, 2000) and FrozenLake come from Gymnasium, by the Farama Foundation. ICU-Sepsis is
by Kartik Choudhary, Dhawal Gupta and Philip S. Thomas (2024). The matrices are theirs, read from
their packages. The confounders are cope's.
"""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from cope.core.arrays import Array, dots, normalise
from cope.environments.tabular import TabularEnvironment
from cope.environments.world import TabularWorld, check_shares
from cope.errors import InputError

DEATH = 713
"""ICU-Sepsis's first terminal state."""


@dataclass(frozen=True, eq=False)
class Matrices:
    """An unconfounded process. Its arrays are indexed [s, a, outcome]."""

    start: Array
    chance: Array
    successor: Array
    reward: Array
    terminal: Array

    def best_actions(self, allowed: Array | bool = True, gamma: float = 1.0) -> Array:
        """The greedy policy of value iteration among the `allowed` actions, one-hot [s, a]."""
        values = np.zeros(len(self.start))
        now, onward = dots(self.chance, self.reward), gamma * self.chance * ~self.terminal
        for _ in range(5_000):
            worth = np.where(allowed, now + dots(onward, values[self.successor]), -np.inf)
            values, before = worth.max(axis=1), values
            if np.abs(values - before).max() < 1e-10:
                break
        best: Array = np.eye(worth.shape[1])[worth.round(9).argmax(axis=1)]
        return best

    def confounded(
        self, behavior: Array, target: Array, strength: float, risk: float, setback: tuple[Any, ...]
    ) -> TabularEnvironment:
        """Add bad luck (U = 1) on half of the steps, which the logger sees and the target does not.

        With bad luck, the outcome is the `setback` (successor, reward, terminal) with probability
        strength × `risk`, and the logger is less keen on the target's favourite action.
        """
        check_shares(confounding=strength)
        outcomes = [self.successor, self.reward, self.terminal]
        chance, behaviors = self.chance[:, :, None], behavior[:, :, None]
        if strength:
            extra = (*behavior.shape, 1)
            outcomes = [
                np.concatenate([own, np.broadcast_to(added, extra)], axis=2)
                for own, added in zip(outcomes, setback, strict=True)
            ]
            hit = np.array([[0], [strength * risk]])
            chance = np.concatenate([chance * (1 - hit), np.ones((*extra, 1)) * hit], axis=3)
            favourite = (target == target.max(axis=1, keepdims=True))[:, :, None]
            behaviors = normalise(behaviors * np.exp(strength * favourite * [1, -1]), axis=1)
        successor, reward, terminal = (table[:, :, None] for table in outcomes)
        prior = normalise(np.ones(behaviors.shape[2]))
        world = TabularWorld(prior, self.start, behaviors, chance, reward, successor, terminal)
        return TabularEnvironment(world, np.repeat(target[:, :, None], len(prior), axis=2))


def taxi(
    behavior: float = 0.5, target: float = 0.1, confounding: float = 0.0
) -> TabularEnvironment:
    """Both policies are ε-greedy, with the given ε. Bad luck often stalls the taxi for a step."""
    matrices = _gymnasium("Taxi")
    stall = (np.arange(len(matrices.start))[:, None, None], matrices.reward.clip(max=-1), False)
    return matrices.confounded(*_soft(matrices, behavior, target), confounding, 0.5, stall)


def frozen_lake(
    behavior: float = 0.5, target: float = 0.1, confounding: float = 0.0, map_name: str = "4x4"
) -> TabularEnvironment:
    """Both policies are ε-greedy, with the given ε. Bad luck can break the ice."""
    matrices = _gymnasium("FrozenLake", map_name=map_name)
    hole = matrices.successor[matrices.terminal & (matrices.reward == 0)].min()
    policies = _soft(matrices, behavior, target)
    return matrices.confounded(*policies, confounding, 0.05, (hole, 0.0, True))


def icu_sepsis(confounding: float = 0.0, common: float = 0.05) -> TabularEnvironment:
    """Clinicians log. The value is the chance of survival, and bad luck can be fatal.

    The target is greedy among the actions that clinicians take at least `common` of the time, or
    takes their likeliest action where there is none.
    """
    # Importing the package would load the retired `gym`, which prints a notice.
    folder = package_folder("icu_sepsis")
    with np.load(folder / "envs/assets/dynamics.npz") as stored:
        moves, rewards, start, clinicians = (
            stored[name] for name in ("tx_mat", "r_mat", "d_0", "expert_policy")
        )
    successor = np.argsort(moves == 0, axis=2, kind="stable")[:, :, : (moves > 0).sum(axis=2).max()]
    chance, reward = (np.take_along_axis(table, successor, 2) for table in (moves, rewards))
    matrices = Matrices(start, normalise(chance), successor, reward, successor >= DEATH)
    clinicians[DEATH:] = 1
    clinicians = normalise(clinicians)
    allowed = clinicians >= np.minimum(common, clinicians.max(axis=1, keepdims=True))
    target = matrices.best_actions(allowed)
    return matrices.confounded(clinicians, target, confounding, 0.05, (DEATH, 0.0, True))


def package_folder(name: str) -> Path:
    spec = find_spec(name)
    if spec is None or spec.origin is None:
        raise InputError(
            f"This environment needs the package {name}. Install cope with its `environments` "
            'extra: in a clone, pip install ".[environments]".'
        )
    return Path(spec.origin).parent


def _gymnasium(name: str, **options: Any) -> Matrices:
    package_folder("gymnasium")
    import gymnasium

    latest = max(spec.id for spec in gymnasium.registry.values() if spec.name == name)
    source = gymnasium.make(latest, **options).unwrapped
    most = max(len(outcomes) for actions in source.P.values() for outcomes in actions.values())
    table = np.zeros((len(source.P), len(source.P[0]), most, 4))
    for state, actions in source.P.items():
        for action, outcomes in actions.items():
            table[state, action, : len(outcomes)] = outcomes
    chance, successor, reward, terminal = np.moveaxis(table, 3, 0)
    start = source.initial_state_distrib
    return Matrices(start, chance, successor.astype(int), reward, terminal.astype(bool))


def _soft(matrices: Matrices, behavior: float, target: float) -> tuple[Array, Array]:
    check_shares(behavior=behavior, target=target)
    best = matrices.best_actions(gamma=0.99)
    logging, valued = ((1 - share) * best + share / best.shape[1] for share in (behavior, target))
    return logging, valued
