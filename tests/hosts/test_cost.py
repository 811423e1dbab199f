"""Pairings that are too costly by their number of parameters are named before anything runs."""

import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution

from hpo.errors import InputError
from hpo.search.catalog import method


def check(name, budget, dim, **settings):
    space = {f"p{n}": FloatDistribution(0, 1) for n in range(dim)}
    return method(name, settings).check(budget, space, None)


def test_cmaes_with_ten_thousand_parameters_is_refused_with_its_cost(project):
    project.write("t.py", "def loss(params): return 0")
    space = {f"p{n}": {"low": 0, "high": 1} for n in range(10_000)}
    problems = [{"objective": "t.py:loss", "space": space}]
    with pytest.raises(InputError, match=r"cmaes on t.py:loss: with 10,000 .* days for each trial"):
        project.run(problems=problems, optimizers="cmaes", budget=4, dry_run=True)


@pytest.mark.parametrize(
    ("name", "budget", "dim", "needs"),
    [
        ("cmaes", 300, 1000, "hours"),
        ("cmaes", 10_000, 200, "GB of memory"),
        ("gp", 200, 5000, "GB of memory"),
        ("tpe", 2000, 5000, "hours"),
        ("auto", 2000, 10_000, "hours"),
        ("lshade", 20_000, 10_000, "GB of memory"),
        ("random", 20_000, 10_000, "GB of memory"),
        ("grid", 20_000, 10_000, "GB of memory"),
    ],
)
def test_a_budget_that_suits_ten_parameters_gets_a_warning_with_many(name, budget, dim, needs):
    assert check(name, budget, 10) is None
    assert f"{needs} per study" in check(name, budget, dim)


def test_cmaes_is_charged_only_for_the_matrix_that_it_has():
    assert check("cmaes", 100, 2000, use_separable_cma=True) is None
    choices = {f"c{n}": CategoricalDistribution("ab") for n in range(5000)}
    assert method("cmaes", {}).check(100, choices | {"x": FloatDistribution(0, 1)}, None) is None
