import math
import random
from dataclasses import replace

import numpy as np
import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from hpo.records import Record, Study, Trace
from hpo.samplers.catalog import resolve
from hpo.samplers.method import Outcome
from hpo.samplers.optuna_method import OptunaMethod
from hpo.samplers.traces import tabulate

METHODS = ["auto", "ihba", "dbo", "bas", "random", "qmc", "tpe", "cmaes"]
METHODS += ["optuna.samplers:NSGAIISampler"]
PLANE = {"x": FloatDistribution(-5, 5), "y": FloatDistribution(-5, 5)}


def bowl(p):
    return (p["x"] - 1) ** 2 + (p["y"] + 2) ** 2


def start(name, space, budget, seed=0, direction="minimize", **settings):
    return resolve(name, settings).search(space, direction, budget, seed)


def comparable(trace):
    return repr(trace.trials), replace(trace.counts, optimizer_seconds=0), repr(trace.populations)


@pytest.mark.parametrize("by_run", [False, True])
@pytest.mark.parametrize("name", METHODS)
def test_trials_depend_on_neither_order_nor_resuming(
    name, by_run, mixed, mixed_loss, conditional, drive
):
    def flaky(p):
        return math.nan if p["x"] < -3 else mixed_loss(p)

    def run(seed=0, **how):
        search = start(name, None if by_run else mixed, 40, seed)
        outcomes = drive(search, conditional if by_run else flaky, by_run=by_run, **how)
        return outcomes, comparable(search.trace())

    outcomes, trace = run()
    assert [outcome.number for outcome in outcomes] == list(range(40))
    assert run(order=1) == (outcomes, trace)
    assert run(order=2, stored=random.Random(0).sample(outcomes, 25)) == (outcomes, trace)
    assert by_run or run(seed=1)[0] != outcomes


def test_gp_is_repeatable_and_silent(drive, capfd, recwarn):
    optuna.logging.set_verbosity(optuna.logging.INFO)
    settings = {"n_startup_trials": 4, "parallel": 2, "deterministic_objective": True}
    first, second = (drive(start("gp", PLANE, 8, **settings), bowl, order) for order in (1, 2))
    assert first == second
    assert capfd.readouterr().err == ""
    assert not [w for w in recwarn if "optuna" in w.category.__module__]
    assert optuna.logging.get_verbosity() == optuna.logging.INFO


@pytest.mark.parametrize(
    ("name", "settings", "width"),
    [("pso", {"size": 7}, 7), ("tpe", {}, 4), ("tpe", {"parallel": 9}, 9), ("random", {}, 30)],
)
def test_width_is_what_can_be_asked_at_once(name, settings, width):
    assert len(list(iter(start(name, PLANE, 30, **settings).ask, None))) == width
    assert resolve(name, settings).width(30, 2) == width


@pytest.mark.parametrize("name", ["pso", "auto", "tpe", "cmaes", "qmc"])
def test_without_a_space_the_first_trial_runs_alone(name):
    search = start(name, None, 30)
    assert list(iter(search.ask, None)) == [(0, {}, {})]
    search.tell(Outcome(0, TrialState.FAIL, None, {}, {}))
    assert list(iter(search.ask, None)) == [(1, {}, {})]
    search.tell(Outcome(1, TrialState.COMPLETE, 1.0, {"x": 0.0, "y": 0.0}, PLANE))
    asked = list(iter(search.ask, None))
    assert len(asked) > 1
    assert all(space == PLANE and params.keys() == PLANE.keys() for _, params, space in asked)
    assert search.trace().counts.random_fallbacks == 2


@pytest.mark.parametrize("name", ["pso", "auto", "tpe"])
def test_a_define_by_run_objective_is_optimized(name, conditional, drive):
    outcomes = drive(start(name, None, 120), conditional, by_run=True)
    assert np.median([outcome.value for outcome in outcomes[-30:]]) < 0.1


def test_a_sampler_sees_its_window_and_the_parameters_really_used(drive):
    seen = []

    class Spy(optuna.samplers.RandomSampler):
        def before_trial(self, study, trial):
            seen.append([t.params for t in study.trials if t.state.is_finished()])

    stored = Outcome(1, TrialState.COMPLETE, 0.0, {"x": 4.0}, {"x": PLANE["x"]})
    search = OptunaMethod("spy", Spy, {"parallel": 3}).search(PLANE, "minimize", 12, 0)
    used = [outcome.params for outcome in drive(search, bowl, order=1, stored=[stored])]
    assert seen == [used[: max(n - 2, 0)] for n in range(12)]


def test_a_metaheuristic_takes_stored_parameters_over_its_own(drive):
    search = start("pso", PLANE, 8, size=4)
    drive(search, bowl, stored=[Outcome(2, TrialState.COMPLETE, 0.0, {"x": 1.0, "y": -2.0}, PLANE)])
    assert search.trace().populations[0].x[2] == pytest.approx([0.2, -0.4])


@pytest.mark.parametrize(
    ("name", "settings", "sampler", "skip"),
    [
        ("tpe", {"parallel": 1}, lambda: optuna.samplers.TPESampler(seed=4), 0),
        ("cmaes", {}, lambda: optuna.samplers.CmaEsSampler(seed=4), 0),
        ("random", {}, lambda: optuna.samplers.RandomSampler(seed=4), 0),
        # Optuna spends a random trial on finding out the space.
        ("qmc", {}, lambda: optuna.samplers.QMCSampler(seed=4, scramble=True), 1),
    ],
)
@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_baselines_give_the_trials_of_a_serial_optuna_study(name, settings, sampler, skip, drive):
    space = PLANE | {"n": IntDistribution(1, 50, log=True), "r": FloatDistribution(1, 9, log=True)}
    study = optuna.create_study(sampler=sampler())
    for _ in range(35 + skip):
        trial = study.ask(space)
        study.tell(trial, bowl(trial.params))
    outcomes = drive(start(name, space, 35, seed=4, **settings), bowl, order=1)
    # CMA-ES agrees through its first update. Then asking ahead has shifted its random numbers.
    same = 10 if name == "cmaes" else 35
    expected = [pytest.approx(trial.params) for trial in study.trials[skip:]]
    assert [outcome.params for outcome in outcomes][:same] == expected[:same]


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_cmaes_learns_from_every_trial_of_a_generation(direction, drive):
    sign = 1 if direction == "minimize" else -1
    space = PLANE | {"c": CategoricalDistribution("ab")}
    search = start("cmaes", space, 121, direction=direction)
    outcomes = drive(search, lambda p: math.nan if p["y"] < -2.3 else sign * bowl(p), order=0)
    first = next(o.number for o in outcomes if o.state == TrialState.COMPLETE) + 1
    generations = [t.system_attrs["cma:generation"] for t in search._study.trials[first:]]
    assert generations == [n // 6 for n in range(121 - first)]
    counts = search.trace().counts
    assert counts.failures > 3
    assert (counts.iterations, counts.random_fallbacks) == ((121 - first) // 6, 121 - first)
    assert min(sign * o.value for o in outcomes if o.value) < 0.01


def test_a_grid_sampler_runs_to_the_budget(drive):
    grid = {"x": [0, 1], "y": [-2, 2]}
    search = start("optuna.samplers:GridSampler", PLANE, 6, search_space=grid)
    assert {tuple(o.params.values()) for o in drive(search, bowl)} == {
        (x, y) for x in grid["x"] for y in grid["y"]
    }
    assert search.trace().counts.repeats == 2


def test_fixed_asks_once_for_values_outside_the_space():
    search = start("fixed", PLANE, 1, params={"x": 99, "other": None})
    assert list(iter(search.ask, None)) == [(0, {"x": 99, "other": None}, {})]
    assert resolve("untuned", {}).reference
    assert not resolve("tpe", {}).reference


def test_the_table_keeps_types_and_marks_inactive_parameters():
    rows = [{"n": 1, "c": None, "x": 0.5}, {"c": "1"}, {"c": 1, "n": 2}, {"c": "1"}, {}, {}]
    states = [TrialState.COMPLETE] * 3 + [TrialState.PRUNED] + [TrialState.FAIL] * 2
    values = [1.0, 2.0, math.inf, 0.0, None, None]
    outcomes = [Outcome(n, states[n], values[n], row, {}) for n, row in enumerate(rows)]
    trials, counts = tabulate(reversed(outcomes))
    record = Record(Study("key", "p", "o", 0, 6), Trace(trials))
    assert repr([record.params(n) for n in range(6)]) == repr(
        [{name: row[name] for name in "ncx" if name in row} for row in rows]
    )
    assert record.best("minimize") == 0
    assert (counts.evaluations, counts.failures, counts.pruned, counts.repeats) == (6, 2, 1, 1)
    assert Record(record.study, Trace(tabulate([])[0])).best("minimize") is None
