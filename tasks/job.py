"""What a task is told besides its arguments, and what it hands to the next task."""

import os
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cloudpickle
from pydantic import BaseModel, ConfigDict

from cope.errors import CopeError
from cope.tasks.code import NOTEBOOK, code_digests, is_local
from cope.tasks.own import add_folders, forget, own_modules
from cope.tasks.reads import watching_reads
from cope.tasks.store import Artifact, Recipe, Store, about


class Reference(BaseModel):
    """Where an artifact is. Tasks pass these to each other, and the data stays on disk."""

    model_config = ConfigDict(frozen=True)
    path: Path
    digest: str
    cached: bool


class Packed:
    """A setting that travels to a Dask worker as bytes, and is opened only when it is needed.

    The scheduler cannot import a user's modules, and a worker must first be told where they are.
    """

    def __init__(self, value: Any) -> None:
        self._value, self._bytes = value, b""

    def __getstate__(self) -> dict[str, Any]:
        return {"_value": None, "_bytes": self._bytes or cloudpickle.dumps(self._value)}

    def open(self) -> Any:
        return pickle.loads(self._bytes) if self._bytes else self._value


@dataclass(frozen=True)
class Origin:
    """Where the flow found the user's modules and files."""

    folders: tuple[str, ...]
    directory: str

    @classmethod
    def here(cls) -> Origin:
        folders = (str(Path(folder).resolve()) for folder in sys.path if is_local(Path(folder)))
        return cls(tuple(folders), str(Path.cwd()))


class Job:
    """One task's place in the cache. It is no dataclass, so Prefect does not search it."""

    def __init__(self, store: Store, recipe: Recipe, private: bool, origin: Origin | None) -> None:
        self.store, self.recipe = store, recipe
        self.private = private
        """Whether the task reads a user's own log."""
        self.origin = origin
        """Set if the task runs in another process than the flow."""

    @property
    def name(self) -> str:
        labels = {name: value for name, value in self.recipe.labels.items() if name != "study"}
        return f"{self.recipe.stage} {about(labels or self.recipe.labels)}"

    def after(self, parents: Sequence[Reference]) -> Job:
        """The job once its parents are known, which completes its key."""
        recipe = replace(
            self.recipe,
            inputs=[parent.digest for parent in parents],
            parents=[f"{parent.path.parent.name}/{parent.path.name}" for parent in parents],
        )
        return Job(self.store, recipe, self.private, self.origin)

    def reference(self, artifact: Artifact, cached: bool) -> Reference:
        return Reference(path=self.store.path(artifact), digest=artifact.digest, cached=cached)

    def save(self, write: Callable[[Path], object]) -> Reference:
        """Have `write` make the artifact, and note any data files that the user's code opens."""
        parents = [self.store.root / file for file in self.recipe.parents]

        def watched(out: Path) -> list[Path]:
            if not (own_modules(self.recipe.code) or NOTEBOOK in self.recipe.code):
                write(out)
                return []
            with watching_reads() as files:
                write(out)
            return [path for path in files if path not in (*parents, out)]

        return self.reference(self.store.save(self.recipe, watched), cached=False)

    def unpack(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        if self.origin:
            self._settle_in(self.origin)
        return {k: v.open() if isinstance(v, Packed) else v for k, v in arguments.items()}

    def _settle_in(self, origin: Origin) -> None:
        """Refuse to fill the cache from other code than the key names."""
        if not self.store.root.is_dir():
            raise CopeError(f"A Dask worker cannot see the cache {self.store.root}. Share it.")
        add_folders(origin.folders)
        code = {name: found for name, found in self.recipe.code.items() if ":" not in name}
        if own := own_modules(code):
            forget(own)
            os.chdir(origin.directory)
        here = code_digests(code)
        if different := [name for name, found in code.items() if here.get(name) != found]:
            raise CopeError(
                f"A Dask worker has another version of {different[0]}. Give every worker the same "
                "installation, and the same path to your own modules."
            )


def parents_among(arguments: Mapping[str, Any]) -> list[Any]:
    """The arguments that are not settings, with lists spread out."""
    given = [arguments[name] for name in sorted(arguments)]
    lists = (value if isinstance(value, list) else [value] for value in given)
    return [parent for values in lists for parent in values if not isinstance(parent, Packed)]
