"""The estimators that cope ships, each a choice of ratio, features and solver."""

from collections.abc import Callable, Mapping
from typing import Any

from cope.balancing.balanced import KernelWeights, LearnedFeatures
from cope.balancing.baselines import AsGiven, Importance, Regression
from cope.balancing.constrained import ConstrainedWeights
from cope.balancing.paper import DeltaFeatures, FreeWeights
from cope.balancing.unconfounded import ignoring_confounder
from cope.continuous.balanced import LearnedKernelFeatures, SmoothWeights
from cope.continuous.paper import FeatureRegression, KernelFeatures, PathWeights
from cope.continuous.ratio import FeatureFlow, FeatureGMM, FeatureLogged
from cope.continuous.space import Space
from cope.core.stages import Estimator, Features, RatioMethod, Solver
from cope.errors import InputError
from cope.kernels import Kernel
from cope.plugins import build
from cope.ratios.flow import FlowBalance
from cope.ratios.gmm import IteratedGMM
from cope.ratios.logged import AsLogged, LoggedFlow
from cope.ratios.stationary import WhereStationary

PAPER_RATIO = WhereStationary(IteratedGMM())
Stages = tuple[RatioMethod, Features, Solver]
Rank = int | tuple[int, int] | None


def _both(name: str, discrete: Stages | None, continuous: Stages) -> Estimator:
    """With no `discrete` stages, the continuous ones serve every log."""
    return Estimator(name, *(discrete or continuous), Estimator(name, *continuous))


def balanced(
    *, kernel: Kernel | None = None, rank: Rank = None, next_state_term: bool = False
) -> Estimator:
    """The default. The scale of each term of `kernel` is learned, with and without δ(a, a')."""
    space = Space(kernel, rank, next_state_term)
    discrete = FlowBalance(), LearnedFeatures(), KernelWeights()
    continuous = FeatureFlow(space), LearnedKernelFeatures(space), SmoothWeights(space)
    return _both("balanced", None if kernel else discrete, continuous)


def paper(
    *,
    kernel: Kernel | None = None,
    rank: Rank = None,
    nonnegative: bool = False,
    mean_one: bool = False,
    cap: float | None = None,
) -> Estimator:
    """The published estimator, with δ(a, a') × `kernel`. Constraints need a discrete log."""
    if nonnegative or mean_one or cap is not None:
        if kernel:
            raise InputError("Constrained weights take no kernel.")
        solver = ConstrainedWeights(nonnegative, mean_one, cap)
        return Estimator("paper", PAPER_RATIO, DeltaFeatures(), solver)
    space = Space(kernel, rank)
    continuous = FeatureGMM(space), KernelFeatures(space), PathWeights(space)
    return _both(
        "paper", None if kernel else (PAPER_RATIO, DeltaFeatures(), FreeWeights()), continuous
    )


def unadjusted(*, kernel: Kernel | None = None, rank: Rank = None) -> Estimator:
    return ignoring_confounder("unadjusted", balanced(kernel=kernel, rank=rank))


def _baseline(name: str, *pairs: tuple[RatioMethod, Features]) -> Estimator:
    return _both(name, (*pairs[0], AsGiven()), (*pairs[1], AsGiven()))


ESTIMATORS: dict[str, Estimator | Callable[..., Estimator]] = {
    "balanced": balanced,
    "paper": paper,
    "direct": _baseline("direct", (PAPER_RATIO, Regression()), (FeatureGMM(), FeatureRegression())),
    "ips": _baseline("ips", (PAPER_RATIO, Importance()), (FeatureGMM(), Importance())),
    "doubly_robust": _baseline(
        "doubly_robust",
        (FlowBalance(), Regression(corrected=True)),
        (FeatureFlow(), FeatureRegression(corrected=True)),
    ),
    "unadjusted": unadjusted,
    "naive": _baseline(
        "naive", (AsLogged(), Importance()), (FeatureLogged(long_run=False), Importance())
    ),
}

LOGGED = ignoring_confounder(
    "logged",
    _both(
        "logged",
        (LoggedFlow(), LearnedFeatures(kernel=False), KernelWeights()),
        (FeatureLogged(), LearnedKernelFeatures(kernel=False), SmoothWeights()),
    ),
)
"""The logging policy, valued by its own returns. It ignores the target."""


def find_estimator(name: str | Estimator, settings: Mapping[str, Any] | None = None) -> Estimator:
    """An estimator by its name, or a user's own as `module:attribute`."""
    if isinstance(name, Estimator) and settings:
        raise InputError(
            f"Give {', '.join(settings)} to cope.estimator, which builds the estimator."
        )
    found = name if isinstance(name, Estimator) else build("estimator", name, ESTIMATORS, settings)
    if not isinstance(found, Estimator):
        raise InputError(f"{name!r} is a {type(found).__name__}, not a cope.Estimator.")
    return found


def estimator(name: str, /, **settings: Any) -> Estimator:
    """An estimator with its own settings, as `estimator("paper", nonnegative=True)`."""
    return find_estimator(name, settings)
