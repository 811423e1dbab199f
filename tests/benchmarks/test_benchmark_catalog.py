import pickle
import sys

import numpy as np
import pytest
from hpo_benchmarks import HPOLib

from hpo.benchmarks import tables
from hpo.benchmarks.suite import expand, names
from hpo.cli import main
from hpo.errors import InputError


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("cec2020", 38),
        ("cec2020/d10", 10),
        ("cec2020/d5", 8),
        ("cec2020/f6", 3),
        ("CEC2020/F5/D10", 1),
        ("tables", 12),
        ("tables/hpolib", 4),
        ("tables/hpobench/", 8),
        ("tables/hpobench/kc1", 1),
    ],
)
def test_a_name_stands_for_its_members(name, count):
    found = expand(name)
    assert len(set(found)) == count
    assert all(expand(benchmark.info.name) == [benchmark] for benchmark in found)
    assert all(len(pickle.dumps(benchmark)) < 200 for benchmark in found)
    assert name.lower().rstrip("/") in names()


def test_function_and_dimension_come_in_either_order():
    assert expand("cec2020/d10/f5") == expand("cec2020/f5/d10")


@pytest.mark.parametrize("name", ["analog-filter", "train.py:loss", "tables/mine.py:loss"])
def test_other_names_are_left_alone(name):
    assert expand(name) is None


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cec2020/f7/d5", "dimensions 10, 15, 20"),
        ("cec2020/f11/d10", "functions 1 to 10"),
        ("cec2020/f5/10", "Did you mean 'cec2020/f5/d10'"),
        ("tables/hpolib/naval", "Did you mean 'tables/hpolib/naval_propulsion'"),
        ("tables/hpobench/vehicel", "Did you mean 'tables/hpobench/vehicle'"),
    ],
)
def test_wrong_names_are_refused(name, message):
    with pytest.raises(InputError, match=message):
        expand(name)


@pytest.mark.parametrize("table", expand("tables"), ids=lambda table: table.dataset)
def test_regret_is_0_at_best_and_1_at_the_median(table):
    best = table.values.min() if table.info.direction == "minimize" else table.values.max()
    assert table.info.shown(best) == 0
    assert table.info.shown(np.median(table.values)) == pytest.approx(1)


def test_a_value_is_the_mean_of_the_repeats_that_the_package_draws():
    (table,) = expand("tables/hpolib/protein_structure")
    point = dict(zip(table.space, ["tanh", "relu", 1, 2, 0, 3, "const", 5, 2], strict=True))
    shown = table.shown(point)
    assert (shown["batch_size"], shown["init_lr"], shown["n_units_1"]) == (16, 0.01, 512)
    source = HPOLib("protein_structure", seed=0)
    repeats = {source(shown)["val_loss"] for _ in range(100)}
    assert table.evaluate(point) == pytest.approx(np.mean(list(repeats)))


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "hpo_benchmarks", None)
    tables._grids.cache_clear()
    with pytest.raises(InputError, match=r"swarm-hpo\[tables\]"):
        _ = expand("tables")[0].space


SUITE = """
from optuna.distributions import FloatDistribution
from hpo.benchmarks.suite import Benchmark, Suite
from hpo.records import ProblemInfo

class Bowl(Benchmark):
    info = ProblemInfo("bowls/slow", optimum=0.0, measure="error")
    space = {"x": FloatDistribution(-5, 3), "y": FloatDistribution(0, 9)}
    def evaluate(self, params):
        return params["x"] * params["x"] + params["y"]

class QuickBowl(Bowl):
    info = ProblemInfo("bowls/quick", optimum=0.0, measure="error")
    official_budget = 40
    evaluate = None
    def function(self, x):
        return x[:, 0] * x[:, 0] + x[:, 1]

class Bowls(Suite):
    'Two bowls.'
    def members(self):
        return {"bowls/slow": Bowl(), "bowls/quick": QuickBowl()}
"""


@pytest.fixture
def bowls(project, monkeypatch):
    project.write("site/bowls.py", SUITE)
    project.write("site/bowls-1.dist-info/METADATA", "Name: bowls\nVersion: 1")
    project.write("site/bowls-1.dist-info/entry_points.txt", "[hpo.benchmarks]\nbowls=bowls:Bowls")
    monkeypatch.syspath_prepend(project.path / "site")
    yield
    sys.modules.pop("bowls", None)


def test_nan_is_a_failure_and_a_batch_function_needs_a_box(project, bowls):
    (project.path / "site/bowls.py").write_text(
        SUITE.replace('+ params["y"]', '+ (params["y"] if params["x"] < 1 else float("nan"))')
        + "QuickBowl.space = {'x': FloatDistribution(1, 2, log=True)}"
    )
    results = project.run(problems="bowls/slow", optimizers="ihba,tpe", budget=30, workers=0)
    assert results.summary.failures.all()
    assert sorted(results.summary.best_value) == sorted(
        results.trials.groupby("optimizer").value.min()
    )
    with pytest.raises(InputError, match="plain ranges of floats"):
        project.run(problems="bowls/quick", budget=3, dry_run=True)


def test_an_installed_suite_runs_trial_by_trial_or_in_batches(project, bowls, capsys):
    trials = project.run(problems="bowls", optimizers="dbo,qmc", budget=40, workers=0).trials
    slow, quick = (trials[trials.problem == f"bowls/{name}"] for name in ("slow", "quick"))
    assert len(slow) == 80
    assert slow.value.tolist() == quick.value.tolist()
    keys = {"problems": "bowls/quick", "optimizers": "agsk", "budget": "official"}
    assert project.run(name="rival", workers=0, **keys).summary.evaluations.tolist() == [40]
    assert main(["list", "problems"]) == 0
    assert "Two bowls." in capsys.readouterr().out
    with pytest.raises(InputError, match="Did you mean 'bowls/quick'"):
        expand("bowls/qiuck")
