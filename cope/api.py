"""The public names. Users reach them as `cope.<name>`."""

from cope import kernels
from cope.confounders.latent.model import LatentModel
from cope.core.criteria import Criterion
from cope.core.stages import Estimate, Estimator, Gram, Ratio, weighted_estimate
from cope.environments.catalog import environment
from cope.environments.tabular import TabularEnvironment, policy_table
from cope.environments.world import TabularWorld
from cope.errors import CopeError, InputError, SolverError
from cope.estimators.catalog import estimator
from cope.evaluation import compare, evaluate, fit_latent, sensitivity
from cope.results.comparison import Comparison, Difference
from cope.results.result import Result
from cope.results.table import study_table
from cope.tasks.browse import load_artifact

__all__ = [
    "Comparison",
    "CopeError",
    "Criterion",
    "Difference",
    "Estimate",
    "Estimator",
    "Gram",
    "InputError",
    "LatentModel",
    "Ratio",
    "Result",
    "SolverError",
    "TabularEnvironment",
    "TabularWorld",
    "compare",
    "environment",
    "estimator",
    "evaluate",
    "fit_latent",
    "kernels",
    "load_artifact",
    "policy_table",
    "sensitivity",
    "study_table",
    "weighted_estimate",
]
