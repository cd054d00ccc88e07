"""A user's own environment or estimator: load it afresh, and find the data that it uses."""

import ast
import importlib
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cope.tasks.code import NOTEBOOK, code_digests, is_editable, is_local, source_of
from cope.tasks.reads import data_files, watching_reads
from cope.tasks.store import file_digest


def own_modules(code: Iterable[str]) -> list[str]:
    """The modules among a key's code that the user can edit."""
    found = ((name, source_of(name)) for name in code if ":" not in name and is_editable(name))
    return [name for name, path in found if path and is_local(path) and name != NOTEBOOK]


def forget(modules: Iterable[str]) -> None:
    """Make the next import read these modules from disk, which is what their keys hash."""
    for name in modules:
        sys.modules.pop(name, None)
    importlib.invalidate_caches()


def add_folders(folders: Iterable[str]) -> None:
    sys.path += [folder for folder in dict.fromkeys(folders) if folder not in sys.path]


def _modules_named(names: Iterable[Any]) -> list[str]:
    """The module of each name that is written as `module:attribute`."""
    return [name.partition(":")[0] for name in names if isinstance(name, str) and ":" in name]


@dataclass
class OwnCode:
    """The data files that go with each of the user's modules."""

    data: dict[str, set[tuple[str, str]]] = field(default_factory=dict)

    def refresh(self, names: Iterable[Any]) -> None:
        importlib.invalidate_caches()
        forget(own_modules(code_digests(_modules_named(names))))

    def build[T](self, name: Any, settings: Mapping[str, Any], builder: Callable[[], T]) -> T:
        """Call `builder`. If `name` is the user's own, note the files that it uses."""
        named = _modules_named([name, *settings.values()])
        if not named:
            return builder()
        with watching_reads() as files:
            built = builder()
        modules = own_modules(code_digests(named))
        # Arrow and NetCDF open files without Python's knowledge, so look for their names too.
        files += data_files(Path(text) for text in settings.values() if isinstance(text, str))
        for path in filter(None, map(source_of, modules)):
            nodes = ast.walk(ast.parse(path.read_bytes()))
            texts = [
                n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)
            ]
            files += data_files(folder / text for text in texts for folder in (path.parent, Path()))
        digests = {(f"data:{path.name}", file_digest(path)[:16]) for path in set(files)}
        for module in modules:
            self.data.setdefault(module, set()).update(digests)
        return built

    def data_for(self, code: Iterable[str]) -> dict[str, str]:
        """For a stage that runs this code, a hash for each data file by name."""
        found: dict[str, str] = {}
        for name, digest in sorted({d for module in code for d in self.data.get(module, ())}):
            found[name] = found.get(name, "") + digest
        return found
