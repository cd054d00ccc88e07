"""Build a bundled or user-written object from its name and settings."""

import inspect
import pkgutil
import sysconfig
import traceback
from annotationlib import Format
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from cope.errors import CopeError, InputError, unknown

PLAIN = {
    "estimator": ("log", "policy"),
    "environment": ("policy", "trajectories", "horizon", "rng"),
}
"""A function that begins with these parameters is the thing itself, and not a factory of it."""


def build(
    kind: str, name: object, bundled: Mapping[str, Any], settings: Mapping[str, Any] | None
) -> Any:
    """Look up `name` and give it its `settings`. A plain function comes back as a `partial`."""
    settings = settings or {}
    with _explaining(kind, name, settings):
        found = look_up(kind, name, bundled)
        accepted, takes_any = settings_of(kind, found)
        for setting in () if takes_any else settings:
            if setting not in accepted:
                raise unknown(f"setting of the {kind} {name_of(name)}:", setting, accepted)
        if _is_plain(kind, found):
            return partial(found, **settings)
        built = found(**settings) if callable(found) else found
        return partial(built) if _is_plain(kind, built) else built


def look_up(kind: str, name: object, bundled: Mapping[str, Any]) -> Any:
    """A name with a colon, and a text entry of `bundled`, is imported as `module:attribute`."""
    if isinstance(name, str | int | float | None):
        if not isinstance(name, str) or (name not in bundled and ":" not in name):
            raise unknown(kind, name, bundled)
        found = bundled.get(name, name)
        with _explaining(kind, name, {}):
            return pkgutil.resolve_name(found) if isinstance(found, str) else found
    return name


def settings_of(kind: str, found: Any) -> tuple[list[str], bool]:
    """The settings that an object names, and whether it takes any others."""
    parameters = list(signature_of(found).parameters.values()) if callable(found) else []
    parameters = parameters[len(PLAIN[kind]) :] if _is_plain(kind, found) else parameters
    named = [p.name for p in parameters if p.kind is not p.VAR_KEYWORD]
    return named, len(named) < len(parameters)


def name_of(thing: Any) -> str:
    """What to call a name, a function or an object."""
    thing = thing.func if isinstance(thing, partial) else thing
    named = getattr(thing, "name", None) or getattr(thing, "__name__", type(thing).__name__)
    return thing if isinstance(thing, str) else str(named)


def _is_plain(kind: str, found: Any) -> bool:
    names = tuple(signature_of(found).parameters) if callable(found) else ()
    return kind in PLAIN and names[: len(PLAIN[kind])] == PLAIN[kind]


@contextmanager
def _explaining(kind: str, name: object, settings: Mapping[str, Any]) -> Iterator[None]:
    try:
        yield
    except CopeError:
        raise
    except Exception as error:
        given = f" with the settings {dict(settings)}" if settings else ""
        raise InputError(
            f"The {kind} {name_of(name)!r} cannot be built{given}: {type(error).__name__}: "
            f"{error}{_place_in_own_code(error)}"
        ) from error


@contextmanager
def locating_errors() -> Iterator[None]:
    """Say where an error passed through the user's own code, if it did."""
    try:
        yield
    except CopeError:
        raise
    except Exception as error:
        if place := _place_in_own_code(error):
            raise CopeError(f"{type(error).__name__}: {error}{place}") from error
        raise


def _place_in_own_code(error: Exception) -> str:
    libraries = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        module, file = frame.f_globals.get("__name__", ""), frame.f_code.co_filename
        is_source = module == "__main__" or Path(file).is_file()
        if is_source and module.partition(".")[0] != "cope" and not file.startswith(libraries):
            return f" ({file}, line {line}, in {frame.f_code.co_name})"
    return ""


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """A user's annotations may name types that are imported only for a type checker."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)
