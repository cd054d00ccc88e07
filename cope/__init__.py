"""What would a policy earn, given only confounded logs of another policy?

Names are imported on first use, so that `import cope` and `cope --help` are quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cope.api import *  # noqa: F403
    from cope.flows.notebook import run_study as run_study

_HOMES = ("cope.evaluation", "cope.api", "cope.flows.notebook")


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("cope-ope")
    if name == "kernels":
        return import_module("cope.kernels")
    if name == "__all__":
        return __dir__()
    # The first home needs no simulators and no cache. Probes such as __wrapped__ load neither.
    for home in () if name.startswith("_") else _HOMES:
        if name in import_module(home).__all__:
            return getattr(import_module(home), name)
    raise AttributeError(f"module 'cope' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({name for home in _HOMES for name in import_module(home).__all__})
