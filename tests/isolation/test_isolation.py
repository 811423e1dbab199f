"""Untidy training code on two real nodes."""

import os
import signal
import subprocess
import sys
import time

import pandas as pd
import psutil
import pytest

from hpo.store.folder import Store, load
from hpo.tracking.connection import Connection

pytestmark = pytest.mark.usefixtures("cluster")
LINE = {"x": {"low": 0, "high": 1}}
UNTIDY = """
import argparse, json, os, subprocess, time
import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=3)
args, rng, calls, LOADED_BY = parser.parse_args(), np.random.default_rng(0), [], os.getpid()

def loss(params):
    import torch
    calls.append(params)
    assert json.load(open("out/best.json")) == "the user's"
    json.dump(params, open("out/best.json", "w"))
    torch.save(params, "model.pt")
    print("training with", params["x"])
    time.sleep(0.1)
    found = {
        "x": json.load(open("out/best.json"))["x"] + torch.load("model.pt")["x"] - params["x"],
        "state": len(calls) + rng.normal() + parser.parse_args().epochs + len(os.listdir()),
        "chance": torch.rand(1).item() + list(set("abcdefghijk")).index("a"),
        "variable": int(os.environ.get("LEFT", 0)),
        "loaded_by": LOADED_BY,
        "child": subprocess.Popen(["sleep", "999"], start_new_session=True).pid,
    }
    os.environ["LEFT"] = "1"
    os.chdir("out")
    return found
"""


def objective(name="train.py:loss", **keys):
    return [{"objective": name, "space": LINE, **keys}]


def test_nothing_that_a_trial_does_reaches_another_and_its_files_come_back(project):
    project.write("job/train.py", UNTIDY)
    best = project.write("job/out/best.json", '"the user\'s"')
    file = project.write("job/e.yaml", f"problems: {objective(metric='x')}")
    keys = {"optimizers": "random", "budget": 6}
    one, two = (project.run(file, name=f"w{n}", workers=n, **keys) for n in (1, 2))
    steady = ["value", "params_x", "metrics_state", "metrics_chance", "metrics_variable"]
    pd.testing.assert_frame_equal(one.trials[steady], two.trials[steady], check_exact=True)
    trials = one.trials
    assert trials.value.tolist() == trials.params_x.tolist()
    assert [trials[f"metrics_{n}"].nunique() for n in ("state", "loaded_by", "chance")] == [1, 1, 6]
    assert not trials.metrics_variable.any()
    assert not any(map(psutil.pid_exists, trials.metrics_child.astype(int)))
    for row in two.trials.itertuples():
        folder = two.folder / row.folder
        assert (folder / "out/best.json").read_text() == f'{{"x": {row.params_x}}}'
        assert (folder / "output.log").read_text() == f"training with {row.params_x}\n"
        assert (folder / "model.pt").exists()
    assert best.read_text() == '"the user\'s"'
    assert not (project.path / "job/model.pt").exists()


def test_memory_is_flat_although_each_trial_leaves_a_cycle(project):
    project.write(
        "train.py",
        """
        import numpy as np, psutil
        def loss(params):
            cycle = [np.ones(40 * 2**20 // 8)]
            cycle.append(cycle)
            family = [psutil.Process(), *psutil.Process().parents()[:2]]  # up to the worker
            return sum(process.memory_info().rss for process in family) / 2**20
        """,
    )
    mib = project.run(problems=objective(), optimizers="random", budget=200, workers=1).trials.value
    assert mib.max() - mib.min() < 20


@pytest.mark.parametrize("victim", ["trial", "server", "worker"])
def test_a_retried_trial_finds_what_it_had_saved(project, victim):
    project.write(
        "train.py",
        f"""
        import os, psutil, time
        def loss(params):
            if os.path.exists("epoch.txt"):
                return int(open("epoch.txt").read())
            open("epoch.txt", "w").write("7")
            print("first attempt")
            family = [psutil.Process(), *psutil.Process().parents()]
            family[{["trial", "server", "worker"].index(victim)}].kill()
            time.sleep(99)
        """,
    )
    results = project.run(problems=objective(), optimizers="random", budget=1, workers=1)
    assert results.trials.value.tolist() == [7]
    log = results.folder / results.trials.folder[0] / "output.log"
    assert log.read_text().startswith("first attempt\nhpo: this attempt starts with the files")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_trial_goes_on_from_its_files_after_the_driver_has_ended(project, cluster, stop):
    project.write(
        "job/train.py",
        """
        import os, time
        def loss(params):
            if os.path.exists("epoch.txt"):
                return 7
            open("epoch.txt", "w").close()
            open("signs/pid", "w").write(str(os.getpid()))
            time.sleep(99)
        """,
    )
    file = project.write("job/e.yaml", f"problems: {objective(shared='signs')}\nbudget: 1")
    driver = project.start("run", file, "--address", cluster.address, "--tracking-uri", "none")
    sign = project.path / "job/signs/pid"
    while not (sign.exists() and sign.read_text()):
        assert driver.poll() is None, driver.stdout.read()
        time.sleep(0.05)
    driver.send_signal(stop)
    driver.communicate()
    assert (
        psutil.wait_procs(
            map(psutil.Process, filter(psutil.pid_exists, [int(sign.read_text())])), 30
        )[1]
        == []
    )
    assert project.run(file, workers=1).trials.value.tolist() == [7]


def test_code_that_cannot_be_forked_is_imported_for_each_trial(project):
    project.write(
        "train.py",
        """
        import os
        from concurrent.futures import ThreadPoolExecutor
        POOL, CALLS = ThreadPoolExecutor(1), []
        POOL.submit(print).result()
        def loss(params):
            CALLS.append(1)
            return POOL.submit(len, CALLS).result()
        """,
    )
    trials = project.run(problems=objective(timeout=20), budget=3, workers=1).trials
    assert trials.value.tolist() == [1, 1, 1]


def test_threads_that_pytorch_used_on_import_do_not_hang_a_trial(project):
    project.write(
        "train.py",
        """
        import os, torch
        torch.set_num_threads(2)
        X, PID = torch.randn(2_000_000).exp(), os.getpid()
        def loss(params):
            return {"sum": X.exp().clamp(0, 9).sum(), "pid": PID}
        """,
    )
    problems = objective(cpus=2, timeout=20, metric="sum")
    trials = project.run(problems=problems, optimizers="random", budget=6, workers=2).trials
    assert (trials.value.count(), trials.value.nunique()) == (6, 1)
    assert trials.metrics_pid.nunique() <= 2


def test_the_objectives_own_mlflow_calls_reach_its_run(project):
    project.write(
        "train.py",
        """
        import mlflow
        from sklearn.linear_model import Ridge
        mlflow.set_tracking_uri("sqlite:///mine.db")
        mlflow.set_experiment("mine")
        mlflow.sklearn.autolog(log_models=False)
        def loss(trial):
            x = trial.suggest_float("x", 0, 1)
            trial.set_user_attr("best_epoch", [2, 10, 9][trial.number])
            mlflow.log_params({"x": "mine", "number": trial.number})  # opens a run, and leaves it
            for step in (1, 2):
                mlflow.log_metric("value", x * step, step=step)
            mlflow.log_text(str(x), "notes.txt")
            with mlflow.start_run(nested=True):
                Ridge(alpha=x).fit([[0], [1]], [0, 1])
            return [x]
        """,
    )
    project.run(problems=objective(), optimizers="random", budget=3, workers=1, tracking_uri=None)
    client = Connection(None, project.out).client
    experiment = client.get_experiment_by_name("experiment/trials").experiment_id
    runs = client.search_runs([experiment], order_by=["metrics.best_epoch"])
    assert [run.data.params["number"] for run in runs] == ["0", "2", "1"]
    for run in runs:
        x, run_id = run.data.metrics["value"], run.info.run_id
        assert [m.value for m in client.get_metric_history(run_id, "own.value")] == [x, 2 * x]
        assert (run.data.params["own.x"], run.data.params["run2/alpha"]) == ("mine", str(x))
        with open(client.download_artifacts(run_id, "notes.txt")) as notes:
            assert notes.read() == str(x)
    assert not [path for path in project.out.rglob("*") if path.name in ("mine.db", "mlruns")]
    assert sorted(os.listdir(project.path)) == ["results", "train.py"]


def test_without_isolation_trials_share_their_worker(project):
    project.write("train.py", "CALLS = []\ndef loss(p): return CALLS.append(p) or len(CALLS)")
    results = project.run(problems=objective(isolate=False), budget=3, workers=1)
    assert sorted(results.trials.value) == [1, 2, 3]
    store = Store(results.folder)
    assert [trial.folder for trial in store.trials(store.studies[0])] == [None] * 3


def test_files_that_are_open_or_unfinished_are_each_trials_own(project, cluster):
    project.write("job/rows.txt", "1\n2\n3\n")
    project.write(
        "job/train.py",
        """
        import atexit, logging, mlflow, os, threading, time
        ROWS, TABLE = open("rows.txt"), open("table.csv", "w")
        logging.basicConfig(filename="train.log", filemode="w", format="%(message)s", force=True)
        mlflow.start_run()
        def late(name):
            time.sleep(0.1)
            open(name, "w").close()
        def loss(params):
            logging.warning("once")
            mlflow.log_metric("seen", 1)
            TABLE.write("row")
            atexit.register(late, "at-exit")
            threading.Thread(target=late, args=["by-thread"]).start()
            os.symlink("train.log", "latest")
            with open("all.csv", "a") as common:
                common.write(".")
            return sum(map(int, ROWS))
        """,
    )
    project.write("job/e.yaml", f"problems: {objective(shared='all.csv')}\nbudget: 3")
    project.hpo(
        "run", "job/e.yaml", "--address", cluster.address, "--workers", 1, "--tracking-uri", "none"
    )
    trials = load(project.out).trials
    assert trials.value.tolist() == [6] * 3
    assert (project.path / "job/all.csv").read_text() == "..."
    for folder in trials.folder:
        files = {
            path.name: path.read_text()
            for path in (project.out / "e" / folder).rglob("*")
            if path.is_file()
        }
        assert files.pop("run.json").startswith('{"metrics": [["seen", 1.0')
        empty = dict.fromkeys(["at-exit", "by-thread", "output.log"], "")
        assert files == {"train.log": "once\n", "latest": "once\n", "table.csv": "row", **empty}


def test_a_scripts_function_keeps_to_its_trials_folder_and_can_pickle_its_classes(project, cluster):
    project.write(
        "run.py",
        f"""
        import os, pickle, time, hpo
        from pathlib import Path
        HERE, OUT = Path(__file__).parent, os.path.abspath("out.txt")
        class Model:
            def __init__(self, x): self.x = x
        def loss(params):
            (HERE / "model").write_bytes(pickle.dumps(Model(params["x"])))
            open(OUT, "w").close()
            time.sleep(0.2)
            return pickle.loads((HERE / "model").read_bytes()).x
        options = dict(address={cluster.address!r}, workers=2, tracking_uri="none", budget=4)
        hpo.run(problems=[{{"objective": loss, "space": {LINE}}}], **options)
        """,
    )
    subprocess.run([sys.executable, "run.py"], check=True)
    trials = load(project.out).trials
    assert trials.value.tolist() == trials.params_x.tolist()
    assert sorted(os.listdir(project.path)) == ["results", "run.py"]
    assert len(list(project.out.rglob("out.txt"))) == 4
