"""cope run"""

import json
import textwrap
from argparse import Namespace
from pathlib import Path

from cope.flows.commands.cache import why
from cope.flows.server import provide_server
from cope.tasks.cluster import check_cluster
from cope.tasks.store import Store


def main(args: Namespace) -> int:
    if args.dry_run:
        return why(Store(Path(args.cache)), args)
    check_cluster(args.workers, args.scheduler)
    overrides = {"C": args.C, "seeds": args.seeds, "sizes": args.sizes}

    def check() -> None:
        from cope.flows.capacity import check_folder
        from cope.flows.design import design_study

        check_folder(Path(args.out))
        design_study(args.study, Path(args.cache), **overrides)

    wait = provide_server(args.cache, check)
    from cope.flows.study import study

    wait()
    places = {name: vars(args)[name] for name in ("cache", "out", "workers", "scheduler")}
    summary = study(args.study, **overrides, **places)
    if args.json:
        print(json.dumps(summary))
    else:
        _report(Path(summary["results"]), summary["stages"])
    return 0


def _report(results: Path, counts: dict[str, dict[str, int]]) -> None:
    import xarray as xr

    from cope.flows.tables import RUN_MEASURES, count_rows, print_rows
    from cope.results.table import formatted, study_table

    dataset = xr.load_dataset(results, engine="scipy")
    print_rows(count_rows(counts))
    print(formatted(study_table(dataset, RUN_MEASURES)), end="\n\n")
    for kind in dataset.get("warning", ()):
        example = dataset.warning_text.sel(warning=kind).item()
        count = f"{int(dataset.warned.sel(warning=kind).sum()):,} of {dataset.estimate.size:,}"
        print(textwrap.fill(f"Warning on {count} estimates, as in: {example}", 96), end="\n\n")
    if not dataset.truth.dims:
        error = dataset.attrs.get("truth_std_error")
        simulated = f" (simulated, with standard error {error:.2g})" if error else ""
        print(f"True value: {dataset.truth.item():.4f}{simulated}")
    print(f"Results:    {results}\nFigure:     {results.with_suffix('.png')}")
