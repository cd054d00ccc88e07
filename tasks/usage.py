"""Which artifacts are in use: by a run that is going on, or by each study's latest run."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from cope.errors import CopeError
from cope.files import write_text
from cope.tasks.store import FORMAT, Store


@contextmanager
def in_use(store: Store, name: str, used: Callable[[], list[dict[str, Any]]]) -> Iterator[None]:
    """Keep `gc` away during a run, and then record the artifacts that it used."""
    store.prepare()
    with closing(_lock_file(store.root / "lock", wait=600)) as lock:
        lock.execute("BEGIN")
        lock.execute("SELECT count(*) FROM sqlite_master").fetchall()
        yield
        path = store.root / "runs" / f"{hashlib.sha256(name.encode()).hexdigest()[:16]}.json"
        write_text(path, json.dumps({"format_version": FORMAT, "name": name, "used": used()}))


@contextmanager
def exclusive(path: Path, wait: float = 0) -> Iterator[bool]:
    """Whether the lock at `path` could be taken. If so, it is held until the block ends."""
    with closing(_lock_file(path, wait)) as lock:
        with suppress(sqlite3.OperationalError):
            lock.execute("BEGIN EXCLUSIVE")
        yield lock.in_transaction


def _lock_file(path: Path, wait: float) -> sqlite3.Connection:
    """An empty SQLite file: a portable readers-writer lock that a killed process lets go of."""
    try:
        return sqlite3.connect(path, timeout=wait, isolation_level=None)
    except sqlite3.OperationalError as error:
        raise CopeError(f"Could not write to {path.parent}: {error}") from None


def latest_runs(store: Store) -> dict[str, list[dict[str, Any]]]:
    """For each study or log, the stage, key and labels of each step of its latest whole run."""
    runs = {}
    for path in store.root.glob("runs/[!.]*.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            record = json.loads(path.read_bytes())
            runs[record["name"]] = record["used"]
    return runs
