"""Conditional parameters, lists and mappings as choices, and the grid."""

import pytest

import hpo
from hpo.experiment.space import parse_space

pytestmark = pytest.mark.usefixtures("shuffled")
SPACE = {
    "nesterov": {"choices": [True, False], "when": {"steps": [1, 2]}},
    "steps": {"low": 0, "high": 2, "type": "int", "when": {"solver": "sgd"}},
    "solver": ["adam", "sgd"],
    "hidden": [[64], [64, 32], {"kind": "conv"}],
}
TRAIN = """
def loss(params):
    assert ("steps" in params) == (params["solver"] == "sgd")
    assert ("nesterov" in params) == (params.get("steps", 0) > 0)
    assert params["hidden"] in ([64], [64, 32], {"kind": "conv"})
    params["hidden"].clear()
    return len(params)
"""


def run(project, space=SPACE, code=TRAIN, **keys):
    project.write("train.py", code)
    return project.run(problems=[{"objective": "train.py:loss", "space": space}], **keys).trials


def test_every_optimizer_gives_a_trial_its_active_parameters_alone(project):
    fixed = {"name": "fixed", "params": {"solver": "adam", "hidden": [64, 32]}}
    trials = run(project, optimizers=["auto", "ihba", "tpe", "cmaes", "random", fixed], budget=16)
    assert set(trials.state) == {"COMPLETE"}
    assert trials.value.tolist() == trials.filter(like="params_").count(axis=1).tolist()
    assert set(trials.value) == {2, 3, 4}
    assert set(trials.params_hidden) == {"[64]", "[64, 32]", '{"kind": "conv"}'}


def test_a_grid_tries_each_configuration_once_and_ends(project):
    trials = run(project, optimizers="grid", budget=100, seeds=2)
    for _, own in trials.filter(regex="seed|params_").groupby("seed"):
        assert len(own) == len(own.drop_duplicates()) == 3 * (1 + 1 + 2 * 2)


@pytest.mark.parametrize(
    ("optimizer", "budget", "rates", "count"),
    [
        ("grid", 20, [0.001, 0.01, 0.1], 18),
        ("grid(points=2)", 20, [0.001, 0.1], 8),
        ("grid", 7, [0.001, 0.1], 7),
    ],
)
def test_a_grid_divides_its_ranges_to_fit_the_budget(project, optimizer, budget, rates, count):
    space = {
        "lr": {"low": 0.001, "high": 0.1, "log": True},
        "units": {"low": 1, "high": 99, "type": "int"},
        "kind": ["a", "b"],
    }
    trials = run(project, space, "def loss(p): return 0", optimizers=optimizer, budget=budget)
    assert sorted(set(trials.params_lr)) == pytest.approx(rates)
    assert len(trials.filter(like="params_").drop_duplicates()) == len(trials) == count


def test_an_optuna_objective_gets_a_list_as_its_own_choice(project):
    code = "def loss(trial): return sum(trial.suggest_categorical('h', [(1,), (2, 3)]))"
    trials = run(project, {"h": [[1], [2, 3]]}, code, optimizers="grid", budget=2)
    assert sorted(trials.value) == [1, 5]


def test_a_condition_on_a_constant_is_settled_at_once():
    space, _, conditions, _ = parse_space(SPACE | {"solver": "adam"})
    assert (list(space), conditions) == (["hidden"], {})
    assert list(parse_space(SPACE | {"solver": "sgd"}).conditions) == ["nesterov"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"a": {"low": 0, "high": 1, "when": {"solvr": "sgd"}}}, "Did you mean 'solver'"),
        ({"a": {"low": 0, "high": 1, "when": {"solver": "SGD"}}}, "solver is never 'SGD'"),
        ({"a": {"low": 0, "high": 1, "when": {"steps": 3}}}, "steps is never 3"),
        ({"a": {"low": 0, "high": 1, "when": "solver == sgd"}}, "expected a mapping"),
        ({"a": {"low": 0, "high": 1}, "b": {"choices": [1], "when": {"a": 1}}}, "a is a float"),
        ({"solver": {"choices": ["sgd"], "when": {"steps": 1}}}, "depend on each other"),
        ({"a": [0, {"low": 1, "high": 2}]}, "a range cannot be one of the choices"),
    ],
)
def test_a_bad_condition_is_named(change, message):
    with pytest.raises(hpo.InputError, match=message):
        parse_space(SPACE | change)
