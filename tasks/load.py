"""The load task: read a user's own log."""

from dataclasses import dataclass, field
from pathlib import Path

from cope.core.criteria import Criterion
from cope.errors import InputError
from cope.logs.folder import parts_in
from cope.logs.layout import Layout
from cope.logs.load import load_log
from cope.tasks.codec import write_values
from cope.tasks.stage import Job, Reference, stage
from cope.tasks.store import NOT_IN_KEY, file_digest


@dataclass(frozen=True)
class LogFile:
    """A log is known by its content, wherever it lies."""

    path: Path = field(compare=False, metadata=NOT_IN_KEY)
    content: tuple[tuple[str, str], ...]
    """Its format and hash; or each part's subfolder, which may hold values, and hash."""

    @classmethod
    def at(cls, path: Path) -> LogFile:
        try:
            if not path.is_dir():
                return cls(path, ((path.suffix.lower(), file_digest(path)),))
            parts = (
                (p.parent.relative_to(path).as_posix(), file_digest(p)) for p in parts_in(path)
            )
            return cls(path, tuple(parts))
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from None


@stage("load")
def load(job: Job, log: LogFile, layout: Layout, criterion: Criterion | None) -> Reference:
    """The transitions in order, with their endings."""
    loaded = load_log(log.path, layout, criterion)
    if LogFile.at(log.path) != log:
        raise InputError(f"{log.path} changed while it was being read.")
    return job.save(lambda out: write_values(out, {0: loaded}))
