"""Say what a study would recompute, and why, without running it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from cope.tasks.job import Job, Reference, parents_among
from cope.tasks.stage import Stage
from cope.tasks.store import STAGES, Artifact, Recipe, Store
from cope.tasks.upkeep import artifacts
from cope.tasks.usage import latest_runs


@dataclass
class Outlook:
    """One stage's tasks."""

    cached: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    """How many tasks would run for each reason."""


class Forecast:
    """Takes the place of a task runner, and only looks each task up."""

    def __init__(self, store: Store) -> None:
        self._outlooks: dict[str, Outlook] = defaultdict(Outlook)
        self._latest = {use["key"] for run in latest_runs(store).values() for use in run}
        self._earlier: dict[tuple[object, ...], list[Artifact]] = defaultdict(list)
        for artifact in artifacts(store):
            self._earlier[_cell(artifact.recipe)].append(artifact)

    @property
    def stages(self) -> dict[str, Outlook]:
        return {stage: self._outlooks[stage] for stage in STAGES if stage in self._outlooks}

    def submit(self, task: Stage, parameters: dict[str, Any]) -> Reference | str:
        """The task's reference if its content is known, and otherwise the name of its stage."""
        job: Job = parameters.pop("job")
        parents, store, stage = parents_among(parameters), job.store, task.name
        waiting = sorted({parent for parent in parents if isinstance(parent, str)})
        recipe = job.recipe if waiting else job.after(parents).recipe
        stored = None if waiting else store.manifest(stage, recipe.key)
        reason = _own_change(recipe, self._earlier[_cell(recipe)], self._latest)
        if reason and stage == "aggregate" and "the code of" not in reason:
            reason = "the study is new, or its settings changed"
        if stored and (stale := store.stale_reads(stored)):
            stored, reason = None, f"the data file {stale[0]} changed"
        elif stored:  # If it is damaged it is made again, with the same content.
            reason = None if store.is_sound(stored) else "the artifact is missing or damaged"
        elif reason is None:
            reason = f"only if {' or '.join(waiting)} changes" if waiting else "an input changed"
        if reason is None:
            self._outlooks[stage].cached += 1
        else:
            self._outlooks[stage].reasons[reason] += 1
        return job.reference(stored, cached=True) if stored else stage


def _cell(recipe: Recipe) -> tuple[object, ...]:
    return recipe.stage, recipe.labels.get("size"), *recipe.labels.get("seeds", ())


def _own_change(recipe: Recipe, earlier: list[Artifact], latest: set[str]) -> str | None:
    """How the task's settings and code differ from the most similar stored one's, if they do."""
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
