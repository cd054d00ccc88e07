"""Logs and shortcuts that many tests use."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy.optimize import brentq

from cope.core.criteria import Criterion
from cope.core.stages import Confidence
from cope.data import hospital
from cope.environments.fitted import true_posterior
from cope.estimators import find_estimator
from cope.logs.layout import Layout
from cope.logs.load import load_log
from cope.results.analysis import run_stages


def tally_of(log, **layout):
    return load_log(log, Layout(**{"ends": "cut", **layout})).tally


def fit(name, tally, question, C="auto"):
    return run_stages(tally, find_estimator(name), question, Confidence(), C)


def transition_matrix(world, policy):
    """P[s, s'] and the mean reward r[s], by a plain loop. Terminations leave the chain."""
    states = len(world.start)
    moves, reward = np.zeros((states, states)), np.zeros(states)
    rewards, ends = world.per_outcome(world.reward), world.per_outcome(world.terminal)
    for s, a, u, k in np.ndindex(world.chance.shape):
        chance = world.prior[u] * policy[s, a, u] * world.chance[s, a, u, k]
        reward[s] += chance * rewards[s, a, u, k]
        moves[s, world.next_states[s, a, u, k]] += chance * (not ends[s, a, u, k])
    return moves, reward


def stationary(moves):
    values, vectors = np.linalg.eig(moves.T)
    vector = vectors[:, np.argmin(abs(values - 1))].real
    return vector / vector.sum()


def population(environment, rows=1e12):
    """The tally of a log whose row frequencies are exactly the population's."""
    world = environment.world
    (s, a, u, k), chance = world.outcomes(world.behavior)
    count = rows * chance * stationary(transition_matrix(world, world.behavior)[0])[s]
    reward = world.per_outcome(world.reward)[s, a, u, k]
    columns = {"state": s, "action": a, "next_state": world.next_states[s, a, u, k]}
    log = load_log(pa.table({**columns, "reward": reward}), Layout())
    total = np.bincount(log.group, count)
    mean = np.bincount(log.group, count * reward) / total
    scatter = np.bincount(log.group, count * ((reward - mean[log.group]) ** 2 + world.noise**2))
    return environment.oracle.impute(replace(log.tally, count=total, reward=mean, scatter=scatter))


def average(environment):
    return environment.question(Criterion())


def with_true_posterior(problem, log):
    """A log with proxies, given the posterior of the true model in their place."""
    for u, column in enumerate(true_posterior(problem.world, log).T):
        log = log.append_column(f"posterior_{u}", [column])
    return log


def protocol_as_good_as_early():
    """Escalate the mildly ill too, and the moderately ill only so often that survival is equal."""

    def protocol(chance):
        return np.where(hospital.SEVERITY == 2, 1.0, np.where(hospital.SEVERITY == 1, chance, 1.0))

    goal = hospital.survival(hospital.PROTOCOLS["early"])
    return hospital.protocol_table(
        protocol(brentq(lambda c: hospital.survival(protocol(c)) - goal, 0, 1))
    )


HOSPITAL = {
    "outcome": "final",
    "columns": {role: names.split(",") for role, names in (c.split("=") for c in hospital.COLUMNS)},
}
