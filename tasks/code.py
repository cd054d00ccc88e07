"""Hash the source that a stage runs: its modules and all that they import."""

import ast
import hashlib
import importlib.util
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib import metadata
from pathlib import Path

NOTEBOOK = "__main__"
"""What a notebook or a script defines has no module to hash. Its fingerprint holds its code."""
_SCHEDULING = ("cope.tasks.stage", "cope.tasks.store")
"""Modules that decide when and where a stage runs, and not what it computes."""


def code_digests(modules: Iterable[str]) -> dict[str, str]:
    """A hash for each of cope's and the user's modules, and a version for each library."""
    pending, seen = list(modules), set(_SCHEDULING)
    digests: dict[str, str] = {}
    while pending:
        name = pending.pop()
        package = name.partition(".")[0]
        if name in seen or package in sys.stdlib_module_names:
            continue
        seen.add(name)
        if name == NOTEBOOK:
            digests[name] = "by value"
        elif version := release_of(package):
            digests[package] = version
        elif path := source_of(name):
            status = path.stat()
            digests[name], imported = _read(name, path, status.st_mtime_ns, status.st_size)
            pending += imported
        if name == "cope":  # Its public names are imported on first use.
            pending.append("cope.api")
    return dict(sorted(digests.items()))


def is_editable(module: str) -> bool:
    """Whether a module is the user's own, and so can change while its name stays."""
    package = module.partition(".")[0]
    return package not in ("cope", *sys.stdlib_module_names) and not release_of(package)


def release_of(package: str) -> str | None:
    """A library's version, if that says what its code is: it came from an index, not a folder."""
    path = source_of(package)
    return None if package in ("cope", NOTEBOOK) or (path and is_local(path)) else _release(package)


@cache
def _release(package: str) -> str | None:
    try:
        found = [metadata.distribution(package)]
    except metadata.PackageNotFoundError, ValueError:
        found = [metadata.distribution(name) for name in _distributions().get(package, ())]
    if any(distribution.read_text("direct_url.json") for distribution in found):
        return None
    return " ".join(sorted({distribution.version for distribution in found})) or None


@cache
def _distributions() -> Mapping[str, list[str]]:
    return metadata.packages_distributions()


def is_local(path: Path | None) -> bool:
    """Whether a path lies outside the installed packages. A namespace package has none."""
    return path is None or not {"site-packages", "dist-packages"} & set(path.parts)


def source_of(name: str) -> Path | None:
    """The file of a module that is written in Python."""
    module, parent = sys.modules.get(name), sys.modules.get(name.rpartition(".")[0])
    if module is None and parent is not None and not hasattr(parent, "__path__"):
        return None
    try:
        spec = importlib.util.find_spec(name) if module is None else None
    except ImportError, ValueError:
        return None
    origin = spec.origin if spec else getattr(module, "__file__", None)
    return Path(origin) if origin and origin.endswith(".py") else None


@cache
def _read(name: str, path: Path, modified: int, size: int) -> tuple[str, list[str]]:
    """A module's hash, and the names that it imports. `modified` and `size` date the memo."""
    source = path.read_bytes()
    package = name if path.name == "__init__.py" else name.rpartition(".")[0]
    imported = list(_imports(ast.parse(source), package))
    if name.partition(".")[0] == "cope":
        imported = [other for other in imported if other != "cope"]
    elif package != name and package:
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
