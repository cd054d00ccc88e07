"""A study's settings: read from YAML, overridden from the command line, and checked."""

from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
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
    return value if isinstance(value, list | tuple) else [value]


def _named(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {
            key: item if key in ("name", "label") else number(item) for key, item in value.items()
        }
    return {"name": value}


class Choice(BaseModel):
    """An environment or estimator: a name, and its own settings beside it."""

    model_config = ConfigDict(extra="allow", frozen=True)
    name: str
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
    seeds: Annotated[list[Annotated[NonNegativeInt, Field(lt=2**31)]], Some] = list(range(32))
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
        if isinstance(seeds, list | tuple):
            return seeds
        if isinstance(seeds, bool) or not isinstance(seeds, int) or not 0 < seeds <= MOST_SEEDS:
            raise ValueError(f"give a list, or a count from 1 to {MOST_SEEDS:,}")
        return list(range(seeds))

    @field_validator("C", mode="before")
    @classmethod
    def _check_penalty(cls, C: Any) -> Penalty:
        return check_penalty(number(C))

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


def read_study(path: Path, **overrides: Any) -> Study:
    """The study in a file, with those `overrides` that are not None."""
    try:
        fields = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"{path} is not readable YAML: {error}") from None
    if not isinstance(fields, dict):
        raise InputError(f"{path} must hold keys and values, such as 'seeds: 32'.")
    fields.update({key: value for key, value in overrides.items() if value is not None})
    if overrides.get("C") is not None:
        swept = fields.get("sweep")
        fields["sweep"] = {k: v for k, v in swept.items() if k != "C"} if swept else {}
        if len(values := _listed(fields["C"])) > 1:
            fields["sweep"]["C"], fields["C"] = values, "auto"
    try:
        return Study.model_validate(fields)
    except ValidationError as error:
        raise _explain(error, path) from None


def _explain(error: ValidationError, path: Path) -> InputError:
    first = error.errors()[0]
    if first["type"] == "extra_forbidden":
        return unknown(f"key in {path.name}:", first["loc"][0], Study.model_fields)
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, InputError):
        return cause
    key = ".".join(part for part in first["loc"] if isinstance(part, str))
    return InputError(
        f"Bad {key} for {path.name}: {cause or first['msg']} (got {first['input']!r})."
    )
