"""The environments that cope ships."""

from typing import Any

from cope.environments.protocol import Environment
from cope.errors import InputError
from cope.plugins import build

ENVIRONMENTS = {
    "modelwin": "cope.environments.modelwin:modelwin",
    "random": "cope.environments.random:random_problem",
    "gridworld": "cope.environments.gridworld:gridworld",
    "linear_gaussian": "cope.environments.continuous:linear_gaussian",
    "pendulum": "cope.environments.continuous:pendulum",
    "dosing": "cope.environments.continuous:dosing",
    "taxi": "cope.environments.borrowed:taxi",
    "frozen_lake": "cope.environments.borrowed:frozen_lake",
    "icu_sepsis": "cope.environments.borrowed:icu_sepsis",
}


def environment(name: str, /, **settings: Any) -> Any:
    """Build a bundled environment by name, or a user's own from `module:attribute`."""
    found = build("environment", name, ENVIRONMENTS, settings)
    if not isinstance(found, Environment):
        raise InputError(
            f"{name!r} is a {type(found).__name__}, not an environment such as "
            "cope.TabularEnvironment."
        )
    return found
