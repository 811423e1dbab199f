"""Studies that run freely, for a time, with repeats, or with a budget that grows."""

import json
import random
import time

import numpy as np
import pandas as pd
import pytest

import hpo
from hpo.analysis.ranking import compare
from hpo.experiment import duration
from hpo.experiment.file import read_experiment
from hpo.running import clocks, plan
from hpo.running.course import Course
from hpo.running.replay import replayed
from hpo.store.folder import Store, load

SPACE = {"x": {"low": -1, "high": 1}, "y": {"low": -1, "high": 1}}
COLUMNS = ["optimizer", "seed", "number", "state", "value", "params_x", "params_y"]


def problem(**keys):
    return [{"objective": "train.py:loss", "space": SPACE, **keys}]


@pytest.fixture
def calls(project):
    """The points that were evaluated, in a file that starts empty."""
    file = project.write(".calls", "")
    project.write(
        "train.py",
        f"""
        def loss(params):
            print(params["x"], params["y"], file=open({str(file)!r}, "a"), flush=True)
            return (params["x"] - 0.3) ** 2 + abs(params["y"])
        """,
    )
    return lambda: file.read_text().splitlines()


def stop_at(shuffled, monkeypatch, steps):
    """Have the run stop as if killed at these steps. Gives the jobs that were out at each."""
    step, widths = shuffled.step, []

    def counted(self):
        widths.append(len(self.jobs))
        if len(widths) in steps:
            raise KeyboardInterrupt
        step(self)

    monkeypatch.setattr(shuffled, "step", counted)
    return widths


def run_to_the_end(project, **keys):
    while True:
        try:
            return project.run(**keys)
        except KeyboardInterrupt:
            continue


@pytest.mark.parametrize("optimizer", ["auto", "tpe", "cmaes", "ihba", "bas", "dbo(guided=True)"])
def test_a_free_study_fills_the_workers_and_stops_lose_and_double_nothing(
    project, calls, shuffled, monkeypatch, optimizer
):
    monkeypatch.setattr("hpo.running.verification._TRIALS_PER_PROBE", 10**9)
    shuffled.workers = 12
    stops = set(random.Random(0).sample(range(3, 45), 3))
    widths = stop_at(shuffled, monkeypatch, stops)
    keys = {"problems": problem(), "optimizers": optimizer, "budget": 50, "parallel": "all"}
    results = run_to_the_end(project, **keys)
    assert results.trials.number.tolist() == list(range(50))
    assert len(set(calls())) == 50
    assert len(calls()) == 50 + len(stops), "each start checks one stored trial"
    assert widths.count(12) >= 50 - 12
    plain = optimizer in ("cmaes", "ihba", "bas")
    assert results.summary.optimizer[0] == optimizer + "-async" * plain

    store = Store(results.folder)
    stored = store.trials(store.studies[0])
    course = Course(read_experiment(None, keys), store.studies[0], stored)
    assert [trial.params for trial in replayed(course, 50)] == [trial.params for trial in stored]
    assert any(list(t.saw) != [t.number - 12] for t in stored[12:]), "trials overtook others"


def test_pruning_and_trial_study_need_no_window_when_running_freely(project, shuffled, monkeypatch):
    project.write(
        "train.py",
        """
        import optuna
        def loss(trial):
            x = trial.suggest_float("x", 0, 1)
            trial.set_user_attr("known", len(trial.study.trials) - 1)
            trial.report(x, 1)
            if trial.should_prune():
                raise optuna.TrialPruned
            if trial.number >= 35:
                trial.study.stop()
            return x
        """,
    )
    shuffled.workers = 10
    widths = stop_at(shuffled, monkeypatch, ())
    keys = {"optimizers": "random", "budget": 500, "prune": True, "parallel": "all"}
    results = project.run(problems="train.py:loss", **keys)
    assert widths[:25] == [10] * 25
    assert set(results.trials.state) == {"COMPLETE", "PRUNED"}
    assert results.trials.metrics_known.max() >= 25
    assert 35 < results.summary.evaluations[0] == len(widths) < 200


def test_a_run_that_leaves_most_workers_idle_names_the_flag(project, calls):
    def advice(workers, **keys):
        experiment = read_experiment(None, {"problems": problem(), "budget": 100, **keys})
        store = Store(project.out)
        store.problems = {label: each.info for label, each in experiment.problems.items()}
        widths = [(study, experiment.width(study)) for study in experiment.studies]
        return plan.idle_workers(widths, workers, store)

    assert "only 4 of 32 workers" in advice(32)
    assert advice(32).endswith("add --parallel all.")
    assert not any([advice(8), advice(32, seeds=4), advice(32, parallel="all")])
    assert not advice(300, optimizers="random")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("2h", 7200), ("1h 30m", 5400), ("1.5 Hours", 5400), ("90s", 90), ("1-0:00:30", 86_430)],
)
def test_durations(text, seconds):
    assert duration.seconds(text) == seconds


@pytest.mark.parametrize("text", [2, "1:30", "2 months", "500ms", "1,5h", "0s", "-1h", "", "999d"])
def test_a_duration_that_would_be_a_guess_is_refused(text):
    with pytest.raises(hpo.InputError):
        duration.seconds(text)


@pytest.fixture
def second_per_job(shuffled, monkeypatch):
    """The studies' clocks go by a time in which a job ends every second."""
    step = shuffled.step

    class Time:
        now = 1.0

        @classmethod
        def monotonic(cls):
            return cls.now

    def slow(self):
        Time.now += 1
        step(self)

    monkeypatch.setattr(clocks, "time", Time)
    monkeypatch.setattr(shuffled, "step", slow)
    return Time


def test_each_study_gets_its_own_time_across_stops_and_may_get_more(
    project, calls, shuffled, second_per_job, monkeypatch, capsys
):
    stop_at(shuffled, monkeypatch, {20, 50})
    keys = {"problems": problem(), "optimizers": "auto,tpe,random"}
    results = run_to_the_end(project, **keys, time="30s")
    assert "3 studies, 30s for each" in capsys.readouterr().out
    assert results.summary.finished.all()
    assert results.trials.groupby("optimizer").clock.max().between(30, 36).all()
    assert 90 <= len(results.trials) <= 90 + 3 * 6
    assert len(project.run(**keys, time="30s").trials) == len(results.trials)
    longer = project.run(**keys, time="1m").trials
    assert longer.groupby("optimizer").clock.max().between(60, 66).all()
    assert len(results.trials[COLUMNS].merge(longer[COLUMNS])) == len(results.trials)


def test_a_budget_ends_a_study_before_its_time_and_a_benchmark_takes_no_time(project, calls):
    assert len(project.run(problems=problem(), budget=7, time="1h", workers=0).trials) == 7
    with pytest.raises(hpo.InputError, match="a benchmark is compared by evaluations"):
        project.run(problems="cec2020/f1/d5", time="1h", name="other")


@pytest.mark.parametrize("keys", [{}, {"prune": True}])
def test_a_larger_budget_gives_the_trials_of_a_study_that_always_had_it(
    project, calls, shuffled, keys
):
    keys = keys | {"problems": problem(), "optimizers": "auto,tpe,qmc"}
    project.run(**keys, budget=50)
    grown = project.run(**keys, budget=100)
    assert 300 < len(calls()) <= 300 + 7
    assert not any(record.study.extended_from for record in grown.records)
    whole = project.run(**keys, budget=100, name="whole")
    pd.testing.assert_frame_equal(grown.trials[COLUMNS], whole.trials[COLUMNS], check_exact=True)


def test_a_swarm_goes_on_from_its_population_and_is_marked(project, calls, shuffled):
    keys = {"problems": problem(), "optimizers": "ihba"}
    first = project.run(**keys, budget=40)
    project.run(**keys, budget=60)
    project.run(**keys, budget=90)
    grown = project.run(**keys, budget=90, seeds=2)
    assert [record.study.extended_from for record in grown.records] == [[40, 60]] * 2
    assert grown.summary.evaluations.tolist() == [90, 90]
    values = grown.trials.query("seed == 0").value
    assert values[:40].tolist() == first.trials.value.tolist()
    before, after = (each.records[0].trace.populations for each in (first, grown))
    assert np.array_equal(after[len(before) - 1].x, before[-1].x)
    assert len(after) > 2 * len(before) - 1
    assert values.min() < first.trials.value.min()
    anew = project.run(problems=problem(), optimizers="ihba(label=anew)", budget=40)
    assert anew.trials.value.tolist() == first.trials.value.tolist()
    assert len(project.run(**keys, budget=90).trials) == 90


def test_a_benchmark_with_a_larger_budget_runs_anew_beside_the_stored(project, capsys):
    keys = {"problems": "cec2020/f1/d5", "optimizers": "dbo", "workers": 0}
    counts = [project.run(**keys, budget=n).summary.evaluations[0] for n in (100, 200, 100)]
    assert counts == [100, 200, 100]
    assert capsys.readouterr().out.count("Already finished") == 1


def test_repeats_are_averaged_and_the_best_is_confirmed_afresh(project, shuffled):
    project.write(
        "train.py",
        """
        import random
        def loss(params, seed):
            open("model.txt", "w").close()
            return {"loss": random.gauss(0, 1), "seed": seed}
        """,
    )
    problems = problem(repeats=4, metric="loss")
    results = project.run(problems=problems, optimizers="random", budget=20, seeds=4)
    trial = results.trials_of(results.records[0].study)[0]
    assert len(set(trial.samples)) == 4
    assert trial.value == pytest.approx(np.mean(trial.samples))
    assert results.trials.value_sd[0] == pytest.approx(np.std(trial.samples, ddof=1))
    assert results.trials.query("seed == 0").metrics_seed.nunique() == 1 < trial.metrics["seed"]
    assert results.summary.best_value.mean() < -0.7 < -0.5 < results.summary.confirmed_value.mean()
    assert len(list(results.folder.glob("studies/*/trials/*/model.txt"))) == 80
    assert project.run(problems=problems, optimizers="random", budget=20, seeds=5)
    with pytest.raises(hpo.InputError, match="deterministic, so each would give the same"):
        project.run(problems=problem(repeats=2, deterministic=True), budget=2)


def test_studies_with_one_seed_evaluate_a_point_and_fit_a_model_once(project, shuffled):
    log = project.write(".log", "")
    project.write(
        "w.py",
        f"""
        import hpo
        def note(*what): print(*what, file=open({str(log)!r}, "a"), flush=True)
        class W(hpo.Workload):
            deterministic = True
            def space(self): return {{"n": [0, 1, 2, 3, 4]}}
            def evaluate(self, data, params, context):
                note("trial", context.seed, params["n"])
                return 1 / params["n"] + context.seed
            def finish(self, data, params, context):
                note("fit", context.seed)
                return hpo.Final(metrics={{"test": params["n"] + context.seed}})
        """,
    )
    keys = {"problems": [{"workload": "w.py:W"}], "budget": 25, "seeds": 2}
    results = project.run(**keys, optimizers="random,tpe,qmc")
    trials = results.trials.query("state == 'COMPLETE'")
    assert (trials.value == 1 / trials.params_n + trials.seed).all()
    assert results.summary.test.tolist() == [4, 5] * 3
    sound = [
        line
        for line in log.read_text().splitlines()
        if not line.startswith("trial") or line[-1] != "0"
    ]
    assert len(sound) == len(set(sound)) == 2 * (4 + 1)
    log.write_text("")
    assert project.run(**keys, optimizers="grid").summary.test.tolist() == [4, 5]
    assert "fit" not in log.read_text()
    assert len(log.read_text().splitlines()) <= 2 + 2, "the failing point, and the check"


def test_a_slow_sampler_stalls_no_other_study(project, cluster, calls):
    hold = project.write(".hold", "")
    project.write(
        "slow.py",
        f"""
        import os, time, optuna
        class Slow(optuna.samplers.RandomSampler):
            def before_trial(self, study, trial):
                while trial.number == 2 and os.path.exists({str(hold)!r}):
                    time.sleep(0.01)
        """,
    )
    keys = {"problems": problem(), "optimizers": "slow.py:Slow,auto", "budget": 30}
    project.write("e.yaml", json.dumps(keys))
    where = ["--address", cluster.address, "--workers", 1, "--tracking-uri", "none"]
    driver = project.start("run", "e.yaml", *where)
    try:
        while len(calls()) < 32 and driver.poll() is None:
            time.sleep(0.05)
    finally:
        hold.unlink()
    assert driver.wait(100) == 0, driver.stdout.read()
    assert load(project.out).summary.evaluations.tolist() == [30, 30]


def test_on_a_cluster_a_free_study_proposes_only_for_workers_that_are_there(project, cluster):
    project.write("train.py", "import time\ndef loss(params): return time.sleep(0.3) or 1")
    keys = {"problems": problem(cpus=4), "optimizers": "tpe", "budget": 24, "parallel": "all"}
    results = project.run(**keys)
    trials = results.trials_of(results.records[0].study)
    unseen = np.arange(24) - np.cumsum([len(trial.saw) for trial in trials])
    assert unseen.max() == 2, "one trial runs on each node, and this one is next"


def test_a_mistyped_budget_can_be_lowered_to_the_stored_trials(
    project, calls, shuffled, monkeypatch
):
    stop_at(shuffled, monkeypatch, {12})
    with pytest.raises(KeyboardInterrupt):
        project.run(problems=problem(), optimizers="tpe", budget=2000)
    with pytest.raises(hpo.InputError, match="budget was 2000, is now 5"):
        project.run(problems=problem(), optimizers="tpe", budget=5)
    lowered, whole = (
        project.run(problems=problem(), optimizers="tpe", budget=20, name=name).trials[COLUMNS]
        for name in ("experiment", "whole")
    )
    pd.testing.assert_frame_equal(lowered, whole)


def test_a_swarm_that_gets_more_time_is_marked(project, calls, second_per_job):
    for limit in ("20s", "30s", "30s"):
        results = project.run(problems=problem(), optimizers="dbo", time=limit)
    assert 30 <= len(results.trials) <= 36
    assert "dbo-async planned for 20s and was extended to 30s" in compare(results).warnings[0]


def test_retrying_a_timed_study_gives_back_the_time_of_its_last_failures(
    project, second_per_job, monkeypatch
):
    outage = project.write(".outage", "")
    fails = f"trial.number > 9 and os.path.exists({str(outage)!r})"
    project.write("train.py", f"import os\ndef loss(trial): return 1 / (not ({fails}))")
    keys = {"problems": problem(), "optimizers": "random", "time": "30s"}
    assert project.run(**keys).summary.failures[0] >= 20
    outage.unlink()
    retried = project.run(**keys, retry_failed=True)
    assert retried.summary.failures[0] == 0
    assert 30 <= retried.trials.clock.max() <= 36
