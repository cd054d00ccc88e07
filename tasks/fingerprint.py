"""Hash a setting by its content, and find the modules whose code it carries."""

import dataclasses
import dis
import functools
import hashlib
import inspect
from collections.abc import Iterator, Mapping
from pickle import PicklingError
from types import CodeType
from typing import Any

import numpy as np
from scipy import sparse

from cope.errors import InputError
from cope.tasks.code import is_editable
from cope.tasks.store import NOT_IN_KEY

_GENERATED = ("__init__", "__repr__", "__eq__", "__hash__", "__setattr__", "__delattr__")


class Fingerprint:
    """A running hash in which every value is tagged with its type and length."""

    def __init__(self, value: Any) -> None:
        self._hash = hashlib.sha256()
        self._open: dict[int, Any] = {}
        self._defined: set[int] = set()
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
            self._open[id(value)] = value
            tag, parts = self._parts(value)
            self._put(f"{tag}[{len(parts)}]")
            for part in parts:
                self._add(part)
            del self._open[id(value)]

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
        if isinstance(value, CodeType):
            self.modules.update(_operands(value, "IMPORT_NAME"))
            names = [value.co_names, value.co_varnames, value.co_freevars]
            return "code", [value.co_code, value.co_exceptiontable, value.co_consts, *names]
        if isinstance(value, property):
            return "property", [value.fget]
        if isinstance(value, functools.cached_property):
            return "property", [value.func]
        if isinstance(value, _Surroundings):
            return "surroundings", [value.name, value.value]
        if hasattr(value, "cache_info") and not inspect.isclass(value):  # From functools.cache.
            return "wrapper", [inspect.unwrap(value)]
        if isinstance(value, staticmethod | classmethod):
            return "wrapper", [value.__func__]
        if (inspect.isfunction(value) or inspect.isclass(value)) and is_editable(_home(value)):
            is_new = id(value) not in self._defined
            self._defined.add(id(value))
            return self._name(value), _definition(value) if is_new else []
        if inspect.isfunction(value):
            captured = [cell.cell_contents for cell in value.__closure__ or ()]
            line = value.__code__.co_firstlineno  # Tells a module's lambdas apart.
            return self._name(value), [line, value.__defaults__, value.__kwdefaults__, captured]
        if inspect.isclass(value) or inspect.isroutine(value):
            return self._name(value), []
        try:
            return self._name(type(value)), [_state(value)]
        except TypeError, RuntimeError, PicklingError:
            if any(isinstance(outer, _Surroundings) for outer in self._open.values()):
                return self._name(type(value)), []  # A lock or an open file that code refers to.
            raise InputError(f"A {type(value).__name__} cannot be part of a cache key.") from None

    def _name(self, definition: Any) -> str:
        self.modules.add(_home(definition))
        return f"{_home(definition)}:{definition.__qualname__}"


@dataclasses.dataclass(frozen=True)
class _Surroundings:
    """A global or a class attribute."""

    name: str
    value: Any


def _home(definition: Any) -> str:
    return getattr(definition, "__module__", None) or "builtins"


def _definition(value: Any) -> list[Any]:
    """A user's function or class as it is in memory, which need not be as it is in any file."""
    if inspect.isclass(value):
        # The function that evaluates annotations holds the whole class, line numbers and all.
        skipped = ("__annotate_func__", *_GENERATED * dataclasses.is_dataclass(value))
        members = [
            _Surroundings(name, member)
            for name, member in vars(value).items()
            if (inspect.isfunction(member) and name not in skipped)
            or not name.startswith(("__", "_abc_"))
        ]
        return [value.__bases__, members]
    code, scope = value.__code__, value.__globals__
    found = {name: scope[name] for name in _operands(code, "LOAD_GLOBAL") if name in scope}
    for module in [m for m in found.values() if inspect.ismodule(m) and is_editable(m.__name__)]:
        names = (n for n in _operands(code, "LOAD_ATTR") if n in vars(module))
        found |= {f"{module.__name__}.{name}": vars(module)[name] for name in names}
    used = [_Surroundings(name, item) for name, item in found.items() if name != "__file__"]
    captured = [_Surroundings("", cell.cell_contents) for cell in value.__closure__ or ()]
    return [value.__code__, value.__defaults__, value.__kwdefaults__, captured, used]


def _operands(code: CodeType, *operations: str) -> Iterator[str]:
    """The names that these operations take, in the code and in what it defines."""
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in operations)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _operands(inner, *operations)


def _state(value: Any) -> Any:
    """A dataclass's fields; for any other object, what pickling it would keep."""
    if dataclasses.is_dataclass(value):
        kept = (field for field in dataclasses.fields(value) if field.metadata != NOT_IN_KEY)
        return {field.name: getattr(value, field.name) for field in kept}
    reduced = value.__reduce_ex__(4)
    return reduced if isinstance(reduced, str) else [*reduced[1:3], *map(_listed, reduced[3:])]


def _listed(items: Any) -> list[Any]:
    return list(items or ())
