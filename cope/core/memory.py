"""Work that depends only on a log is done once, however many policies are evaluated."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate


def remembered[Owner, **P, T](
    function: Callable[Concatenate[Owner, P], T],
) -> Callable[Concatenate[Owner, P], T]:
    """Keep the results on the first argument, so that they go when it does."""

    @wraps(function)
    def recalling(owner: Owner, /, *settings: P.args, **named: P.kwargs) -> T:
        key = (function.__module__, function.__qualname__, *settings, *named.items())
        if key not in (memory := memory_of(owner)):
            memory[key] = function(owner, *settings, **named)
        result: T = memory[key]
        return result

    return recalling


def memory_of(owner: object) -> dict[Any, Any]:
    """All that is kept on an object. Arguments that cannot be hashed need a key made by hand."""
    memory: dict[Any, Any] = vars(owner).setdefault("_remembered", {})
    return memory


def remind[Owner, T](function: Callable[[Owner], T], owner: Owner, result: T) -> None:
    """Give a remembered function the result that an earlier stage has stored."""
    memory_of(owner)[function.__module__, function.__qualname__] = result
