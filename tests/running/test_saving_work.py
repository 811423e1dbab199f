"""Pruning and the reuse of results, with jobs that end in a random order."""

import errno

import pandas as pd
import pytest

from hpo.errors import HpoError, InputError
from hpo.experiment.file import read_experiment
from hpo.store.folder import Store
from hpo.store.trials import Storage

pytestmark = pytest.mark.usefixtures("shuffled")
LINE = {"x": {"low": 0, "high": 1}}
GRID = {"n": {"low": 1, "high": 4, "type": "int"}, "c": ["a", "b"]}
TRAIN = """
import optuna

def epochs(x, report):
    for step in range(1, 9):
        report(step, x + 1 / step)
    return x

def loss(params, report):
    return epochs(params["x"], report)

def gain(trial):
    def report(step, value):
        trial.report(-value, step)
        if trial.should_prune():
            raise optuna.TrialPruned
    return -epochs(trial.suggest_float("x", 0, 1), report)

def silent(params):
    return params["x"]
"""


def stored(project, name="experiment"):
    store = Store(project.out / name)
    return [store.trials(study) for study in store.studies]


def cut_back(project, name, share):
    """Leave what a run that was killed part of the way would have left."""
    journal = project.out / name / "journal.log"
    lines = journal.read_text().splitlines(keepends=True)
    journal.write_text("".join(lines[: int(share * len(lines))]))
    for head in (project.out / name).glob("studies/*/study.json"):
        head.unlink()


def test_pruning_depends_on_neither_workers_nor_restarts(project, shuffled):
    project.write("train.py", TRAIN)
    keys = {
        "problems": [
            {"objective": "train.py:loss", "space": LINE},
            {"objective": "train.py:gain", "direction": "maximize"},
        ],
        "optimizers": [
            "auto",
            "pso",
            {"name": "tpe", "prune": "hyperband"},
            {"name": "random", "prune": "halving"},
        ],
        "prune": True,
        "budget": 24,
    }
    many = project.run(name="w4", **keys)
    shuffled.workers = 1
    one = project.run(name="w1", **keys)
    shuffled.workers = 3
    pd.testing.assert_frame_equal(
        one.trials.drop(columns=["started", "seconds"]),
        many.trials.drop(columns=["started", "seconds"]),
        check_exact=True,
    )
    cut_back(project, "w4", 0.5)
    resumed = project.run(name="w4", **keys)
    pd.testing.assert_frame_equal(
        one.trials.drop(columns=["started", "seconds"]),
        resumed.trials.drop(columns=["started", "seconds"]),
        check_exact=True,
    )
    assert one.summary.pruned.between(1, 22).all()
    assert "tpe(prune=hyperband)" in set(one.summary.optimizer)
    for study in stored(project, "w4"):
        assert min(study, key=lambda trial: trial.params["x"]).state == "COMPLETE"


def test_a_pruner_sees_exactly_the_trials_before_the_window(project):
    project.write("train.py", TRAIN)
    prune = {"name": "median", "n_startup_trials": 1, "parallel": 3}
    problem = {"objective": "train.py:loss", "space": LINE, "prune": prune}
    project.run(problems=[problem], optimizers="random", budget=30)
    (trials,) = stored(project)
    for trial in trials:
        known = trials[: max(trial.number - 2, 0)]
        median = pd.Series([t.params["x"] for t in known if t.value is not None]).median()
        hopeless = trial.params["x"] > median
        assert trial.state == ("PRUNED" if hopeless else "COMPLETE")
        assert len(trial.reports) == (1 if hopeless else 8)


def test_nothing_is_pruned_unless_asked_and_a_silent_objective_is_named(project, capsys):
    project.write("train.py", TRAIN)
    problems = [
        {"objective": "train.py:loss", "space": LINE},
        {"objective": "train.py:gain", "direction": "maximize", "prune": "off"},
        {"objective": "train.py:silent", "space": LINE, "prune": True},
    ]
    summary = project.run(problems=problems, budget=12).summary
    assert (list(summary.optimizer), list(summary.pruned)) == (["auto"] * 3, [0] * 3)
    assert capsys.readouterr().out.count("reports no progress") == 1


@pytest.mark.parametrize(
    ("prune", "message"),
    [
        ("meidan", "prune: unknown pruner 'meidan'. Did you mean 'median'"),
        (3, "unknown pruner '3'"),
        ({"name": "median", "startup": 3}, "median: unknown key 'startup'"),
        ({"name": "threshold"}, "threshold: cannot be constructed"),
        ({"parallel": 0}, "parallel: must be 1 or more"),
    ],
)
def test_a_bad_pruner_is_named(prune, message):
    with pytest.raises(InputError, match=message):
        read_experiment({"problems": "cec2020/f1/d5", "budget": 9, "prune": prune}, {})


def test_results_with_and_without_pruning_do_not_mix(project):
    project.write("train.py", TRAIN)
    keys = {"problems": [{"objective": "train.py:loss", "space": LINE}], "budget": 2}
    project.run(**keys)
    with pytest.raises(InputError, match="prune was not set"):
        project.run(prune="median", **keys)


@pytest.mark.parametrize("objective", ["loss", "by_run"])
def test_a_repeat_takes_the_first_result_and_is_still_counted(project, objective, tmp_path_factory):
    calls = tmp_path_factory.mktemp("calls") / "calls.txt"
    project.write(
        "train.py",
        f"""
        def loss(params):
            with open({str(calls)!r}, "a") as file:
                print(params["n"], params["c"], file=file)
            return 1 / (params["n"] - 2) + (params["c"] == "a")  # fails at n = 2

        def by_run(trial):
            n, c = trial.suggest_int("n", 1, 4), trial.suggest_categorical("c", ["a", "b"])
            trial.set_user_attr("twice", 2 * n)
            return loss({{"n": n, "c": c}})
        """,
    )

    def run(name, **options):
        problem = {"objective": f"train.py:{objective}", **options}
        problem |= {"space": GRID} if objective == "loss" else {}
        calls.write_text("")
        return project.run(name=name, problems=[problem], optimizers="pso", budget=60)

    paid = run("paid").trials.drop(columns=["folder", "started", "seconds"])
    assert len(calls.read_text().splitlines()) == 60
    saved = run("saved", deterministic=True)
    pd.testing.assert_frame_equal(paid, saved.trials[paid.columns], check_exact=True)
    made, row = calls.read_text().splitlines(), saved.summary.iloc[0]
    sound = [call for call in made if call[0] != "2"]
    # Without a space, the first trial is drawn by the worker and proposed by no one.
    assert len(sound) - len(set(sound)) <= (objective == "by_run")
    assert (row.evaluations, row.reused) == (60, 60 - len(made))
    assert 0 < row.failures == len(made) - len(sound)
    assert objective == "loss" or all(
        trial.attrs["twice"] == 2 * trial.params["n"] for trial in stored(project, "saved")[0]
    )

    cut_back(project, "saved", 0.6)
    resumed = run("saved", deterministic=True)
    pd.testing.assert_frame_equal(paid, resumed.trials[paid.columns], check_exact=True)
    assert resumed.summary.reused[0] == row.reused


def test_a_full_disk_at_a_reused_trial_is_not_blamed_on_the_optimizer(project, monkeypatch):
    project.write("train.py", "def loss(params): return params['n']")
    problem = {"objective": "train.py:loss", "space": GRID, "deterministic": True}
    keys = {"problems": [problem], "optimizers": "random", "budget": 20}
    record = Storage.add

    def record_unless_reused(self, study, direction, trial):
        if trial.reused is not None:
            raise OSError(errno.ENOSPC, "No space left on device")
        record(self, study, direction, trial)

    with monkeypatch.context() as patch:
        patch.setattr(Storage, "add", record_unless_reused)
        with pytest.raises(HpoError, match="make room and run the same command"):
            project.run(**keys)
    row = project.run(**keys).summary.iloc[0]
    assert (row.finished, row.evaluations, row.reused) == (True, 20, row.repeats)
