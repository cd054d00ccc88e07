"""Keep error messages, which can quote a user's log, away from the Prefect server."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from cope.errors import CopeError, InputError
from cope.files import write_text
from cope.tasks.store import Store


class PrivateError(CopeError):
    """Its text says only where the real message is. `original` stays in this process."""

    original: Exception | None = None


@contextmanager
def keeping_private(store: Store) -> Iterator[None]:
    """Prefect sends a failed run's message and traceback to its server. Replace both."""
    try:
        yield
    except PrivateError:
        raise
    except Exception as error:
        store.prepare()
        path = store.root / "errors" / f"{uuid.uuid4().hex[:12]}.txt"
        write_text(path, f"{type(error).__name__}: {error}\n")
        kind = "Bad input" if isinstance(error, InputError) else "The run failed"
        private = PrivateError(f"{kind}. The message may quote the log, so it is kept in {path}.")
        private.original = error
        raise private from None
