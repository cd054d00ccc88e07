"""Long columns get all cores, and linear algebra one.

cope's matrices are small or come in batches, so BLAS threads gain little. They also spin while
they wait, which slows a run severalfold on a busy machine, and they change the last digits.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import pyarrow as pa
import scipy.linalg  # noqa: F401  (SciPy brings a BLAS of its own, which must be loaded to be found)
from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> Any:
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[Any]:
    limit: AbstractContextManager[Any] = _libraries().limit(limits=1, user_api="blas")
    return limit


def in_threads[T](function: Callable[..., T], *arguments: Sequence[Any]) -> Iterator[T]:
    """`map` on all cores, for NumPy's work on long columns. It gives the same results."""
    if len(arguments[0]) < 2:
        yield from map(function, *arguments, strict=True)
        return
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        yield from pool.map(function, *arguments)
