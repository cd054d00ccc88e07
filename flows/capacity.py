"""Refuse, before any work, what the machine cannot hold."""

import shutil
from pathlib import Path

from cope.errors import InputError
from cope.flows.settings import Study

MOST_LOG_ROWS = 100_000_000
MOST_ESTIMATES = 2_000_000


def check_folder(folder: Path) -> Path:
    """The nearest folder that exists on the way to `folder`."""
    nearest = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"{folder} cannot be a folder, because {nearest} is a file.")
    return nearest


def check_capacity(
    study: Study, per_cell: int, logs: list[tuple[int, int]], cache: Path | None
) -> None:
    """For one (size, seed): `per_cell` estimates, and `logs` of some horizon and bytes a row."""
    if cache:
        needed = sum(study.sizes) * len(study.seeds) * sum(steps * size for steps, size in logs)
        stored = sum(path.stat().st_size for path in cache.glob("simulate/[!.]*.parquet"))
        free = shutil.disk_usage(check_folder(cache)).free
        if needed - stored > free:
            raise InputError(
                f"The study is too large: it needs about {needed / 1e9:,.1f} GB of disk in "
                f"{cache}, and {free / 1e9:,.1f} GB is free. Use fewer seeds, smaller sizes or "
                "another --cache."
            )
    rows = max(study.sizes) * max(horizon for horizon, _ in logs)
    if rows > MOST_LOG_ROWS:
        raise InputError(
            f"The study is too large for memory: one log would have {rows:,} rows, and the limit "
            f"is {MOST_LOG_ROWS:,}. Lower the sizes or the horizon."
        )
    estimates = per_cell * len(study.sizes) * len(study.seeds)
    if estimates > MOST_ESTIMATES:
        raise InputError(
            f"The study is too large: it has {estimates:,} estimates, and the limit is "
            f"{MOST_ESTIMATES:,}. Use fewer seeds."
        )
