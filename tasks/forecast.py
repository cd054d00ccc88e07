"""Say what a plan would recompute, and why, without running it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from cope.tasks.steps import Plan, Step
from cope.tasks.store import Artifact, Recipe, Store
from cope.tasks.upkeep import artifacts
from cope.tasks.usage import latest_runs


@dataclass
class Forecast:
    """One stage's steps."""

    cached: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    """How many steps would run for each reason."""


def forecast(plan: Plan, store: Store) -> dict[str, Forecast]:
    known: dict[Step, Artifact] = {}
    latest = {step["key"] for run in latest_runs(store).values() for step in run}
    stages = {}
    for stage, steps in plan.by_stage().items():
        stages[stage], earlier = Forecast(), defaultdict(list)
        for artifact in artifacts(store, stage):
            earlier[_cell(artifact.recipe)].append(artifact)
        for step in steps:
            waiting = sorted({p.work.stage for p in step.parents if p not in known})
            recipe = step.recipe([] if waiting else [known[parent] for parent in step.parents])
            stored = None if waiting else store.manifest(stage, recipe.key)
            reason = _own_change(recipe, earlier[_cell(recipe)], latest)
            if reason and stage == "aggregate" and "the code of" not in reason:
                reason = "the study is new, or its settings changed"
            if stored and store.stale_reads(stored):
                reason = f"the data file {store.stale_reads(stored)[0]} changed"
            elif stored:
                known[step] = stored  # If it is damaged it is made again, with the same content.
                whole = store.is_sound(stored) and (store.records / stored.key).exists()
                reason = None if whole else "the artifact is missing or damaged"
            elif reason is None:
                reason = (
                    f"only if {' or '.join(waiting)} changes" if waiting else "an input changed"
                )
            if reason is None:
                stages[stage].cached += 1
            else:
                stages[stage].reasons[reason] += 1
    return stages


def _cell(recipe: Recipe) -> tuple[object, ...]:
    return recipe.labels.get("size"), *recipe.labels.get("seeds", ())


def _own_change(recipe: Recipe, earlier: list[Artifact], latest: set[str]) -> str | None:
    """How the step's settings and code differ from the most similar stored step's, if they do."""
    names = set(recipe.labels.get("estimators", ()))
    similar = [a for a in earlier if not names or names & set(a.recipe.labels["estimators"])]
    if not similar:
        return "a new estimator" if earlier else "not run before for these seeds and this size"
    ranked = [(_differences(old.recipe, recipe), old.key not in latest) for old in similar]
    return "; ".join(min(ranked, key=lambda found: (len(found[0]), found[1]))[0]) or None


def _differences(old: Recipe, new: Recipe) -> list[str]:
    found = []
    for name, digest in new.settings.items():
        if old.settings.get(name) != digest:
            was, now = old.described.get(name), new.described[name]
            brief = was != now and len(f"{was}{now}") < 70
            found.append(f"{name} changed" + (f" from {was} to {now}" if brief else ""))
    for name, digest in new.code.items():
        if old.code.get(name, digest) != digest:
            what = name.replace("data:", "the data file ") if ":" in name else f"the code of {name}"
            found.append(f"{what} changed")
    return found
