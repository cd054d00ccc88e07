"""Notice which data files a user's own code opens."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from cope.tasks.code import is_local

_opened: ContextVar[set[str] | None] = ContextVar("opened", default=None)
_NOT_DATA = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/")


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and (names := _opened.get()) is not None:
        path, _, flags = arguments
        if isinstance(path, str | os.PathLike) and not flags & (os.O_WRONLY | os.O_RDWR):
            names.add(os.fspath(path))


@cache
def _listen() -> None:
    """Python cannot remove an audit hook, so there is one for the life of the process."""
    sys.addaudithook(_audit)


@contextmanager
def watching_reads() -> Iterator[list[Path]]:
    """Yield a list that, after the block, holds the local data files that it read."""
    _listen()
    names: set[str] = set()
    files: list[Path] = []
    token = _opened.set(names)
    try:
        yield files
    finally:
        _opened.reset(token)
    files += data_files(Path(name) for name in sorted(names))


def data_files(paths: Iterable[Path]) -> list[Path]:
    """Those of `paths` that are files, and neither code nor part of the installation."""
    found = []
    installed = (*_NOT_DATA, str(Path(os.__file__).parent))
    for path in paths:
        with suppress(OSError, ValueError):
            path = path.resolve()
            is_code = path.suffix in (".py", ".pyc", ".so") or path.parent.suffix == ".egg-info"
            if (
                path.is_file()
                and is_local(path)
                and not is_code
                and not str(path).startswith(installed)
            ):
                found.append(path)
    return found
