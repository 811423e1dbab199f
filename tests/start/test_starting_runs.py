"""`start` in whole runs: given points, what is stored, and resuming."""

import shutil

import pytest

from hpo.errors import InputError
from hpo.store.folder import Store

POINTS = [{"x": 0.125, "y": 0.25}, {"y": 0.75}]
TABLE = "x,y,value\n0.6,0.3,-50\n0.1,0.9,-10\n0.3,0.5,-30\n0.9,0.9,-20\n"
CONDITIONAL = {
    "x": {"low": 0, "high": 1},
    "solver": ["adam", "sgd"],
    "momentum": {"low": 0, "high": 1, "when": {"solver": "sgd"}},
    "layers": [[64], [64, 32]],
    "units": {"low": 8, "high": 64, "step": 8, "type": "int"},
    "epochs": 20,
}


@pytest.mark.parametrize("parallel", [None, "all"])
def test_every_optimizer_tries_the_points_first_within_its_budget(starter, no_report, parallel):
    searches = ["auto", "tpe", "cmaes", "ihba", "dbo(guided=true)", "random", "qmc", "grid"]
    optimizers = [*searches, {"name": "fixed", "params": {"x": 1, "y": 1}}]
    results = starter.run(starter.problem(POINTS), optimizers=optimizers, parallel=parallel)
    for record in results.records[:-1]:
        assert record.params(0) == POINTS[0]
        assert record.params(1).keys() == {"x", "y"}
        assert record.params(1)["y"] == 0.75
        assert record.trace.counts.evaluations == 6
    assert results.records[-1].params(0) == {"x": 1, "y": 1}


def test_points_displace_no_cell_of_a_grid(starter, no_report):
    problem = starter.problem([{"x": 0.5, "y": 1}, {"x": 1, "y": 0}])
    trials = starter.run(problem, optimizers="grid(points=2)", budget=20).trials
    tried = sorted(zip(trials.params_x, trials.params_y, strict=True))
    assert tried == [(0, 0), (0, 1), (0.5, 1), (1, 0), (1, 1)]


def test_a_point_activates_its_parameters(starter):
    given = {"momentum": 0.9, "layers": [64, 32], "units": 16.0, "epochs": 20}
    (point,) = starter.read(given, space=CONDITIONAL).points
    assert point == {"momentum": 0.9, "layers": "[64, 32]", "units": 16, "solver": "sgd"}
    assert type(point["units"]) is int


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"x": 2}, "start: entry 2: x: 2 is outside the range from 0 to 1"),
        ({"x": "big"}, "'big' is not a number"),
        ({"solvr": "sgd"}, "Did you mean 'solver'"),
        ({"solver": "lion"}, "'lion' is not one of 'adam', 'sgd'"),
        ({"units": 17}, "Did you mean 16"),
        ({"epochs": 5}, "every trial gets 20"),
        ({"solver": "adam", "momentum": 0.5}, "momentum is not active here.*solver: 'sgd'"),
        ({"x": 0, 5: None}, "decimal point"),
        ({}, "at least one parameter"),
        ([0.5, "sgd"], "expected a point"),
        ({"storage": "a.db", "study": "a"}, "write {from: "),
        ({"from": "t.py", "studdy": "a"}, "Did you mean 'study'"),
        ("nowhere.csv", "does not exist"),
    ],
)
def test_a_bad_entry_is_named(starter, entry, message):
    with pytest.raises(InputError, match=message):
        starter.read([{"x": 0}, entry], space=CONDITIONAL)


def test_an_objective_that_defines_its_space_checks_the_points(starter, no_report, capsys):
    points = [{"kind": "b", "depth": 4}, {"x": 0.25, "knid": "a"}, {"x": 7}]
    starter.project.write("old.csv", "lr,value\n0.1,1\n")
    results = starter.run(starter.problem([*points, "old.csv"], "objective"))
    first, second, third, *_ = results.trials_of(results.records[0].study)
    assert (first.params["kind"], first.params["depth"], second.params["x"]) == ("b", 4, 0.25)
    assert "start: x: 7 is outside the range from 0 to 1" in third.error
    said = capsys.readouterr().out
    assert "point 2 of `start` sets knid, but the objective asked for" in said
    assert "no earlier result with lr lies in the ranges" in said


def test_hints_are_named_in_the_report_and_are_never_results(starter, capsys):
    starter.project.write("old.csv", TABLE)
    results = starter.run(starter.problem("old.csv"), optimizers="auto,tpe,ihba,cmaes")
    assert results.summary.evaluations.tolist() == [6] * 4
    assert results.trials.value.min() >= 0
    assert [record.params(0) for record in results.records] == [{"x": 0.6, "y": 0.3}] * 4
    note = "Took 4 earlier results as hints from old.csv"
    assert capsys.readouterr().out.count(note) == 1
    assert note in (results.folder / "report.html").read_text()


@pytest.mark.parametrize("function", ["loss", "objective"])
def test_a_study_goes_on_alike_after_its_source_has_changed_or_gone(starter, no_report, function):
    source, problem = starter.project.write("old.csv", TABLE), starter.problem("old.csv", function)
    whole = starter.run(problem, "whole", 12, optimizers="auto,tpe").trials
    assert (whole.params_x == 0.6).sum() >= 2
    starter.run(problem, budget=4, optimizers="auto,tpe")
    source.write_text(f"{TABLE}0.2,0.2,-99\n")
    starter.run(problem, budget=8, optimizers="auto,tpe")
    source.unlink()
    renamed = problem | {"label": "renamed"}
    resumed = starter.run(renamed, budget=12, optimizers="auto,tpe").trials
    assert resumed.params_x.tolist() == whole.params_x.tolist()


def test_another_start_is_another_set_up(starter, no_report):
    starter.project.write("old.csv", TABLE)
    starter.project.write("other.csv", TABLE.replace("-50", "-5"))
    starter.run(starter.problem("old.csv"), budget=2)
    for start in ("other.csv", ["old.csv", {"x": 0.5}], None):
        with pytest.raises(InputError, match=r"different set-up:\n.*start"):
            starter.run(starter.problem(start), budget=2)
    shutil.move("old.csv", "moved.csv")
    starter.run(starter.problem("moved.csv"), budget=2)


def test_a_source_is_read_again_until_there_is_a_trial(starter, no_report):
    starter.project.write("broken.py", "def loss(params): raise ValueError")
    source = starter.project.write("old.csv", TABLE)
    problem = starter.problem("old.csv") | {"objective": "broken.py:loss", "give_up_after": 2}
    with pytest.raises(Exception, match="ValueError"):
        starter.run(problem)
    assert (starter.project.out / "new/start.json").exists()
    starter.project.write("broken.py", "def loss(params): return 1.0")
    source.write_text(f"{TABLE}0.2,0.2,-99\n")
    assert starter.run(problem).records[0].params(0) == {"x": 0.2, "y": 0.2}


def test_a_results_folder_gives_its_trials_with_their_constants(starter, no_report):
    narrow = {"x": {"low": 0, "high": 0.5}, "y": 0.25}
    first = starter.problem(None, "score", space=narrow, direction="maximize")
    earlier = starter.run(first, "first", optimizers="random,qmc").trials
    (hints,) = starter.read("results/first").sources
    best = earlier.loc[earlier.value.idxmax()]
    assert len(hints) == 12
    assert hints[0] == ({"x": best.params_x, "y": 0.25}, -best.value)

    starter.run(starter.problem(None, "score", direction="maximize"), "second", 3)
    results = starter.run(starter.problem("results"), "third", 3)
    assert [note.split()[1] for note in results.problems["t.py:loss"].notes] == ["12", "3"]
    with pytest.raises(InputError, match="own folder"):
        starter.run(starter.problem("results/first"), "first")


def test_an_unfinished_folder_is_read_from_its_database(starter, no_report):
    results = starter.run(starter.problem(None), "first", storage="sqlite:///first.db")
    Store(results.folder).reopen(results.records[0].study)
    assert len(starter.read("results/first").sources[0]) == 6
    (starter.project.path / "first.db").unlink()
    with pytest.raises(InputError, match=r"first\.db does not exist"):
        starter.read("results/first")
    assert not (starter.project.path / "first.db").exists()


def test_a_point_that_times_out_before_its_ranges_are_known_only_fails(starter, no_report):
    starter.project.write(
        "slow.py",
        """
        import time
        def objective(trial):
            layers = trial.suggest_categorical("layers", [(64,), (64, 32)])
            x = trial.suggest_float("x", 0, 1)
            time.sleep(60 * (x == 0.5))
            return len(layers) + x
        """,
    )
    points = [{"x": 0.25, "layers": [64, 32]}, {"x": 0.5}]
    problem = {"objective": "slow.py:objective", "timeout": 1, "isolate": False, "start": points}
    trials = starter.run(problem, budget=4, optimizers="tpe").trials
    assert trials[trials.number == 0].value.tolist() == [2.25]
    assert trials[trials.state == "FAIL"].number.tolist() == [1]
