"""What all figures share."""

from collections.abc import Sequence
from itertools import chain, count
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#777777", "#5D3A9B")
"""After Okabe and Ito's palette for colour blindness. Black is kept for the truth."""
_MARKERS = "osD^vP*X"
_BUNDLED = ("balanced", "paper", "direct", "ips", "doubly_robust", "unadjusted", "naive")


class Printable(Figure):
    """A figure that embeds TrueType fonts. Many publishers refuse Matplotlib's Type 3."""

    def savefig(self, *args: Any, **options: Any) -> None:
        with rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(*args, **options)


def estimator_styles(names: Sequence[str]) -> dict[str, dict[str, str]]:
    """A colour and a marker for each. A bundled estimator has the same in every figure."""
    places = {name: _BUNDLED.index(name) for name in names if name in _BUNDLED}
    unused = [place for place in reversed(range(len(COLOURS))) if place not in places.values()]
    spare = chain(unused, count(len(COLOURS)))
    styles = {}
    for name in names:
        lap, place = divmod(places[name] if name in places else next(spare), len(COLOURS))
        styles[name] = {"color": COLOURS[place], "marker": _MARKERS[(place + lap) % len(_MARKERS)]}
    return styles


def panels(rows: int, columns: int, width: float = 5, height: float = 3.8) -> tuple[Figure, Any]:
    """A figure that needs no display, and its grid of axes."""
    figure = Printable((width * columns, height * rows), dpi=130, layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25, linewidth=0.6)
        axes.set_axisbelow(True)
    return figure, grid


def log_scale(axes: Axes, which: str) -> None:
    """Make the "x" or "y" axis logarithmic, with plain numbers. Call it after plotting."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
    axis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    axis.set_minor_formatter(NullFormatter())


def literal(text: object, most: int = 40) -> str:
    """A user's label, shortened, and kept from being read as a formula."""
    text = str(text)
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")
