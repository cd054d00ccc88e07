"""The evaluate flow: the stages of `cope.compare`, cached by the content of the log."""

import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from prefect import flow

from cope.core.stages import Confidence, Estimand, Estimator, Penalty
from cope.core.transitions import Transitions
from cope.errors import InputError
from cope.evaluation import compare, compare_on
from cope.files import write_text
from cope.flows.options import check_output, named_policies
from cope.flows.publish import publish_comparison
from cope.request import Request, check_options
from cope.results.analysis import Fit
from cope.tasks.codec import read_values
from cope.tasks.estimate import Refusal, add_estimate
from cope.tasks.latent import ImputeLog
from cope.tasks.load import Load, content_of
from cope.tasks.own import OwnCode, add_folders
from cope.tasks.private import keeping_private
from cope.tasks.runner import Runner
from cope.tasks.steps import Plan, Step
from cope.tasks.store import Store
from cope.tasks.usage import in_use


@dataclass(frozen=True)
class CachedStages:
    """Runs each stage that the library asks for as a task."""

    runner: Runner
    plan: Plan

    def value(self, step: Step) -> Any:
        self.runner.run(self.plan)
        value = read_values(self.runner.path(step))[0]
        if isinstance(value, Refusal):
            raise InputError(value.message)
        return value

    def estimate(
        self,
        transitions: Step,
        estimator: Estimator,
        estimand: Estimand,
        confidence: Confidence,
        C: Penalty,
    ) -> Fit:
        labels = {**transitions.labels, "estimators": [estimator.name]}
        solve = add_estimate(self.plan, transitions, estimator, estimand, confidence, C, labels)
        gram = solve.parents[1]
        return Fit(self.value(gram.parents[1]), self.value(gram), self.value(solve))


@flow(name="evaluate", persist_result=False)
def evaluate(
    log: str,
    policies: list[str] | str | None = None,
    options: dict[str, Any] | None = None,
    report: str | None = None,
    cache: str = ".cope",
    out: str | None = "results",
) -> dict[str, Any]:
    """Compare policy files on a log. `options` holds the keywords of `cope.evaluate`.

    The summary and the report go to `out`. The server is sent only the values and verdicts.
    """
    store = Store(Path(cache).resolve())
    runner, path, own = Runner(store, private=True), Path(log), OwnCode()
    with keeping_private(store), in_use(store, path.name, runner.artifacts):
        add_folders([str(Path.cwd())])
        check_options(compare, options or {})
        own.refresh([name := str((options or {}).get("estimator", ""))])
        request = own.build(name, {}, lambda: Request.of(options or {}))
        named = named_policies([policies] if isinstance(policies, str) else policies or [])
        check_output(
            report, log, {**(options or {}), **{f"policy {n}": p for n, p in named.items()}}
        )
        stages = CachedStages(runner, Plan(own))
        load = Load(path, content_of(path), request.layout, request.criterion)
        loaded = stages.plan.add(load, [], {"study": path.name})
        imputed = stages.plan.add(ImputeLog(request.oracle), [loaded], {"study": path.name})

        def run_stages(transitions: Transitions, *settings: Any) -> Fit:
            return stages.estimate(imputed, *settings)

        whole = stages.value(loaded)
        ordered = replace(stages.value(imputed), timeline=whole.transitions.timeline)
        analysis = request.analyse(replace(whole, transitions=ordered), run_stages)
        comparison = compare_on(analysis, named)
        summary = comparison.to_dict()
        if out:
            text = json.dumps(summary, indent=2)
            results = (
                Path(out) / f"{path.stem}-{hashlib.sha256(text.encode()).hexdigest()[:8]}.json"
            )
            write_text(results, text)
            summary["results"] = str(results.resolve())
            report = report or str(results.with_suffix(".html"))
        if report:
            comparison.report(report)
        publish_comparison(comparison, stages.runner.counts)
        return {**summary, "text": str(comparison), "stages": stages.runner.counts}
