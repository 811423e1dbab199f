"""Runs on a real two-node cluster."""

import json
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import optuna
import pandas as pd
import pytest
from optuna.distributions import FloatDistribution
from ray._private.state import actors

import hpo
from hpo.errors import HpoError
from hpo.samplers import MetaheuristicSampler
from hpo.store.folder import Store

pytestmark = pytest.mark.usefixtures("cluster")
BOX = {"x": {"low": -5, "high": 5}, "y": {"low": -2, "high": 3}}
FOUR = ["ihba", "bas", "ecwgeo", "dbo"]


def objective(name="train.py:loss", **keys):
    return [{"objective": name, "space": BOX, **keys}]


def stored(project, name="experiment"):
    store = Store(project.out / name)
    return [trial for study in store.studies for trial in store.trials(study)]


def test_one_seed_gives_the_same_trials_everywhere(project):
    project.write("bowl.py", "def bowl(x, y): return (x - 1) * (x - 1) + 3 * abs(y + 0.5)")
    project.write(
        "train.py",
        """
        import os, time
        def loss(params):
            from bowl import bowl
            time.sleep(os.urandom(1)[0] / 50_000)  # so that trials overtake each other
            return bowl(**params)
        """,
    )
    keys = {"problems": objective(), "optimizers": [*FOUR, "tpe", "cmaes"], "budget": 40}
    one, two = (project.run(name=f"w{n}", workers=n, seeds=[7], **keys).trials for n in (1, 2))
    pd.testing.assert_frame_equal(
        one.drop(columns=["started", "seconds"]),
        two.drop(columns=["started", "seconds"]),
        check_exact=True,
    )

    def bowl(x, y):
        return (x - 1) * (x - 1) + 3 * abs(y + 0.5)

    space = {name: FloatDistribution(**box) for name, box in BOX.items()}
    for name in FOUR:
        seen = []
        hpo.minimize(
            lambda x, seen=seen: (seen.extend(x.tolist()), bowl(*x.T))[1],
            name,
            budget=40,
            seed=7,
            bounds=[(-5, 5), (-2, 3)],
        )
        sampler = MetaheuristicSampler(name, n_trials=40, seed=7, search_space=space)
        study = optuna.create_study(sampler=sampler)
        study.optimize(lambda t: bowl(t.suggest_float("x", -5, 5), t.suggest_float("y", -2, 3)), 40)
        on_ray = one[one.optimizer == name][["params_x", "params_y"]].to_numpy().tolist()
        assert on_ray == seen == [[t.params["x"], t.params["y"]] for t in study.trials]


def test_half_gpu_trials_spread_and_never_oversubscribe_a_card(project):
    project.write("data/offset.txt", "2.5")
    project.write(
        "train.py",
        """
        import os, time, numpy, psutil, threadpoolctl
        def loss(trial):
            node = next(p.pid for p in psutil.Process().parents() if p.name() == "raylet")
            trial.set_user_attr("card", [node, os.environ["CUDA_VISIBLE_DEVICES"]])
            trial.set_user_attr("file", __file__)
            pools = threadpoolctl.threadpool_info()
            trial.set_user_attr("threads", max(pool["num_threads"] for pool in pools))
            time.sleep(0.25)
            return float(open("data/offset.txt").read()) + 0 * trial.suggest_float("x", -5, 5)
        """,
    )
    results = project.run(problems=objective(gpus=0.5), optimizers="random", budget=48)
    assert (results.trials.value == 2.5).all()
    events = defaultdict(list)
    for trial in stored(project):
        attrs = trial.attrs
        assert attrs["threads"] == 1
        assert not attrs["file"].startswith(str(project.path)), "it must not rely on a shared disk"
        start = trial.started
        events[tuple(attrs["card"])] += [(start, 1), (start + trial.seconds, -1)]
    peaks = [np.cumsum([step for _, step in sorted(card)]).max() for card in events.values()]
    assert peaks == [2, 2]


def test_a_request_that_no_node_can_meet_is_reported_and_can_wait_for_one(project, cluster):
    project.write("train.py", "def loss(params): return params['x']")
    keys = {"problems": objective(cpus=5), "optimizers": "random", "budget": 2}
    with pytest.raises(HpoError, match=r"needs 5 CPU and 0 GPU, but no node has that"):
        project.run(**keys)

    with ThreadPoolExecutor() as threads:
        run = threads.submit(project.run, wait_for_nodes=True, **keys)
        # An autoscaler adds nodes for actors that are pending.
        while not any(actor["State"] == "PENDING_CREATION" for actor in actors().values()):
            assert not run.done()
            time.sleep(0.1)
        node = cluster.add_node(num_cpus=5)
        assert run.result().summary.finished.all()
    cluster.remove_node(node)


def test_a_fault_fails_its_trial_alone_and_keeps_the_traceback(project):
    project.write(
        "train.py",
        f"""
        import ctypes, os, re, signal, sys, optuna
        def loss(trial):
            x = trial.suggest_float("x", -5, 5)
            if trial.number == 1: raise KeyError("no such column")
            if trial.number == 2: return float("nan")
            if trial.number == 3: ctypes.string_at(0)
            if trial.number == 4: re.match("(a*)*b", "a" * 99)  # holds the GIL
            if trial.number == 5: sys.exit(3)
            if trial.number == 6: return None
            if trial.number == 7: raise optuna.TrialPruned
            if trial.number == 8 and not os.path.exists({str(project.path / "once")!r}):
                open({str(project.path / "once")!r}, "w").close()
                os.kill(os.getpid(), signal.SIGKILL)
            return x
        """,
    )
    results = project.run(problems=objective(timeout=3), optimizers="random", budget=10, workers=2)
    assert results.trials.state.tolist() == ["COMPLETE", *["FAIL"] * 6, "PRUNED", *["COMPLETE"] * 2]
    assert (project.path / "once").exists()
    errors = [trial.error for trial in stored(project)]
    for number, words in {
        1: ["line 5, in loss", "KeyError: 'no such column'"],
        2: ["returned NaN"],
        3: ["line 7 in loss", "Segmentation fault"],
        4: ["line 8 in loss", "timeout of 3 s"],
        5: ["SystemExit: 3"],
        6: ["returned None"],
    }.items():
        assert all(word in errors[number] for word in words), errors[number]


def test_a_run_whose_first_trials_all_fail_stops_and_runs_once_fixed(project):
    keys = {"problems": objective(), "optimizers": "pso", "budget": 1000, "workers": 1}
    project.write("train.py", "def loss(params): return params['z']")
    with pytest.raises(HpoError, match=r"(?s)first 1\d trials .* all failed.*KeyError: 'z'"):
        project.run(**keys)
    project.write("train.py", "def loss(params): return params['x']")
    summary = project.run(**keys | {"budget": 20}).summary
    assert summary[["evaluations", "failures"]].to_numpy().tolist() == [[20, 0]]


def test_an_optuna_objective_defines_its_space_as_it_runs(project):
    project.write(
        "train.py",
        """
        def objective(trial, seed):
            if trial.suggest_categorical("kind", ["tree", None]):
                return seed - trial.suggest_int("depth", 1, 9)
            return seed + trial.suggest_float("c", 0.01, 10, log=True)
        """,
    )
    problems = [{"objective": "train.py:objective", "direction": "maximize"}]
    keys = {"problems": problems, "optimizers": "pso,tpe,random", "budget": 30, "seeds": [100]}
    results = project.run(workers=2, **keys)
    trials = results.trials
    tree = trials.params_kind == "tree"
    assert 0 < tree.sum() < 90
    assert (trials.value[tree] == 100 - trials.params_depth[tree]).all()
    assert (trials.value[~tree] == 100 + trials.params_c[~tree]).all()
    assert trials.params_c[tree].isna().all()
    assert (
        results.summary.best_value.tolist()
        == trials.groupby("optimizer", sort=False).value.max().tolist()
    )
    assert [t.params for t in stored(project)] == [
        r.params(n) for r in results.records for n in range(30)
    ]


def test_what_is_recorded_is_what_an_optuna_objective_got(project):
    project.write("data.txt", "3")
    project.write("util.py", "ONE = 1")
    project.write("src/sibling.py", "TWO = 2")
    project.write(
        "src/train.py",
        """
        import numpy as np
        from util import ONE
        from .sibling import TWO
        THREE, DRAWN = int(open("data.txt").read()), np.random.rand()
        def ranged(trial):
            return trial.suggest_float("x", 100, 200) + 0 * trial.suggest_float("y", 0, 1)
        def layered(trial):
            trial.set_user_attr("odd", {np.int64(1): DRAWN})
            layers = trial.suggest_categorical("layers", [(ONE,), (TWO, THREE)])
            return sum(layers) + trial.suggest_categorical("k", list(np.arange(2)))
        """,
    )
    problems = [*objective("src/train.py:ranged"), {"objective": "src.train:layered"}]
    results = project.run(problems=problems, optimizers="tpe", budget=12, workers=2)
    ranged, layered = (trials for _, trials in results.trials.groupby("problem", sort=False))
    assert ranged.value.tolist() == ranged.params_x.tolist()
    sums = layered.params_layers.map({"(1,)": 1, "(2, 3)": 5})
    assert layered.value.tolist() == (sums + layered.params_k).tolist()
    assert results.summary.random_fallbacks.tolist() == [0, 2]  # those of the very first trial
    assert len({trial.attrs["odd"] for trial in stored(project)[12:]}) == 1
    code = Store(results.folder).studies[0].identity["problem"]["code"]
    assert set(code) == {"train.py", "sibling.py", "../util.py"}

    fixed = {"name": "fixed", "params": {"X": 150, "y": 0}}
    with pytest.raises(HpoError, match="asks for 'x'; the experiment gives X, y"):
        project.run(name="typo", problems="src/train.py:ranged", optimizers=[fixed])


def test_a_plug_in_runs_as_last_edited_and_its_error_ends_only_its_study(project, monkeypatch):
    plug_in = """
        import hpo
        class Still(hpo.Optimizer):
            def iterate(self, pop, rng):
                pop.{method}((yield 0 * pop.x))
        """
    project.write("still.py", plug_in.format(method="keep_better"))
    monkeypatch.syspath_prepend(project.path)
    __import__("still")
    project.write("still.py", plug_in.format(method="keep_beter"))
    project.write("train.py", "def loss(params): return params['x']")
    optimizers = [{"name": "still.py:Still", "size": 2}, "random"]
    broken, sound = project.run(problems=objective(), optimizers=optimizers, budget=4).records
    assert "keep_beter" in broken.error
    assert sound.finished


def test_plug_ins_reach_workers_that_do_not_have_them(project, monkeypatch):
    plug_in = """
        from dataclasses import dataclass
        import hpo
        @dataclass(frozen=True)
        class {name}(hpo.Optimizer):
            def iterate(self, pop, rng):
                from {module} import STEP
                pop.keep_better((yield pop.best + STEP * rng.normal(size=pop.x.shape)))
        """
    project.write("walk.py", plug_in.format(name="Walk", module="step"))
    project.write("step.py", "STEP = 0.1")
    project.write("site/hopper/__init__.py", plug_in.format(name="Hop", module=".step"))
    project.write("site/hopper/step.py", "STEP = 0.2")
    project.write("site/hopper-1.dist-info/METADATA", "Name: hopper\nVersion: 1")
    project.write("site/hopper-1.dist-info/entry_points.txt", "[hpo.optimizers]\nhop = hopper:Hop")
    project.write("bad.py", plug_in.format(name="Bad", module="nowhere"))
    monkeypatch.syspath_prepend(project.path / "site")
    optimizers = ["walk.py:Walk", "hop", {"name": "hopper:Hop", "size": 7}, "bad.py:Bad"]
    results = project.run(problems="cec2020/f1/d5", optimizers=optimizers, budget=60, workers=1)
    assert results.summary.evaluations.tolist() == [60, 60, 60, 0]
    assert "No module named 'nowhere'" in results.records[-1].error

    from hpo.benchmarks import cec2020

    here = hpo.minimize(cec2020(1, dim=5), sys.modules["hopper"].Hop(), budget=60, seed=0)
    assert results.summary.best_value[1] == here.best_value
    manifest = json.loads((results.folder / "experiment.json").read_text())
    assert list(manifest["entries"][0]["identity"]["optimizer"]["code"]) == ["step.py", "walk.py"]
