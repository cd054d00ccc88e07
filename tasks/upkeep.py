"""List, verify and clean the cache. None of this imports Prefect or NumPy."""

import os
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cope.errors import InputError, unknown
from cope.files import PARTIAL
from cope.tasks.store import STAGES, Artifact, Store
from cope.tasks.usage import latest_runs

_MANIFEST = re.compile(r"[0-9a-f]{32}\.json")
_UNFINISHED = re.compile(re.escape(PARTIAL) + r"[0-9a-f]{12}-[0-9a-f]{32}\.(parquet|nc|json)")


def keys(store: Store, stage: str | None = None) -> Iterator[tuple[str, str]]:
    """The stage and key of each manifest."""
    if stage not in (None, *STAGES):
        raise unknown("stage", stage, STAGES)
    for name in [stage] if stage else STAGES:
        if (store.root / name).is_dir():
            files = sorted(os.listdir(store.root / name))  # noqa: PTH208  (pathlib is slower)
            yield from ((name, file[:32]) for file in files if _MANIFEST.fullmatch(file))


def artifacts(store: Store, stage: str | None = None) -> list[Artifact]:
    return [found for place in keys(store, stage) if (found := store.manifest(*place))]


def matches(labels: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    """Whether labels agree with each wanted value that is not None. Plurals hold lists."""
    return all(
        value is None or labels.get(name) == value or value in labels.get(f"{name}s", ())
        for name, value in wanted.items()
    )


def by_prefix(store: Store, prefix: str) -> Artifact:
    """The artifact whose key starts so. Its path works too."""
    prefix = Path(prefix).stem
    places = [place for place in keys(store) if place[1].startswith(prefix)]
    found = store.manifest(*places[0]) if len(places) == 1 else None
    if found is None:
        raise InputError(
            f"{len(places)} artifacts in {store.root} have a key that starts with {prefix!r}. "
            "`cope cache ls` lists the keys."
        )
    return found


def damage(store: Store) -> Iterator[tuple[str, str]]:
    """Each damaged file, and what is wrong with it."""
    for stage, key in keys(store):
        artifact = store.manifest(stage, key)
        if artifact is None:
            yield f"{stage}/{key}.json", "the manifest is unreadable"
        elif not store.path(artifact).exists():
            yield artifact.file, "the file is missing"
        elif not store.is_sound(artifact):
            yield artifact.file, "the content has changed, or was cut short"


@dataclass(frozen=True)
class Garbage:
    stage: str
    files: list[Path]

    @property
    def bytes(self) -> int:
        return sum(path.stat().st_size for path in self.files if path.exists())


def garbage(store: Store, *, everything: bool, older_than_days: float) -> list[Garbage]:
    """Artifacts that no study's latest run used, and unfinished files. Results always stay."""
    runs = [] if everything else latest_runs(store).values()
    used = {step["key"] for run in runs for step in run}
    newest = time.time() - older_than_days * 86_400
    found = []
    for artifact in artifacts(store):
        stage, key = artifact.recipe.stage, artifact.key
        manifest = store.manifest_path(stage, key)
        if stage != "aggregate" and key not in used and manifest.stat().st_mtime <= newest:
            found.append(Garbage(stage, [store.path(artifact), manifest]))
    for stage in STAGES:
        partial = store.root.glob(f"{stage}/{PARTIAL}*")
        found += [Garbage("unfinished", [p]) for p in partial if _UNFINISHED.fullmatch(p.name)]
    return found
