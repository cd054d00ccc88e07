"""What scikit-learn would cost in place of the few small routines that cope has of its own."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import cope
from benchmarks.harness import Measure, python, seconds
from cope.confounders.latent.behavior import blank_behavior
from tests.problems import transitions_of


def scikit_learn():
    """Nyström features, scaling and binning; and one M step of the multinomial logit."""
    from sklearn.linear_model import LogisticRegression

    problem = cope.environment("pendulum")
    with tempfile.TemporaryDirectory() as folder:
        pq.write_table(problem.log(50), Path(folder, "log.parquet"))
        call = "import cope; cope.evaluate('log.parquet')"
        imports = "import sklearn.kernel_approximation, sklearn.preprocessing; "
        own, loaded = (
            min(python("-c", code, cwd=folder).seconds for _ in range(5))
            for code in (call, imports + call)
        )
    yield Measure(
        "a process that evaluates 5,000 rows: with those imports over without", loaded / own
    )

    transitions = transitions_of(problem.log(200))
    model = blank_behavior(transitions, 1)
    context, action = model.context(transitions), transitions.action
    weight = np.random.default_rng(0).random(len(action))
    expected = (weight[:, None] * np.eye(2)[action])[:, None]
    theirs = LogisticRegression(solver="newton-cholesky", max_iter=1, warm_start=True)
    with warnings.catch_warnings(action="ignore"):  # One step is not meant to converge.
        ratio = seconds(lambda: theirs.fit(context, action, weight), 20)
    ratio /= seconds(lambda: model.refitted(context, expected), 20)
    yield Measure("one warm step of LogisticRegression on 20,000 rows, over cope's", ratio)
