"""Which features a log gets."""

from cope.core.memory import remembered
from cope.core.transitions import Transitions
from cope.states.features import Features
from cope.states.one_hot import OneHot
from cope.states.smooth import Smooth
from cope.states.space import Space


@remembered
def features_of(transitions: Transitions, space: Space) -> Features:
    """One-hot features for labels, unless the user has chosen a kernel; and else smooth ones."""
    if transitions.is_continuous or space.kernel is not None:
        return Smooth.of(transitions, space)
    return OneHot.of(transitions)
