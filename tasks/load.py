"""The load stage: read a user's own log."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from cope.core.criteria import Criterion
from cope.errors import InputError
from cope.logs.layout import Layout
from cope.logs.load import load_log
from cope.logs.sources import parts_of
from cope.tasks.codec import write_values
from cope.tasks.store import file_digest


def content_of(log: Path) -> tuple[tuple[str, str], ...]:
    """The format and hash of each of a log's files."""
    try:
        return tuple((part.suffix.lower(), file_digest(part)) for part in parts_of(log))
    except OSError as error:
        raise InputError(f"{log} cannot be read: {error.strerror}.") from None


@dataclass(frozen=True)
class Load:
    """The key holds the file's content. Its path is not compared."""

    log: Path = field(compare=False)
    content: tuple[tuple[str, str], ...]
    layout: Layout
    criterion: Criterion | None
    stage: ClassVar[str] = "load"

    def run(self, parents: Sequence[Path], out: Path) -> None:
        loaded = load_log(self.log, self.layout, self.criterion)
        if content_of(self.log) != self.content:
            raise InputError(f"{self.log} changed while it was being read.")
        write_values(out, {0: loaded})
