"""The exceptions that cope raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches


class CopeError(Exception):
    """A failure whose message is meant for the user."""


class InputError(CopeError, ValueError):
    """A log, policy or setting that cannot be used. The command line exits with 2."""


class OptionError(InputError, TypeError):
    """A keyword that a function does not take."""


class NoConfounderError(InputError):
    """A policy depends on the confounder, and the log has no values of it."""


class SolverError(CopeError):
    """A numerical solver did not reach an answer."""


def listing(items: Iterable[object], most: int = 12) -> str:
    """Quote the first few items for a message."""
    quoted = [repr(item) for item in items]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def unknown(kind: str, name: object, choices: Iterable[object]) -> InputError:
    """The error for a name that is not among `choices`."""
    options = [str(choice) for choice in choices]
    close = get_close_matches(str(name), options, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} The choices are {listing(options, 20)}.")
