"""Say in a few conditions which rows are meant."""

import numpy as np

from cope.core.arrays import Array, divide, roundest
from cope.core.columns import design, design_names
from cope.core.transitions import Transitions
from cope.states.points import SAMPLE, evenly


def describe_region(transitions: Transitions, meant: Array) -> str:
    """Up to three splits of a decision tree, each kept if it explains a fifth of what is left."""
    rows, labels = np.union1d(evenly(len(meant), 10 * SAMPLE), np.argmax(meant)), transitions.labels
    features = None if transitions.features is None else transitions.features[rows]
    columns, meant = design(labels, transitions.state[rows], features).T, meant[rows]
    names, inside, found = design_names(labels), np.ones(len(rows), bool), list[str]()
    own = [place for place, name in enumerate(names) if name not in labels.derived]
    while own and len(found) < 3 and 0 < meant[inside].mean() < 0.9:
        gain, knot, is_above, place = max(
            (*_split(columns[k][inside], meant[inside]), k) for k in own
        )
        if gain < meant[inside].var() * inside.sum() / (5 if found else 50):
            break
        inside &= (columns[place] > knot) if is_above else ~(columns[place] > knot)
        if names[place] in labels.features and not (columns[place] % 1 > 0).any():
            nearest = (np.ceil if is_above else np.floor)(knot)
            found.append(f"{names[place]!r} is at {'least' if is_above else 'most'} {nearest:.0f}")
        elif names[place] in labels.features:
            found.append(f"{names[place]!r} is {'above' if is_above else 'below'} {knot:g}")
        else:
            found.append(names[place] if is_above else f"not {names[place]}")
    return " and ".join(found)


def _split(x: Array, meant: Array) -> tuple[float, float, bool]:
    """The best knot's gain in squares, the knot, and whether the rows lie above it."""
    order, size = np.argsort(np.nan_to_num(x, nan=-np.inf)), len(x)
    x, sums = x[order], (meant[order] - meant.mean()).cumsum()[:-1]
    below = np.arange(1, size)
    gains = divide(sums**2, below * (1 - below / size)) * (x[1:] > x[:-1])
    best = int(np.argmax(gains))
    return float(gains[best]), roundest(float(x[best]), float(x[best + 1])), bool(sums[best] < 0)
