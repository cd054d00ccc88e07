"""The impute stage for a user's own log."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from cope.core.pooling import pooled
from cope.environments.protocol import Oracle
from cope.tasks.estimate import for_each_seed


@dataclass(frozen=True)
class ImputeLog:
    """Later stages read only the pooled transitions, however the file ordered its rows."""

    oracle: Oracle
    stage: ClassVar[str] = "impute"

    def run(self, parents: Sequence[Path], out: Path) -> None:
        for_each_seed(lambda log: pooled(self.oracle.impute(log.transitions)), parents, out)
