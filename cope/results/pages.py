"""Results as HTML. Every label is escaped."""

from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from cope.results import sections, wording

if TYPE_CHECKING:
    from cope.results.comparison import Comparison
    from cope.results.result import Result

TEMPLATES = Environment(
    loader=PackageLoader("cope.results", "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template: str, **values: Any) -> str:
    return TEMPLATES.get_template(template).render(wording=wording, sections=sections, **values)


def result_fragment(result: Result) -> str:
    tables = [sections.values([result]), sections.result_subgroups(result)]
    sentences = [wording.headline(result)]
    return render("notebook.html", sentences=sentences, tables=tables, results=[result])


def comparison_fragment(comparison: Comparison) -> str:
    sentences, tables = wording.verdicts(comparison)[:1], sections.comparison_tables(comparison)
    results = [*comparison.results.values()]
    return render("notebook.html", sentences=sentences, tables=tables, results=results)
