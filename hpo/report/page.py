"""The report's sections in order, as one HTML page or as a LaTeX document."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from hpo.analysis.ranking import Comparison, compare
from hpo.analysis.standing import by_optimizer
from hpo.report import export, failures, fairness, one_study, overview, problem, published, scripts
from hpo.report.blocks import Figure, Films, Listing, Section, Table
from hpo.report.focus import Focus
from hpo.report.plots.canvas import Pen, printable
from hpo.results import Results
from hpo.text import count, duration


def pens(comparison: Comparison) -> dict[str, Pen]:
    """Each optimizer's line style, by the experiment's order, so it stays as results come in."""
    styles = {name: Pen.nth(n) for n, name in enumerate(comparison.optimizers)}
    references = [name for name in by_optimizer(comparison.records) if name not in styles]
    for n, name in enumerate(references):
        styles[name] = Pen("#7d8590", (4.0, 3.0), Pen.nth(n).marker)
    return styles


def sections(results: Results, focus: Focus, unhurried: bool) -> list[Section]:
    """The report's content. Unless it is `unhurried`, plots that are slow to draw may wait."""
    comparison = compare(results)
    styles = pens(comparison)
    found = [
        Section("Overall", [*overview.ranking(comparison, styles), *published.score(results)]),
        Section("Across problems", list(overview.across_problems(comparison, styles))),
        Section("Fairness", list(fairness.blocks(comparison))),
        Section("Failed trials", list(failures.blocks(results))),
    ]
    swarms = [focus.swarms(standing, len(results.problems)) for standing in comparison.standings]
    for standing, chosen in zip(comparison.standings, swarms, strict=True):
        blocks = [
            *problem.blocks(standing, styles),
            *one_study.swarms(results, standing, chosen, sum(map(len, swarms))),
            *one_study.details(results, standing, focus.study(standing), unhurried),
        ]
        found.append(Section(standing.label, blocks, problem=True))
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
    if limits := {record.study.seconds or 0 for record in records} - {0}:
        facts.append(f"{' or '.join(map(duration, sorted(limits)))} a study")
    if failed := sum(record.trace.counts.failures for record in records):
        facts.append(count(failed, "failed trial"))
    plays = any(isinstance(block, Films) for section in sections for block in section.blocks)
    parts = ["population", "report"] if plays else ["report"]
    script = scripts.source(*(f"{part}.js" for part in parts))
    page = _templates(autoescape=True).get_template("report.html.jinja")
    return page.render(
        results=results,
        comparison=comparison,
        sections=sections,
        facts=facts,
        pens=pens(comparison),
        script=script,
        policy=scripts.policy(script),
        style=scripts.source(*(f"{part}.css" for part in parts)),
    )


def latex(
    results: Results, contents: Sequence[tuple[Section, Sequence[tuple[str, Figure | Table]]]]
) -> str:
    """A LaTeX document that includes each table and figure from the file of the given name."""
    comparison, templates = compare(results), _templates(autoescape=False)
    templates.filters["tex"] = export.latex_text
    return templates.get_template("all.tex.jinja").render(
        name=results.name,
        verdict=" ".join([comparison.verdict, *comparison.warnings]),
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
    templates.tests["listing"] = lambda block: isinstance(block, Listing)
    templates.tests["films"] = lambda block: isinstance(block, Films)
    templates.filters |= {"data": scripts.data, "printable": printable}
    return templates
