"""The tasks for an estimator or an environment that is a plain function."""

from functools import partial

from cope.core.criteria import Criterion
from cope.core.stages import Confidence, Estimand
from cope.environments.function import FunctionEnvironment
from cope.environments.protocol import Environment
from cope.estimators.function import FunctionEstimator
from cope.tasks.codec import write_values
from cope.tasks.seeds import for_each_seed, simulated_logs
from cope.tasks.stage import Job, Reference, stage


@stage("solve")
def solve_by_function(
    job: Job,
    logs: Reference,
    estimator: FunctionEstimator,
    environment: Environment,
    estimand: Estimand,
    confidence: Confidence,
) -> Reference:
    """A function reads each log whole and in order, so it needs no other stage."""
    complete = getattr(environment, "complete", lambda log: log)
    estimate = partial(estimator.estimate, estimand=estimand, confidence=confidence)
    return job.save(for_each_seed(lambda log: estimate(complete(log)), simulated_logs(logs.path)))


@stage("truth")
def truth(
    job: Job, environment: FunctionEnvironment, criterion: Criterion, horizon: int, rows: int
) -> Reference:
    """The target's value and its standard error, from running the target."""

    def found() -> dict[str, float]:
        value, error = environment.simulated_value(criterion, horizon, rows)
        return {"value": value, "std_error": error}

    return job.save(lambda out: write_values(out, {0: found()}))
