"""cope cache"""

import json
from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import Any

from cope.errors import InputError
from cope.tasks import upkeep
from cope.tasks.store import Artifact, Store, about
from cope.tasks.usage import exclusive, latest_runs


def main(args: Namespace) -> int:
    store = Store(Path(args.cache))
    if args.action != "why" and not store.root.is_dir():
        raise InputError(f"There is no cache at {store.root}. Run a study, or pass --cache.")
    return {"ls": _ls, "show": _show, "why": why, "verify": _verify, "gc": _gc}[args.action](
        store, args
    )


def _size(count: float) -> str:
    unit = sum(count >= 1000**power for power in (1, 2, 3))
    return f"{count / 1000**unit:.{int(unit > 0)}f} {('B', 'kB', 'MB', 'GB')[unit]}"


def _line(artifact: Artifact) -> str:
    stage, labels = artifact.recipe.stage, about(artifact.recipe.labels)
    return f"{artifact.key[:12]}  {stage:<9} {_size(artifact.bytes):>9}  {labels}"


def _ls(store: Store, args: Namespace) -> int:
    used = {step["key"] for step in latest_runs(store).get(args.study, ())} if args.study else ()
    found = [
        artifact
        for artifact in upkeep.artifacts(store, args.stage)
        if upkeep.matches(artifact.recipe.labels, {"seed": args.seed, "size": args.size})
        and (artifact.key in used or upkeep.matches(artifact.recipe.labels, {"study": args.study}))
    ]
    if args.json:
        entries = [
            {
                "key": a.key,
                "stage": a.recipe.stage,
                "path": f"{store.root}/{a.file}",
                "bytes": a.bytes,
            }
            | a.recipe.labels
            for a in found
        ]
        print(json.dumps(entries))
    else:
        total = f"{len(found):,} artifacts, {_size(sum(artifact.bytes for artifact in found))}"
        print("\n".join([*map(_line, found), total]))
    return 0


def _show(store: Store, args: Namespace) -> int:
    from cope.tasks.browse import open_artifact
    from cope.tasks.labelled import as_text

    artifact = upkeep.by_prefix(store, args.key)
    recipe = artifact.recipe
    print(f"{_line(artifact)}\n{store.path(artifact)}\n\nSettings")
    for name, text in recipe.described.items():
        print(f"  {name} = {text}")
    print("\nParents" if recipe.parents else "\nParents: none")
    for file in recipe.parents:
        parent = store.manifest(Path(file).parent.name, Path(file).stem)
        print(f"  {_line(parent) if parent else f'{file} (no longer cached)'}")
    seeds = recipe.labels.get("seeds")
    which = f" for seed {seeds[0] if args.seed is None else args.seed}" if seeds else ""
    print(f"\nContent{which}\n{as_text(open_artifact(store, artifact, args.seed))}")
    return 0


def why(store: Store, args: Namespace) -> int:
    from cope.flows.design import design_study
    from cope.flows.study import pipeline
    from cope.tasks.forecast import Forecast
    from cope.tasks.graph import Graph

    design = design_study(args.study, store.root, C=args.C, seeds=args.seeds, sizes=args.sizes)
    forecast = Forecast(store)
    pipeline(design, Graph(store, forecast.submit, design.own))
    stages: dict[str, dict[str, Any]] = {
        stage: {"computed": found.reasons.total(), "cached": found.cached, "reasons": found.reasons}
        for stage, found in forecast.stages.items()
    }
    if args.json:
        print(json.dumps({"results": None, "stages": stages}))
        return 0
    print(f"{'stage':<9} {'would run':>9} {'cached':>7}  why")
    for stage, found in stages.items():
        reasons = [f"{why} ({count})" for why, count in Counter(found["reasons"]).most_common()]
        listed = f"\n{'':29}".join(reasons)
        print(f"{stage:<9} {found['computed']:>9} {found['cached']:>7}  {listed}".rstrip())
    return 0


def _verify(store: Store, args: Namespace) -> int:
    damaged = list(upkeep.damage(store))
    for file, problem in damaged:
        print(f"{store.root / file}: {problem}")
    remedy = " The next run that needs one makes it again." if damaged else ""
    print(f"{len(damaged):,} of {len(list(upkeep.keys(store))):,} artifacts are damaged.{remedy}")
    return int(bool(damaged))


def _gc(store: Store, args: Namespace) -> int:
    with exclusive(store.root / "lock") as quiet:
        if not quiet:
            print("A run is using this cache, so nothing can be removed. Try again when it ends.")
            return 0
        found = upkeep.garbage(store, everything=args.all, older_than_days=args.older_than)
        for stage, count in Counter(item.stage for item in found).items():
            size = sum(item.bytes for item in found if item.stage == stage)
            print(f"{stage:<10} {count:>7,} {_size(size):>10}")
        total = f"{len(found):,} artifacts ({_size(sum(item.bytes for item in found))})"
        if not args.yes:
            print(f"Would remove {total}." + " Pass --yes to remove them." * bool(found))
            return 0
        for item in found:
            for path in item.files:
                path.unlink(missing_ok=True)
    print(f"Removed {total}.")
    return 0
