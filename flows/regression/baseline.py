"""The stored figures that a regression run is compared with."""

import json
from importlib import metadata
from importlib.resources import files
from pathlib import Path
from typing import Any

from cope.errors import InputError
from cope.files import write_text

FORMAT = 1


def baseline_path(given: str | None) -> Path:
    return Path(given or str(files("cope.data") / "baselines" / "regression.json"))


def versions() -> dict[str, str]:
    return {package: metadata.version(package) for package in ("cope-ope", "numpy", "scipy")}


def read_baseline(path: Path) -> dict[str, Any]:
    try:
        baseline: dict[str, Any] = json.loads(path.read_bytes())
        version = baseline["format_version"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a readable regression baseline: {error}") from None
    if version != FORMAT:
        raise InputError(f"{path} has format {version!r}, and this cope reads format {FORMAT}.")
    return baseline


def write_baseline(path: Path, baseline: dict[str, Any]) -> None:
    stamped = {**baseline, "format_version": FORMAT, "versions": versions()}
    write_text(path, json.dumps(stamped, indent=1) + "\n")
