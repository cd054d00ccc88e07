"""One line on a terminal or in a notebook that says how far long work has got."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

PATIENCE = 1.0
"""Work that ends within so many seconds shows nothing."""


@dataclass
class _Line:
    start: float = field(default_factory=time.monotonic)
    width: int = 0

    def show(self, text: str) -> None:
        if self.width or (text and time.monotonic() - self.start >= PATIENCE):
            padded, self.width = f"\r{text:<{self.width}}", len(text)
            print(padded, end="" if text else "\r", file=sys.stderr, flush=True)


_LINE: ContextVar[_Line | None] = ContextVar("line", default=None)


@contextmanager
def showing_progress() -> Iterator[None]:
    """The line is wiped when the work ends, however it does."""
    is_watched = sys.stderr and (sys.stderr.isatty() or "ipykernel" in type(sys.stderr).__module__)
    token = _LINE.set(line := _Line() if is_watched else None)
    try:
        yield
    finally:
        _LINE.reset(token)
        if line:
            line.show("")


def counted[T](items: Sequence[T], doing: str) -> Iterator[T]:
    for done, item in enumerate(items):
        if line := _LINE.get():
            line.show(
                f"{doing}: {done + 1} of {len(items)}, after {time.monotonic() - line.start:.0f} s"
            )
        yield item
