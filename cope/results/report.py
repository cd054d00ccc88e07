"""A comparison as one HTML file that makes no requests."""

import base64
import io
import os
import warnings
from importlib import metadata
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from cope.files import REPORT, write_text
from cope.results.assumptions import assumptions
from cope.results.bounds import EXPLANATION, tipping_sentence
from cope.results.comparison import Comparison
from cope.results.pages import render
from cope.results.plots import plot_bounds, plot_by_step, plot_weights
from cope.results.wording import MOST_PAIRS, MOST_SENTENCES, leading_differences


def write_report(comparison: Comparison, path: str | os.PathLike[str]) -> None:
    results = [*comparison.results.values()]
    page = render(
        "report.html",
        comparison=comparison,
        analysis=comparison.analysis,
        results=results,
        assumptions=assumptions(results),
        course=data_url(plot_by_step(comparison)) if (results[0].horizon or 0) > 1 else None,
        weights=[data_url(plot_weights(own)) for own in results],
        sensitivity=_sensitivity(comparison),
        version=metadata.version("cope-ope"),
    )
    write_text(Path(path), page, REPORT)


def _sensitivity(comparison: Comparison) -> dict[str, Any] | None:
    """Bounds against Γ, for a log with nothing to adjust by."""
    transitions = comparison.analysis.log.transitions
    is_weighted = transitions.propensity is not None or transitions.sample_weight is not None
    if transitions.is_confounded or transitions.lasting or is_weighted:
        return None
    leading = leading_differences(comparison, MOST_SENTENCES)
    pairs = [(d.policy, d.against) for d in leading if d.against in comparison.results]
    gaps = {pair: comparison.sensitivity(*pair) for pair in pairs[:MOST_PAIRS]}
    curves = {name: comparison.sensitivity(name) for name in comparison.results}
    figures = [plot_bounds("Values", curves)]
    if gaps:
        named = {" − ".join(map(str, pair)): gap for pair, gap in gaps.items()}
        figures.append(plot_bounds("Differences", named, marks_zero=True))
    return {
        "explanation": EXPLANATION,
        "tipping": [tipping_sentence(*pair, d.tipping_odds.item()) for pair, d in gaps.items()],
        "figures": [*map(data_url, figures)],
    }


def data_url(figure: Figure) -> str:
    image = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The tables show every label in full.
        figure.savefig(image, format="png")
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
