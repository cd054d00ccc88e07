"""Hash the source that a stage runs: its modules and all that they import."""

import ast
import hashlib
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import metadata
from pathlib import Path

NUMERICAL = ("numpy", "scipy", "pyarrow", "cvxpy", "xarray")
"""Dependencies whose version can change a result."""


def code_digests(modules: Iterable[str]) -> dict[str, str]:
    """A hash for each of cope's and the user's modules, and a version for each dependency."""
    pending = list(modules)
    own = {"cope", *(name.partition(".")[0] for name in pending)} - {*NUMERICAL, "pandas"}
    digests: dict[str, str] = {}
    seen = set()
    while pending:
        name = pending.pop()
        package = name.partition(".")[0]
        if name in seen or package in sys.stdlib_module_names:
            continue
        seen.add(name)
        if package in NUMERICAL:
            digests[package] = _version(package)
        elif (package in own or is_local(source_of(package))) and (path := source_of(name)):
            status = path.stat()
            digests[name], imported = _read(name, path, status.st_mtime_ns, status.st_size)
            pending += imported
    return dict(sorted(digests.items()))


def is_local(path: Path | None) -> bool:
    """Whether a path lies outside the installed packages. A namespace package has none."""
    return path is None or not {"site-packages", "dist-packages"} & set(path.parts)


@cache
def _version(package: str) -> str:
    return metadata.version(package)


def source_of(name: str) -> Path | None:
    """The file of a module that is written in Python."""
    module, parent = sys.modules.get(name), sys.modules.get(name.rpartition(".")[0])
    if module is None and parent is not None and not hasattr(parent, "__path__"):
        return None
    try:
        spec = importlib.util.find_spec(name) if module is None else None
    except (ImportError, ValueError):
        return None
    origin = spec.origin if spec else getattr(module, "__file__", None)
    return Path(origin) if origin and origin.endswith(".py") else None


@cache
def _read(name: str, path: Path, modified: int, size: int) -> tuple[str, list[str]]:
    """A module's hash, and the names that it imports. `modified` and `size` date the memo."""
    source = path.read_bytes()
    package = name if path.name == "__init__.py" else name.rpartition(".")[0]
    imported = list(_imports(ast.parse(source), package))
    if package != name and package and not name.startswith("cope."):
        imported.append(package)
    return hashlib.sha256(source).hexdigest()[:16], imported


def _imports(node: ast.AST, package: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        yield base
        yield from (f"{base}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")):
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                yield from _imports(child, package)
