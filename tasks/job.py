"""One step with its inputs found: what a task runs, in this process or on a worker."""

import os
import pickle
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import cloudpickle

from cope.core.threads import one_thread
from cope.errors import CopeError
from cope.tasks.code import code_digests, is_local
from cope.tasks.own import add_folders, forget, own_modules
from cope.tasks.private import keeping_private
from cope.tasks.reads import watching_reads
from cope.tasks.steps import Work
from cope.tasks.store import Recipe, Store


class Job:
    """A task's one argument. It is no dataclass, so Prefect does not search it for futures."""

    def __init__(self, store: Store, work: Work, recipe: Recipe, private: bool) -> None:
        self.store, self.recipe, self.private = store, recipe, private
        self._work: Work | tuple[bytes, list[str], str] = work

    def __getstate__(self) -> dict[str, Any]:
        """The work travels packed, since a worker must find the user's modules to unpack it."""
        if isinstance(self._work, tuple):
            return vars(self)
        folders = [str(Path(f).resolve()) for f in sys.path if is_local(Path(f))]
        return vars(self) | {"_work": (cloudpickle.dumps(self._work), folders, str(Path.cwd()))}

    def run(self) -> str:
        """Write the artifact, and return its path within the cache."""
        work = self._unpack(*self._work) if isinstance(self._work, tuple) else self._work
        parents = [self.store.root / file for file in self.recipe.parents]

        def write(out: Path) -> list[Path]:
            if not own_modules(self.recipe.code):
                work.run(parents, out)
                return []
            with watching_reads() as files:
                work.run(parents, out)
            return [path for path in files if path not in (*parents, out)]

        with one_thread(), keeping_private(self.store) if self.private else nullcontext():
            return self.store.save(self.recipe, write).file

    def _unpack(self, packed: bytes, folders: list[str], directory: str) -> Work:
        """Refuse to fill the cache from other code than the key names."""
        if not self.store.root.is_dir():
            raise CopeError(f"A Dask worker cannot see the cache {self.store.root}. Share it.")
        add_folders(folders)
        code = {name: found for name, found in self.recipe.code.items() if ":" not in name}
        if own := own_modules(code):
            forget(own)
            os.chdir(directory)
        here = code_digests(code)
        if different := [name for name, found in code.items() if here.get(name) != found]:
            raise CopeError(
                f"A Dask worker has another version of {different[0]}. Give every worker the same "
                "installation, and the same path to your own modules."
            )
        work: Work = pickle.loads(packed)
        return work
