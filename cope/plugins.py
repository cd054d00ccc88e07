"""Build a bundled or user-written object from its name and settings."""

import inspect
import pkgutil
from collections.abc import Mapping
from typing import Any

from cope.errors import CopeError, InputError, unknown


def build(
    kind: str, name: object, bundled: Mapping[str, Any], settings: Mapping[str, Any] | None
) -> Any:
    """Look up `name`, and call it with `settings` if it is a function or a class.

    A name with a colon, and a text entry of `bundled`, is imported as `module:attribute`.
    """
    if not isinstance(name, str) or (name not in bundled and ":" not in name):
        raise unknown(kind, name, bundled)
    found, settings = bundled.get(name, name), settings or {}
    try:
        if isinstance(found, str):
            found = pkgutil.resolve_name(found)
        accepted = inspect.signature(found).parameters if callable(found) else {}
        if not any(p.kind is p.VAR_KEYWORD for p in accepted.values()):
            for setting in settings:
                if setting not in accepted:
                    raise unknown(f"setting of the {kind} {name}:", setting, accepted)
        return found(**settings) if callable(found) else found
    except CopeError:
        raise
    except Exception as error:
        given = f" with the settings {dict(settings)}" if settings else ""
        raise InputError(
            f"The {kind} {name!r} cannot be built{given}: {type(error).__name__}: {error}"
        ) from error
