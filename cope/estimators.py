"""The estimators that cope ships, each a choice of ratio, features and solver."""

from collections.abc import Callable, Mapping
from typing import Any

from cope.balancing.balanced import KernelWeights, LearnedFeatures
from cope.balancing.baselines import AsGiven, Importance, Regression
from cope.balancing.constrained import ConstrainedWeights
from cope.balancing.paper import DeltaFeatures, FreeWeights
from cope.balancing.unconfounded import ignoring_confounder
from cope.core.stages import Estimator, Solver
from cope.errors import InputError
from cope.plugins import build
from cope.ratios.flow import FlowBalance
from cope.ratios.gmm import IteratedGMM
from cope.ratios.logged import AsLogged, LoggedFlow
from cope.ratios.stationary import WhereStationary

PAPER_RATIO = WhereStationary(IteratedGMM())


def paper(
    *, nonnegative: bool = False, mean_one: bool = False, cap: float | None = None
) -> Estimator:
    """The published estimator. Its weights are free unless a constraint is given."""
    solver: Solver = FreeWeights()
    if nonnegative or mean_one or cap is not None:
        solver = ConstrainedWeights(nonnegative, mean_one, cap)
    return Estimator("paper", PAPER_RATIO, DeltaFeatures(), solver)


BALANCED = Estimator("balanced", FlowBalance(), LearnedFeatures(), KernelWeights())
LOGGED = ignoring_confounder(
    "logged", Estimator("", LoggedFlow(), LearnedFeatures(kernel=False), KernelWeights())
)
"""The logging policy, valued by its own returns. It ignores the target."""

ESTIMATORS: dict[str, Estimator | Callable[..., Estimator]] = {
    "balanced": BALANCED,
    "paper": paper,
    "direct": Estimator("direct", PAPER_RATIO, Regression(), AsGiven()),
    "ips": Estimator("ips", PAPER_RATIO, Importance(), AsGiven()),
    "doubly_robust": Estimator(
        "doubly_robust", FlowBalance(), Regression(corrected=True), AsGiven()
    ),
    "unadjusted": ignoring_confounder("unadjusted", BALANCED),
    "naive": Estimator("naive", AsLogged(), Importance(), AsGiven()),
}


def find_estimator(name: str | Estimator, settings: Mapping[str, Any] | None = None) -> Estimator:
    """An estimator by its name, or a user's own as `module:attribute`."""
    found = name if isinstance(name, Estimator) else build("estimator", name, ESTIMATORS, settings)
    if not isinstance(found, Estimator):
        raise InputError(f"{name!r} is a {type(found).__name__}, not a cope.Estimator.")
    return found


def estimator(name: str, /, **settings: Any) -> Estimator:
    """An estimator with its own settings, as `estimator("paper", nonnegative=True)`."""
    return find_estimator(name, settings)
