"""Hash a setting by its content, and find the modules whose code it carries."""

import dataclasses
import functools
import hashlib
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from cope.errors import InputError


class Fingerprint:
    """A running hash in which every value is tagged with its type and length."""

    def __init__(self, value: Any) -> None:
        self._hash = hashlib.sha256()
        self._open: set[int] = set()
        self.modules: set[str] = set()
        self._add(value)
        self.digest = self._hash.hexdigest()

    def _put(self, tag: str, content: bytes | memoryview = b"") -> None:
        self._hash.update(f"{tag}:{len(content)}:".encode())
        self._hash.update(content)

    def _add(self, value: Any) -> None:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str | bytes):
            self._put(type(value).__name__, repr(value).encode())
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._put(f"array{value.dtype.str}{value.shape}", value.tobytes())
        elif id(value) in self._open:
            self._put("cycle")
        else:
            self._open.add(id(value))
            tag, parts = self._parts(value)
            self._put(f"{tag}[{len(parts)}]")
            for part in parts:
                self._add(part)
            self._open.remove(id(value))

    def _parts(self, value: Any) -> tuple[str, list[Any]]:
        if isinstance(value, list | tuple | range | np.ndarray):
            return "sequence", list(value)
        if isinstance(value, Mapping):
            return "mapping", sorted(value.items(), key=lambda item: repr(item[0]))
        if isinstance(value, set | frozenset):
            return "set", sorted(value, key=repr)
        if sparse.issparse(value):
            entries = sparse.coo_array(value)
            return "sparse", [entries.shape, entries.coords, entries.data]
        if isinstance(value, functools.partial):
            return "partial", [value.func, value.args, value.keywords]
        if inspect.ismethod(value):
            return "method", [value.__func__, value.__self__]
        if inspect.ismodule(value):
            self.modules.add(value.__name__)
            return value.__name__, []
        if inspect.isfunction(value):
            captured = [cell.cell_contents for cell in value.__closure__ or ()]
            line = value.__code__.co_firstlineno  # Tells a module's lambdas apart.
            return self._name(value), [line, value.__defaults__, value.__kwdefaults__, captured]
        if inspect.isclass(value) or inspect.isroutine(value):
            return self._name(value), []
        return self._name(type(value)), [_state(value)]

    def _name(self, definition: Any) -> str:
        self.modules.add(definition.__module__ or "builtins")
        return f"{definition.__module__}:{definition.__qualname__}"


def _state(value: Any) -> Any:
    """A dataclass's fields; for any other object, what pickling it would keep."""
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    try:
        reduced = value.__reduce_ex__(4)
    except TypeError as error:
        raise InputError(f"A {type(value).__name__} cannot be part of a cache key.") from error
    return reduced if isinstance(reduced, str) else [*reduced[1:3], *map(_listed, reduced[3:])]


def _listed(items: Any) -> list[Any]:
    return list(items or ())
