"""The files that an experiment leaves, opened with the programs that their readers use."""

import csv
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from hpo.analysis.ranking import compare
from hpo.records import Counts, Snapshot
from hpo.report import fairness, outputs, study_plots
from hpo.report.diagnosis import Predictions
from hpo.report.plots.axes import Axis
from hpo.report.plots.canvas import Pen

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SCRIPT = "<script>alert(1)</script>"
FORMULA = "=1+1"
TEX = r"""[a]_b 5% "q" 'r' $x$ \input{y} #&^~ é λ"""
PATH = "../../../outside"


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {missing}")


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


@pytest.fixture(scope="module")
def awkward(builder, tmp_path_factory):
    """A diagnosis experiment with an awkward name wherever the user chooses one."""
    build = builder(tmp_path_factory.mktemp("root") / "a" / "b" / "results")
    results = build.diagnosis([SCRIPT, FORMULA, TEX], 7, PATH, (FORMULA, TEX, SCRIPT))
    results.name = SCRIPT + TEX + " 名"
    results.records[0].error = SCRIPT + "\x00"
    outputs.write(results, paper=True)
    return results


@pytest.mark.browser
def test_the_report_renders_offline_and_names_stay_text(awkward, page):
    page.goto((awkward.folder / "report.html").as_uri())
    assert page.locator("script:not([type='application/json'])").count() == 1
    assert page.inner_text("h1") == awkward.name
    assert PATH in page.inner_text("#verdict")
    assert {SCRIPT, FORMULA, TEX} <= set(page.locator("td").all_text_contents())
    assert SCRIPT in page.locator("svg title").all_text_contents()
    assert page.locator("figure h3").all_text_contents() == [
        *("Critical differences over seeds", "Rank against budget", "Convergence"),
        *("Final values", "Population diversity", "Parameter importance"),
        *("Validation and test accuracy", "Confusion matrix", "ROC curves"),
        *("Training curves: loss", "Feature importance", f"t-SNE: {SCRIPT}"),
    ]
    cut_off = """texts => texts.filter(text => {
        const a = text.getBoundingClientRect(), b = text.ownerSVGElement.getBoundingClientRect()
        return text.textContent && (a.left < b.left - 1 || a.right > b.right + 1
            || a.top < b.top - 1 || a.bottom > b.bottom + 1)
    }).map(text => text.textContent)"""
    assert page.locator("svg text").evaluate_all(cut_off) == []


@needs("pdflatex", "pdftotext")
def test_the_latex_compiles_and_names_stay_text(awkward, tmp_path):
    def run(*command):
        done = subprocess.run(command, cwd=awkward.folder / "paper", capture_output=True)
        assert done.returncode == 0, done.stdout[-2000:]
        return done.stdout.decode(errors="replace")

    run("pdflatex", "-interaction=nonstopmode", f"-output-directory={tmp_path}", "all.tex")
    text = run("pdftotext", tmp_path / "all.pdf", "-")
    for name in (SCRIPT, FORMULA, TEX, "[U+540D]"):
        assert name in text
    assert "evaluations" in run("pdftotext", "figures/outside-convergence.pdf", "-")


def test_no_csv_cell_is_a_formula(awkward):
    cells = {c for path in awkward.folder.rglob("*.csv") for row in rows_of(path) for c in row}
    assert {"'" + FORMULA, SCRIPT, TEX} <= cells
    assert not [cell for cell in cells if cell.startswith("=")]
    assert "-1.0" in cells, "negative numbers stay numbers"


def test_no_name_writes_outside_the_folder(awkward):
    files = [path for path in awkward.folder.parents[2].rglob("*") if path.is_file()]
    folders = {str(path.parent.relative_to(awkward.folder)) for path in files}
    assert folders == {".", "paper", "paper/figures", "paper/tables"}
    assert not [path for path in files if path.name.startswith(".")], "no draft is left"


def test_summary_and_trials_hold_every_study_and_trial(awkward):
    summary = pd.read_csv(awkward.folder / "summary.csv")
    assert list(summary)[:5] == ["problem", "optimizer", "seed", "evaluations", "best_value"]
    assert summary["best_value"].tolist() == pytest.approx(awkward.summary["best_value"].tolist())
    trials = pd.read_parquet(awkward.folder / "trials.parquet")
    assert len(trials) == summary["evaluations"].sum()
    assert set(trials["params_activation"]) == {TEX, "tanh", "3"}
    assert trials["params_units"].dtype.kind == "i"


def test_a_results_table_has_the_right_figures(awkward):
    table = pd.read_csv(awkward.folder / "paper/tables/outside-results.csv", index_col="optimizer")
    values = awkward.summary.groupby("optimizer")["best_value"].get_group(TEX)
    expected = [7, values.min(), values.median(), values.mean(), values.std(), values.max()]
    found = table.loc[TEX, ["n", "best", "median", "mean", "SD", "worst"]]
    assert found.tolist() == pytest.approx(expected)


def test_the_model_shown_is_not_chosen_by_its_test_score(build):
    records = [
        build.record(
            "a", seed, [seed], metrics={"test_accuracy": score}, diagnostics={"classes": []}
        )
        for seed, score in enumerate([0.5, 0.1, 0.9])
    ]
    outputs.write(build.results(records))
    assert "that of a with seed 1," in (build.folder / "report.html").read_text("utf-8")


def test_choices_of_any_type_survive_in_parquet(build):
    choices = {
        "depth": [None, 3, np.nan],
        "kind": [None, "a", np.nan],
        "flag": [True, False, np.nan],
    }
    params = {name: np.array(column, dtype=object) for name, column in choices.items()}
    outputs.write(build.results([build.record("a", 0, [1, 2, 3], params=params)]))
    trials = pd.read_parquet(build.folder / "trials.parquet").filter(like="params_")
    assert trials[:2].to_numpy().tolist() == [["None", "None", True], ["3", "a", False]]
    assert trials.iloc[2].isna().all(), "an inactive parameter has no value"


def test_problems_may_give_one_name_different_types(build):
    columns = {"p": np.array([True]), "q": np.array([0.5]), "r": np.array(["x"])}
    records = [build.record("a", 0, [1], k, params={"mode": v}) for k, v in columns.items()]
    outputs.write(build.results(records))
    trials = pd.read_parquet(build.folder / "trials.parquet")
    assert trials["params_mode"].tolist() == ["True", "0.5", "x"]


def test_the_fairness_table_adds_up_what_is_known(build):
    records = [build.record("a", seed, [1, np.nan, 2]) for seed in range(3)]
    records[0].trace.counts = Counts(3, None, 1, 2, None, 1, 3, 0.25)
    records[1].trace.counts.repeats = 5
    table = next(fairness.blocks(compare(build.results(records))))
    assert table.texts == [["a", "3", "3", "9", "–", "3", "2", "5", "1", "3", "0.250"]]
    assert "not counted in 1 study" in table.caption


def test_precision_and_recall():
    probabilities = [[0.9, 0.1, 0], [0.4, 0.6, 0], [0.2, 0.8, 0], [0.45, 0.55, 0]]
    table = Predictions.read({"truth": [0, 0, 1, 1], "probabilities": probabilities}).table()
    assert table.texts == [
        ["0", "2", "1.000", "0.500", "0.667", "0.750"],
        ["1", "2", "0.667", "1.000", "0.800", "0.750"],
        ["2", "0", "–", "–", "–", "–"],
    ]


@pytest.mark.parametrize(
    ("problem", "budget", "shown"),
    [("f2/d5", 50_000, True), ("f2/d5", 15_000, False), ("f4/d5", 50_000, False)],
)
def test_published_errors_need_the_same_budget_and_edition(build, problem, budget, shown):
    records = [build.record("a", 0, [1200], f"cec2020/{problem}", budget)]
    outputs.write(build.results(records, optimum=1100, measure="error"))
    page = (build.folder / "report.html").read_text("utf-8")
    assert ("IMODE" in page and "0.08332" in page) == shown
    assert ("No published errors" in page) != shown


def test_the_competitions_score_is_given_at_its_budget(build):
    records = [build.record(k, 0, [v], "cec2020/f2/d5", 50_000) for k, v in (("a", 1), ("b", 4))]
    outputs.write(build.results(records, optimum=0))
    table = (build.folder / "report.html").read_text("utf-8").partition("CEC2020 score")[2]
    assert "<td>37.50</td>" in table  # 50 * 1/4 for the error, 50 * 1/2 for the rank


@pytest.mark.parametrize(
    ("finals", "words"),
    [
        ({"a": [1]}, "a is the only optimizer"),
        ({"a": [np.nan], "b": [np.nan]}, "no compared study has a trial"),
        ({name: [0] * 8 for name in "abc"}, "No winner"),
        ({"a": [-np.inf] * 6, "b": [np.inf, 1] * 3}, "a is the best"),
        ({"a": [5e-324] * 6, "b": [1e308, 1] * 3}, "a is the best"),
        ({"a": [-1e308] * 6, "b": [1e308] * 6}, "a is the best"),
    ],
)
def test_unusual_values_still_give_a_report(build, finals, words):
    outputs.write(build.finals({"p": finals}))
    page = (build.folder / "report.html").read_text("utf-8")
    assert words in page
    assert "nan" not in page


@pytest.mark.parametrize("seed", range(25))
def test_any_mix_of_states_gives_well_formed_plots(build, seed):
    rng, records = np.random.default_rng(seed), []
    names = rng.choice(["a", "b", "c", "untuned"], rng.integers(1, 5), replace=False).tolist()
    for problem in range(rng.choice([1, 2, 5])):
        for name in names:
            for study in range(1 + seed % 3):
                n = rng.choice([0, 1, 4], p=[0.1, 0.1, 0.8])
                values = rng.choice([np.nan, np.inf, 0, -1, 1e-9, 3e12], n)
                fields = {"finished": n == 4, "reference": name == "untuned"}
                records.append(build.record(name, study, values, f"p{problem}", 4, **fields))
    results = build.results(records, direction=("minimize", "maximize")[seed % 2])
    outputs.write(results)
    page = (build.folder / "report.html").read_text("utf-8")
    assert ("Unfinished and failed" in page) >= any(not record.finished for record in records)
    plots = ["<svg" + part.partition("</svg>")[0] + "</svg>" for part in page.split("<svg")[1:]]
    for record in records:
        plots += study_plots.draw(record, results.problems[record.study.problem]).values()
    for plot in plots:
        paths = "".join(node.get("d", "") for node in ElementTree.fromstring(plot).iter())
        assert not set(paths) - set("Mh0123456789.- ")


def test_a_studys_plots(awkward):
    info, record = awkward.problems[PATH], awkward.records[0]
    plots = study_plots.draw(record, info)
    assert list(plots) == [
        *("convergence.svg", "diversity.svg", "confusion-matrix.svg", "training-curves-1.svg")
    ]
    assert "healthy" in ElementTree.fromstring(plots["confusion-matrix.svg"]).itertext()
    assert len(study_plots.draw(replace(record, diagnostics={}), info)) == 2


def test_diversity_is_one_for_uniform_points_and_zero_for_one_point():
    spread, same = np.random.default_rng(0).uniform(-1, 1, (500, 8)), np.full((4, 8), 0.3)
    snapshots = [Snapshot(n, n, x, x[:, 0], {}) for n, x in enumerate([spread, same])]
    assert study_plots.diversity(snapshots)[1] == pytest.approx([1, 0], abs=0.02)


def test_optimizers_that_share_a_colour_differ_in_dash_and_marker():
    pens = [Pen.nth(n) for n in range(28)]
    assert len({(pen.colour, pen.dash) for pen in pens}) == 28
    assert len({(pen.colour, pen.marker) for pen in pens}) == 28


def test_axes_hold_their_values_and_have_distinct_ticks():
    rng = np.random.default_rng(0)
    for _ in range(300):
        offset = rng.choice([0, 1, -1e3]) * 10.0 ** rng.integers(-9, 9)
        values = offset + rng.lognormal(0, rng.choice([0.01, 1, 9]), 4) * 10.0 ** rng.integers(
            -9, 9
        )
        axis = Axis.around("", values)
        assert axis.low <= values.min() <= values.max() <= axis.high
        assert 2 <= len({text for _, text in axis.ticks}) == len(axis.ticks) <= 9, values
