"""Seeded random problems."""

import numpy as np
from scipy.special import softmax

from cope.core.arrays import normalise
from cope.environments.tabular import TabularEnvironment
from cope.environments.world import TabularWorld, check_shares
from cope.errors import InputError, unknown
from cope.logs import limits

REWARDS = ("confounded", "next_state", "additive", "interacting")
STARTS = ("uniform", "fixed")


def random_problem(
    problem: int = 0,
    states: int = 12,
    actions: int = 3,
    confounders: int = 2,
    confounding: float = 1.0,
    reveal: float = 1.0,
    reward: str = "confounded",
    noise: float = 1.0,
    branching: int = 12,
    stickiness: float = 0.0,
    start: str = "uniform",
    termination: float = 0.0,
    target_sees_confounder: bool = True,
    posterior_error: float = 0.0,
    proxies: int = 0,
    accuracy: float = 0.73,
    blank: float = 0.0,
) -> TabularEnvironment:
    """The random problem numbered `problem`.

    Args:
        confounding: How strongly U sways the logged action and the reward. Zero means not at all.
        reveal: From 0, where transitions ignore U, to 1, where each U has transitions of its own.
        reward: `confounded` is μ(s, a, u) and noise. `next_state` is a function of the next state
            alone. `additive` is the sum of those, and `interacting` adds a term in (u, s').
        branching: The most next states that a pair (s, a) can have.
        stickiness: The chance that the state stays as it is.
        termination: The mean chance that a step ends the episode.
        proxies: How many readings of U are logged in place of its posterior. Each is right with
            probability `accuracy`, and missing with probability `blank`.
    """
    _check(states, actions, confounders, branching, reward, start)
    check_shares(reveal=reveal, stickiness=stickiness, termination=termination, accuracy=accuracy)
    rng = np.random.default_rng([problem, states, actions, confounders])
    pairs, shape, ways = (
        (states, actions, 1),
        (states, actions, confounders),
        min(branching, states),
    )

    successor = np.broadcast_to(np.arange(states), (*pairs, states))
    if ways < states:
        successor = rng.integers(states, size=(*pairs, ways))
        successor[..., 0] = (np.arange(states)[:, None, None] + 1) % states  # Links all states.
    shared, own = (normalise(rng.gamma(0.5, size=(*size, ways)) + 0.01) for size in (pairs, shape))
    chance = (1 - reveal) * shared + reveal * own
    if stickiness:
        stay = np.broadcast_to(np.arange(states)[:, None, None, None], (*pairs, 1))
        successor = np.concatenate([successor, stay], axis=3)
        chance = np.concatenate([(1 - stickiness) * chance, np.full((*shape, 1), stickiness)], 3)

    # U leans toward some actions in every state and toward others state by state.
    lean = rng.normal(size=shape[1:]) + rng.normal(size=shape)
    behavior = softmax(0.5 * rng.normal(size=pairs) + 0.7 * confounding * lean, axis=1)
    behavior = 0.9 * behavior + 0.1 / actions
    taste = rng.normal(size=pairs) + (target_sees_confounder and not proxies) * 0.7 * rng.normal(
        size=shape
    )
    base = 2 + rng.normal(size=(states, 1, 1)) + 0.5 * rng.normal(size=shape[1:])[:, :1]
    hidden = rng.normal(size=confounders) + 0.5 * lean + 0.5 * rng.normal(size=shape)
    mean = (base + 0.5 * rng.normal(size=pairs) + confounding * hidden)[..., None]
    of_next = 2 * rng.normal(size=states)[successor]
    jointly = 2 * rng.normal(size=(states, confounders))[successor, np.arange(confounders)[:, None]]
    rewards = {
        "confounded": mean,
        "next_state": of_next,
        "additive": mean + of_next,
        "interacting": mean + of_next + jointly,
    }[reward]
    prior = rng.dirichlet(np.full(confounders, 8.0))

    terminal = np.zeros(1, bool)
    if termination:
        ends = (termination * rng.uniform(0.5, 1.5, (*pairs, 1))).clip(max=1)
        terminal = np.repeat([False, True], chance.shape[3])
        rewards = np.tile(np.broadcast_to(rewards, chance.shape), 2)
        chance, successor = (
            np.concatenate([chance * (1 - ends), chance * ends], 3),
            np.tile(successor, 2),
        )
    first = normalise(np.ones(states) if start == "uniform" else np.arange(states) == 0.0)
    noise = 0.0 if reward == "next_state" else noise
    table = np.where(np.eye(confounders), accuracy, (1 - accuracy) / max(confounders - 1, 1))
    readings = np.tile(normalise(table), (proxies, 1, 1)) if proxies else None
    world = TabularWorld(
        prior, first, behavior, chance, rewards, successor, terminal, noise, readings, blank
    )
    return TabularEnvironment(world, softmax(taste, axis=1), posterior_error)


def _check(
    states: int, actions: int, confounders: int, branching: int, reward: str, start: str
) -> None:
    for name, count, most in (
        ("states", states, limits.STATES),
        ("actions", actions, limits.ACTIONS),
        ("confounders", confounders, limits.CONFOUNDERS),
        ("branching", branching, limits.STATES),
    ):
        if not isinstance(count, int) or not 1 <= count <= most:
            raise InputError(f"{name} must be a whole number from 1 to {most:,}, not {count!r}.")
    if states * actions * confounders * min(branching, states) > limits.TABLE:
        raise InputError(f"The transition table would have more than {limits.TABLE:,} entries.")
    if reward not in REWARDS:
        raise unknown("reward", reward, REWARDS)
    if start not in STARTS:
        raise unknown("start", start, STARTS)
