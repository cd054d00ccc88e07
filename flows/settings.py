"""A study's settings: read from YAML, overridden from the command line, and checked."""

import json
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    field_validator,
)

from cope.core.stages import Penalty, check_penalty
from cope.errors import InputError, listing, unknown
from cope.flows.options import number

MOST_SEEDS = 1_000_000


def _listed(value: Any) -> Any:
    if isinstance(value, str) and "," in value:
        return [item.strip() for item in value.split(",")]
    return list(value) if isinstance(value, list | tuple | range | np.ndarray) else [value]


def _named(value: Any) -> Any:
    if isinstance(value, Choice):
        return value
    if isinstance(value, Mapping):
        return {
            key: item if key in ("name", "label") else number(item) for key, item in value.items()
        }
    return {"name": value}


class Choice(BaseModel):
    """An environment or estimator: a name, and its own settings beside it."""

    model_config = ConfigDict(extra="allow", frozen=True)
    name: Any
    """Text; or, from Python, the function or the object itself."""
    label: str | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


Named = Annotated[Choice, BeforeValidator(_named)]
Some = Field(min_length=1)


class Study(BaseModel):
    """The keys of a study file."""

    model_config = ConfigDict(extra="forbid", frozen=True)
    environment: Named = Choice(name="modelwin")
    estimators: Annotated[list[Named], BeforeValidator(_listed), Some] = [
        Choice(name=name) for name in ("balanced", "paper", "direct", "ips", "naive")
    ]
    sizes: Annotated[list[PositiveInt], BeforeValidator(_listed), Some] = [10, 100, 1_000, 10_000]
    seeds: Annotated[list[Annotated[NonNegativeInt, Field(le=2**53)]], Some] = list(range(32))
    horizon: PositiveInt = 100
    criterion: str | None = None
    gamma: float | None = None
    C: Penalty = "auto"
    level: float = 0.95
    known_behavior: bool = True
    sweep: dict[str, Annotated[list[Annotated[Any, BeforeValidator(number)]], Some]] = {}

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_seeds(cls, seeds: Any) -> Any:
        if isinstance(seeds, list | tuple | range | np.ndarray):
            return list(seeds)
        if isinstance(seeds, bool) or not isinstance(seeds, int) or not 0 < seeds <= MOST_SEEDS:
            raise ValueError(f"give a list, or a count from 1 to {MOST_SEEDS:,}")
        return list(range(seeds))

    @field_validator("C", mode="before")
    @classmethod
    def _check_penalty(cls, C: Any) -> Penalty:
        return check_penalty(number(C))

    @field_validator("sweep")
    @classmethod
    def _check_sweep(cls, sweep: dict[str, list[Any]]) -> dict[str, list[Any]]:
        kinds: dict[str, Any] = {"environment": list[Named], "horizon": list[PositiveInt]}
        try:
            return {
                key: TypeAdapter(kinds.get(key, list)).validate_python(values)
                for key, values in sweep.items()
            }
        except ValidationError as error:
            raise ValueError(error.errors()[0]["msg"]) from None

    @field_validator("sizes", "seeds")
    @classmethod
    def _distinct(cls, values: list[int]) -> list[int]:
        if len(set(values)) < len(values):
            raise ValueError("a value is listed twice")
        return values


def bundled_studies() -> dict[str, Path]:
    folder = Path(str(files("cope.data"))) / "studies"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def study_file(study: str) -> Path:
    """The file of a bundled study, or the path itself."""
    bundled = bundled_studies()
    if study not in bundled and not Path(study).is_file():
        raise InputError(
            f"{study!r} is neither a file nor a bundled study ({listing(bundled, 20)})."
        )
    return bundled.get(study, Path(study))


class _Loader(yaml.SafeLoader):
    """PyYAML would keep the last of two equal keys in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                line = key.start_mark.line + 1
                raise yaml.YAMLError(f"the key {key.value!r} is given twice (line {line}).")
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_study(path: Path, /, **overrides: Any) -> Study:
    """The study in a file, with those `overrides` that are not None."""
    try:
        with path.open("rb") as file:
            fields = yaml.load(file, _Loader)
        json.dumps(fields, default=str, skipkeys=True)  # Refuses an alias to itself.
    except (OSError, ValueError, LookupError, AttributeError, RecursionError, yaml.YAMLError) as e:
        raise InputError(f"{path} is not readable YAML: {e}") from None
    if not isinstance(fields, dict):
        raise InputError(f"{path} must hold keys and values, such as 'seeds: 32'.")
    return checked_study(fields, path.name, overrides)


def checked_study(fields: Mapping[str, Any], name: str, overrides: Mapping[str, Any]) -> Study:
    """An override of a swept key replaces the sweep over it. A list for C is a new sweep."""
    given = {key: value for key, value in overrides.items() if value is not None}
    sweep = given.get("sweep", fields.get("sweep")) or {}
    if isinstance(sweep, Mapping):
        sweep = {key: values for key, values in sweep.items() if key not in given}
        if len(values := _listed(given.get("C"))) > 1:
            sweep["C"], given["C"] = values, "auto"
    try:
        return Study.model_validate({**fields, **given, "sweep": sweep})
    except ValidationError as error:
        raise _explain(error, name) from None


def _explain(error: ValidationError, name: str) -> InputError:
    first = error.errors()[0]
    if first["type"] == "extra_forbidden":
        return unknown(f"key in {name}:", first["loc"][0], Study.model_fields)
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, InputError):
        return cause
    key = ".".join(part for part in first["loc"] if isinstance(part, str))
    return InputError(f"Bad {key} for {name}: {cause or first['msg']} (got {first['input']!r}).")
