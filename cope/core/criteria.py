"""What "the value of a policy" means."""

from dataclasses import dataclass
from numbers import Real

from cope.errors import InputError, unknown

CRITERIA = ("average", "discounted", "episode")


@dataclass(frozen=True)
class Criterion:
    """Long-run reward per step, the discounted sum, or the sum over an episode."""

    name: str = "average"
    gamma: float = 1.0

    @property
    def is_sum(self) -> bool:
        """Whether rewards are added up from a start state, rather than averaged."""
        return self.name != "average"

    def __str__(self) -> str:
        return {
            "average": "long-run average reward per step",
            "discounted": f"expected discounted return (gamma = {self.gamma:g})",
            "episode": "expected total reward per episode",
        }[self.name]


def named_criterion(name: str | None, gamma: float | None) -> Criterion | None:
    """The criterion that these arguments name, or None if they leave it to the log."""
    if name is not None and name not in CRITERIA:
        raise unknown("criterion", name, CRITERIA)
    if gamma is None:
        if name == "discounted":
            raise InputError("The discounted criterion needs gamma, such as gamma=0.95.")
        return None if name is None else Criterion(name)
    if name not in (None, "discounted"):
        raise InputError(f"gamma belongs to the discounted criterion, not to {name!r}.")
    if not isinstance(gamma, Real) or not 0 <= gamma < 1:
        raise InputError(
            f"gamma must be at least 0 and below 1, but it is {gamma!r}. "
            "For an undiscounted total, use the episode criterion."
        )
    return Criterion("discounted", float(gamma))
