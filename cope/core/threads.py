"""Keep linear algebra on one thread while a stage runs.

cope's matrices are small or come in batches, so BLAS threads gain little. They also spin while
they wait, which slows a run severalfold on a busy machine, and they change the last digits.
"""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (SciPy brings a BLAS of its own, which must be loaded to be found)
from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> Any:
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[Any]:
    limit: AbstractContextManager[Any] = _libraries().limit(limits=1, user_api="blas")
    return limit
