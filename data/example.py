"""A simulated log in the form in which an analyst would receive one."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa


@dataclass(frozen=True)
class Example:
    log: pa.Table
    policies: Mapping[str, pa.Table]
    values: Mapping[str, float]
    """The true value of each policy that is to be evaluated."""
    flags: tuple[str, ...] = ()
    """The options that `cope evaluate` needs for this log."""
    title: str = ""
    """A line to stand above the header of a CSV file."""
