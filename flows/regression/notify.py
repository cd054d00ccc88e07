"""Tell a user's notification block of a failed night."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prefect.blocks.abstract import NotificationBlock
from prefect.blocks.core import Block

from cope.errors import CopeError, InputError


@contextmanager
def notifying(slug: str | None) -> Iterator[None]:
    """Send any error's message. The block is loaded first, so that a wrong name shows early."""
    block: Any = _load(slug) if slug else None
    try:
        yield
    except Exception as error:
        if block is not None:
            try:
                block.notify(str(error), subject="cope: the regression failed")
            except Exception as unsent:
                raise CopeError(f"{error}\nAnd {slug} could not be notified: {unsent}") from error
        raise


def _load(slug: str) -> NotificationBlock:
    try:
        block = Block.load(slug)
    except ValueError:
        block = None
    if not isinstance(block, NotificationBlock):
        raise InputError(
            f"The Prefect server has no notification block {slug!r}. Create one, and name it as "
            "type/name, such as slack-webhook/team."
        )
    return block
