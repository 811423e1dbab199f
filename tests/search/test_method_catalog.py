import json
import pickle
import re
from pathlib import Path

import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution

from hpo.benchmarks.suite import expand
from hpo.errors import InputError
from hpo.experiment.file import read_experiment
from hpo.search.catalog import listing, method

ROOT = Path(__file__).parents[2]

PLUGINS = """
from dataclasses import dataclass
import optuna
import hpo

@dataclass(frozen=True)
class Walk(hpo.Optimizer):
    step: float = 0.1
    def iterate(self, pop, rng):
        pop.keep_better((yield pop.x + self.step * rng.normal(size=pop.x.shape)))

class Low(optuna.samplers.RandomSampler):
    def __init__(self, offset: float = 0.0, seed=None):
        super().__init__(seed)
        self.offset = offset
    def sample_independent(self, study, trial, name, distribution):
        return distribution.low + self.offset

instance = Low()
"""


def test_everything_listed_resolves_with_its_listed_defaults():
    for name, line, defaults in listing():
        assert line.endswith(".")
        found = method(name, defaults | ({"params": {"x": 1}} if name == "fixed" else {}))
        assert pickle.loads(pickle.dumps(found)) == found
        assert (found.name, found.source) == (name, None)
        assert json.loads(json.dumps(found.settings(100, 3))) == found.settings(100, 3)


def test_names_may_be_spelt_as_in_papers():
    names = [method(name, {}).name for name in ("CMA-ES", "L-SHADE", "TPE", "IHBA")]
    assert names == ["cmaes", "lshade", "tpe", "ihba"]


def test_plug_ins_of_both_kinds_load_from_a_file(tmp_path, start):
    (tmp_path / "plugins.py").write_text(PLUGINS)
    walk = method("plugins.py:Walk", {"step": 0.2}, tmp_path)
    assert (walk.name, walk.settings(100, 2)) == ("Walk", {"size": 10, "step": 0.2})
    low = method("plugins.py:Low", {"offset": 0.25}, tmp_path)
    search, pace = start(low, {"x": FloatDistribution(1, 2)}, 5)
    assert search.ask(pace).params == {"x": 1.25}
    assert walk.source.file == low.source.file == tmp_path / "plugins.py"
    with pytest.raises(InputError, match="Name its class"):
        method("plugins.py:instance", {}, tmp_path)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("ihab", {}, "Did you mean 'ihba'"),
        ("randon", {}, "Did you mean 'random'"),
        ("dbo", {"sise": 9}, "dbo: unknown key 'sise'. Did you mean 'size'"),
        ("tpe", {"n_startup_trails": 9}, "Did you mean 'n_startup_trials'"),
        ("tpe", {"n_startup_trials": "many"}, "n_startup_trials: expected a valid integer"),
        ("tpe", {"parallel": 0}, "parallel: must be 1 or more"),
        ("tpe", {"seed": 1}, "Set `seeds`"),
        ("tpe", {"gamma": 0.2}, "gamma: takes a Python object"),
        ("tpe", {"group": True, "multivariate": False}, "cannot be constructed"),
        ("cmaes", {"parallel": 2}, "unknown key 'parallel'"),
        ("qmc", {"qmc_type": "sobel"}, "Did you mean 'sobol'"),
        ("imode", {"size": 3}, "takes no settings"),
        ("fixed", {}, "'params' is missing"),
        ("optuna.samplers:TPESamplr", {}, "Did you mean 'TPESampler'"),
        ("optuna.samplers:GridSampler", {}, "search_space"),
        ("pathlib:Path", {}, "neither"),
    ],
)
def test_bad_entries_are_refused(name, settings, message):
    with pytest.raises(InputError, match=message):
        method(name, settings)


@pytest.mark.parametrize(
    ("name", "problem", "budget", "message"),
    [
        ("agsk", "tables/hpobench/car", 100, "CEC2020 only"),
        ("untuned", "cec2020/f1/d5", 1, "no default parameters"),
    ],
)
def test_hopeless_pairings_are_refused(name, problem, budget, message):
    (benchmark,) = expand(problem)
    with pytest.raises(InputError, match=message):
        method(name, {}).check(budget, benchmark.space, benchmark)


@pytest.mark.parametrize(("name", "budget"), [("gp", 15_000), ("tpe", 10**6), ("cmaes", 10**6)])
def test_a_sampler_that_would_take_days_gets_one_warning(name, budget, project, capsys):
    project.run(problems="cec2020/d10", optimizers=name, budget=budget, dry_run=True)
    project.run(problems="cec2020/d10", optimizers=name, budget=500, dry_run=True)
    assert len(re.findall(r"Warning: .* \d+ days per study", capsys.readouterr().out)) == 1


def test_cmaes_needs_a_number_to_search():
    with pytest.raises(InputError, match="numbers only"):
        method("cmaes", {}).check(9, {"c": CategoricalDistribution("ab")}, None)


@pytest.mark.parametrize(("example", "studies"), [("cec2020", 3600), ("ablation", 1000)])
def test_the_examples_are_valid(example, studies):
    experiment = read_experiment(ROOT / "examples" / f"{example}.yaml", {})
    assert len(experiment.studies) == studies


@pytest.mark.parametrize(
    ("page", "result"), [("samplers", "study.best_value"), ("benchmarks", "error")]
)
def test_the_code_in_the_docs_runs(page, result):
    names = {}
    exec(
        re.search("```python\n(.*?)```", (ROOT / "docs" / f"{page}.md").read_text("utf-8"), re.S)[
            1
        ],
        names,
    )
    assert 0 <= eval(result, names) < 1e5
