"""The report's sections in order, as one HTML page or as a LaTeX document."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from hpo.analysis.ranking import Comparison, compare
from hpo.analysis.standing import by_optimizer
from hpo.report import export, fairness, overview, problem, published
from hpo.report.blocks import Figure, Section, Table
from hpo.report.plots.canvas import Pen
from hpo.results import Results
from hpo.text import count


def pens(comparison: Comparison) -> dict[str, Pen]:
    """Each optimizer's line style, by the experiment's order, so it stays as results come in."""
    styles = {name: Pen.nth(n) for n, name in enumerate(comparison.optimizers)}
    references = [name for name in by_optimizer(comparison.records) if name not in styles]
    for n, name in enumerate(references):
        styles[name] = Pen("#7d8590", (4.0, 3.0), Pen.nth(n).marker)
    return styles


def sections(results: Results) -> list[Section]:
    comparison = compare(results)
    styles = pens(comparison)
    found = [
        Section("Overall", [*overview.ranking(comparison, styles), *published.score(results)]),
        Section("Across problems", list(overview.across_problems(comparison, styles))),
        Section("Fairness", list(fairness.blocks(comparison))),
        *(Section(s.label, list(problem.blocks(s, styles)), True) for s in comparison.standings),
    ]
    return [section for section in found if section.blocks]


def html(results: Results, sections: Sequence[Section]) -> str:
    comparison, records = compare(results), results.records
    facts = [
        count(len(results.problems), "problem"),
        count(len(comparison.optimizers), "optimizer"),
        count(len({record.study.seed for record in records}), "seed"),
        count(len(records), "study", "studies"),
        count(sum(record.trace.counts.evaluations for record in records), "evaluation"),
    ]
    if failures := sum(record.trace.counts.failures for record in records):
        facts.append(count(failures, "failed trial"))
    page = _templates(autoescape=True).get_template("report.html.jinja")
    return page.render(
        results=results,
        comparison=comparison,
        sections=sections,
        facts=facts,
        pens=pens(comparison),
    )


def latex(
    results: Results, contents: Sequence[tuple[Section, Sequence[tuple[str, Figure | Table]]]]
) -> str:
    """A LaTeX document that includes each table and figure from the file of the given name."""
    templates = _templates(autoescape=False)
    templates.filters["tex"] = export.latex_text
    return templates.get_template("all.tex.jinja").render(
        name=results.name,
        verdict=compare(results).verdict,
        contents=contents,
        page_rows=export.PAGE_ROWS,
    )


def _templates(autoescape: bool) -> Environment:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=autoescape,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        comment_start_string="{##",
    )
    templates.tests["figure"] = lambda block: isinstance(block, Figure)
    return templates
