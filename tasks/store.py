"""The cache folder: artifacts, a manifest beside each, and the history of runs.

    <stage>/<key>.parquet or .nc    the artifact
    <stage>/<key>.json              its manifest
    runs/<name>.json                the artifacts that each study's latest run used
    service/                        the private Prefect server's database

Writers take no locks. Files appear whole, and runs that race write the same bytes.
"""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from cope.errors import CopeError
from cope.files import replacing, write_text

STAGES = ("simulate", "load", "impute", "ratio", "gram", "solve", "truth", "aggregate")
FOLDERS = (*STAGES, "runs", "errors", "nights", "service")
FORMAT = 1
NOT_IN_KEY = {"cope.key": False}
"""The metadata of a dataclass's field that is left out of cache keys."""


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def about(labels: Mapping[str, Any]) -> str:
    """An artifact's labels in one line."""
    shown = dict(labels)
    if seeds := shown.get("seeds"):
        shown["seeds"] = f"{seeds[0]}-{seeds[-1]}" if len(seeds) > 1 else seeds[0]
    if "estimators" in shown:
        shown["estimators"] = ",".join(shown["estimators"])
    return " ".join(f"{name}={value}" for name, value in shown.items())


@dataclass(frozen=True)
class Recipe:
    """All that decides an artifact's content, and what it is called."""

    stage: str
    settings: dict[str, str]
    """A hash of each setting that the stage reads."""
    code: dict[str, str]
    inputs: list[str]
    """A hash of the content of each parent."""
    parents: list[str]
    """The parents' files, relative to the cache."""
    labels: dict[str, Any]
    """The study, size, seeds and so on, for people. Like `parents`, not part of the key."""
    described: dict[str, str]
    """Each setting in short, for people."""
    suffix: str = ".parquet"

    @property
    def key(self) -> str:
        parts = [FORMAT, self.stage, self.settings, self.code, self.inputs]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Artifact:
    """A manifest: a stored file and how it was made."""

    key: str
    digest: str
    bytes: int
    recipe: Recipe
    reads: dict[str, str]
    """The hash of each file that a user's code opened while it ran, by its path from the cache."""
    format_version: int = FORMAT

    @property
    def file(self) -> str:
        return f"{self.recipe.stage}/{self.key}{self.recipe.suffix}"


@dataclass(frozen=True)
class Store:
    root: Path

    def prepare(self) -> None:
        """Make the cache readable by its owner alone, and keep it out of version control.

        A folder that holds other things too is left as it is, and cope's own folders in it close.
        """
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            names = {path.name for path in self.root.iterdir() if not path.name.startswith(".")}
            is_ours = names <= {*FOLDERS, "lock", "records"} and not (self.root / ".git").exists()
            is_ours = is_ours and self.root.resolve() not in (Path.cwd(), *Path.cwd().parents)
            for folder in [self.root] if is_ours else [self.root / name for name in FOLDERS]:
                folder.mkdir(mode=0o700, exist_ok=True)
                with suppress(PermissionError):  # Its owner has chosen to share it.
                    folder.chmod(0o700)
                if not (folder / ".gitignore").exists():
                    write_text(folder / ".gitignore", "*\n")
        except OSError as error:
            raise CopeError(f"Could not make the cache {self.root}: {error}") from error

    def path(self, artifact: Artifact) -> Path:
        return self.root / artifact.file

    def manifest_path(self, stage: str, key: str) -> Path:
        return self.root / stage / f"{key}.json"

    def manifest(self, stage: str, key: str) -> Artifact | None:
        """The manifest under a key, if there is a readable one."""
        try:
            fields = json.loads(Path(f"{self.root}/{stage}/{key}.json").read_bytes())
            artifact = Artifact(**{**fields, "recipe": Recipe(**fields["recipe"])})
        except OSError, ValueError, TypeError, KeyError:
            return None
        return artifact if artifact.key == key else None

    def is_sound(self, artifact: Artifact) -> bool:
        return _has_digest(self.path(artifact), artifact.digest)

    def stale_reads(self, artifact: Artifact) -> list[str]:
        return [n for n, digest in artifact.reads.items() if not _has_digest(self.root / n, digest)]

    def find(self, recipe: Recipe) -> Artifact | None:
        """The recipe's artifact, if it is stored, whole and up to date."""
        found = self.manifest(recipe.stage, recipe.key)
        return found if found and self.is_sound(found) and not self.stale_reads(found) else None

    def save(self, recipe: Recipe, write: Callable[[Path], list[Path]]) -> Artifact:
        """Have `write` make the artifact and name the files it read. Then publish it."""
        key = recipe.key
        with replacing(self.root / recipe.stage / f"{key}{recipe.suffix}") as temporary:
            reads = {os.path.relpath(p, self.root): file_digest(p) for p in write(temporary)}
            size = temporary.stat().st_size
            artifact = Artifact(key, file_digest(temporary), size, recipe, reads)
        write_text(self.manifest_path(recipe.stage, key), json.dumps(asdict(artifact)))
        return artifact


def _has_digest(path: Path, digest: str) -> bool:
    try:
        return file_digest(path) == digest
    except OSError:
        return False
