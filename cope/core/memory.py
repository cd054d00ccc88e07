"""Work that depends only on a log is done once, however many policies are evaluated."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

Owner = TypeVar("Owner")
T = TypeVar("T")
P = ParamSpec("P")


def remembered(function: Callable[Concatenate[Owner, P], T]) -> Callable[Concatenate[Owner, P], T]:
    """Keep the results on the first argument, so that they go when it does."""

    @wraps(function)
    def recalling(owner: Owner, /, *settings: P.args, **named: P.kwargs) -> T:
        memory: dict[Any, T] = vars(owner).setdefault("_remembered", {})
        key = (function.__module__, function.__qualname__, *settings, *named.items())
        if key not in memory:
            memory[key] = function(owner, *settings, **named)
        return memory[key]

    return recalling


def remind(function: Callable[[Owner], T], owner: Owner, result: T) -> None:
    """Give a remembered function the result that an earlier stage has stored."""
    vars(owner).setdefault("_remembered", {})[function.__module__, function.__qualname__] = result
