"""Trials per second with a trivial objective and one MLflow run per trial, beside Ray Tune.

    python benchmarks/overhead.py [SETUP ...]

Each set-up runs in a new process, with two workers and a SQLite store. The time is from the first
trial's start until the last record is written, so no start-up counts, but all catching up does.
"""

import contextlib
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

TRIALS = {"hpo": 4000, "tune-by-hand": 1000, "tune-reuse": 300, "tune-defaults": 16}
TITLES = {
    "hpo": "hpo",
    "tune-by-hand": "Ray Tune: reused actors, no loggers, WAL, a hand-written `log_batch` callback",
    "tune-reuse": "Ray Tune: reused actors, WAL, its MLflow callback",
    "tune-defaults": "Ray Tune with OptunaSearch and its MLflow callback, defaults",
}
OBJECTIVE = """
import os, time

def loss(params):
    if not os.path.exists({mark!r}):
        open({mark!r}, "w").close()
    return sum(value * value for value in params.values())
"""


def ours(folder: Path, trials: int) -> None:
    import hpo

    space = {f"x{n}": {"low": -1, "high": 1} for n in range(5)}
    problem = {"objective": f"{folder / 'objective.py'}:loss", "space": space}
    hpo.run(problems=[problem], optimizers=["random"], budget=trials, out=folder, workers=2)


def tune(folder: Path, trials: int, setup: str) -> None:
    import os

    from hpo.tracking.connection import Connection

    if setup != "tune-defaults":
        os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"
        Connection(None, folder)  # the same store as ours: WAL, and synchronous=NORMAL

    import mlflow
    import optuna
    import ray.tune
    from mlflow.entities import Metric, Param
    from ray.air.integrations.mlflow import MLflowLoggerCallback
    from ray.tune.search.optuna import OptunaSearch

    from hpo.workers.cluster import connect

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    uri = f"sqlite:///{folder / 'mlflow.db'}"
    client = mlflow.MlflowClient(uri)
    experiment = client.create_experiment("experiment/trials", (folder / "artifacts").as_uri())

    class ByHand(ray.tune.Callback):
        def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
            run = client.create_run(experiment).info.run_id
            metric = Metric("value", trial.last_result["value"], int(time.time() * 1000), 0)
            client.log_batch(run, [metric], [Param(k, str(v)) for k, v in trial.config.items()])
            client.set_terminated(run)

    code: dict[str, Any] = {}
    exec((folder / "objective.py").read_text(), code)
    loss = code["loss"]
    theirs = MLflowLoggerCallback(uri, experiment_name="experiment/trials")
    with connect(None, 2, 1):
        ray.tune.Tuner(
            lambda config: {"value": loss(config)},
            param_space={f"x{n}": ray.tune.uniform(-1, 1) for n in range(5)},
            tune_config=ray.tune.TuneConfig(
                metric="value",
                mode="min",
                num_samples=trials,
                search_alg=OptunaSearch(sampler=optuna.samplers.RandomSampler(0)),
                reuse_actors=setup != "tune-defaults",
            ),
            run_config=ray.tune.RunConfig(
                storage_path=str(folder / "tune"),
                callbacks=[ByHand() if setup == "tune-by-hand" else theirs],
                verbose=0,
            ),
        ).fit()


def finished_runs(database: Path) -> int:
    query = (
        "SELECT count(*) FROM runs JOIN experiments USING (experiment_id) "
        "WHERE experiments.name = 'experiment/trials' AND status = 'FINISHED'"
    )
    with (
        contextlib.suppress(sqlite3.Error),
        contextlib.closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as store,
    ):
        return store.execute(query).fetchone()[0]
    return 0


def rate(setup: str) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder, trials = Path(name), TRIALS[setup]
        (folder / "objective.py").write_text(OBJECTIVE.format(mark=str(folder / "began")))
        with (folder / "log").open("w") as log:
            command = [sys.executable, __file__, setup, name]
            process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        while finished_runs(folder / "mlflow.db") < trials:
            if process.poll() is not None and finished_runs(folder / "mlflow.db") < trials:
                sys.exit((folder / "log").read_text())
            time.sleep(0.25)
        seconds = time.time() - (folder / "began").stat().st_mtime
        process.wait()
        return trials / seconds


def main(words: list[str]) -> None:
    if len(words) == 2 and words[1] not in TRIALS:
        setup, folder = words[0], Path(words[1])
        ours(folder, TRIALS[setup]) if setup == "hpo" else tune(folder, TRIALS[setup], setup)
        return
    print("| Set-up | Trials | Trials/s |\n|---|---|---|")
    for setup in words or TRIALS:
        print(f"| {TITLES[setup]} | {TRIALS[setup]:,} | {rate(setup):.3g} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
