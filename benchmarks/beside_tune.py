"""One point of many_workers.py on real workers: `hpo run --parallel all` beside Ray Tune.

    python benchmarks/beside_tune.py [SEEDS]

Sixteen workers look a trial up in a tuning table, and sleep for its scaled training time. Each
study runs in a new process. Its clock starts with its first trial, so no start-up counts.
"""

import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from many_workers import OPTIMIZERS, RESULTS, SHARES, lowest_at, simulate, speed_up
from optuna.distributions import CategoricalDistribution
from timed_tasks import Table

TABLE, WORKERS = "tables/hpolib/parkinsons_telemonitoring", 16
MEAN_SECONDS = 4  # of a random trial
BUDGET = RESULTS[WORKERS] + WORKERS  # so that all workers are busy until the last result counted
OBJECTIVE = """
import time
import numpy as np

AXES = {axes!r}

def loss(params):
    began = time.time()
    cell = tuple(values.index(params[name]) for name, values in AXES.items())
    value, seconds = np.load({table!r}, mmap_mode="r")[cell]
    time.sleep(seconds)
    with open({log!r}, "a") as log:
        print(began, time.time(), value, file=log)
    return float(value)
"""


def ours(folder, axes, seed):
    import hpo

    space = {
        name: values
        if isinstance(values[0], str)
        else {"low": 0, "high": values[-1], "type": "int"}
        for name, values in axes.items()
    }
    problem = {"objective": f"{folder / 'objective.py'}:loss", "space": space}
    keys = {"budget": BUDGET, "seeds": [seed], "parallel": "all", "workers": WORKERS}
    hpo.run(problems=[problem], optimizers=["auto"], out=folder, tracking_uri="none", **keys)


def tune(folder, axes, seed):
    os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"

    import ray.tune
    from ray.tune.search.optuna import OptunaSearch

    from hpo.workers.cluster import connect

    space = {
        name: ray.tune.choice(values)
        if isinstance(values[0], str)
        else ray.tune.randint(0, len(values))
        for name, values in axes.items()
    }
    code = {}
    exec((folder / "objective.py").read_text(), code)
    loss = code["loss"]
    with connect(None, WORKERS, 1):
        ray.tune.Tuner(
            lambda config: {"value": loss(config)},
            param_space=space,
            tune_config=ray.tune.TuneConfig(
                metric="value",
                mode="min",
                num_samples=BUDGET,
                search_alg=OptunaSearch(seed=seed),
                max_concurrent_trials=WORKERS,
                reuse_actors=True,
            ),
            run_config=ray.tune.RunConfig(storage_path=str(folder / "tune"), verbose=0),
        ).fit()


def real(optimizer, task, seed):
    """The time and the loss of each result, in the units of `simulate`, and the busy share."""
    axes = {
        name: list(d.choices if isinstance(d, CategoricalDistribution) else range(d.high + 1))
        for name, d in task.space.items()
    }
    seconds = task.seconds * MEAN_SECONDS / task.sample[1].mean()
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryDirectory() as data:
        table, log = f"{data}/table.npy", f"{data}/log"
        np.save(table, np.stack([task.table.values, seconds], axis=-1))
        Path(name, "objective.py").write_text(OBJECTIVE.format(axes=axes, table=table, log=log))
        command = [sys.executable, __file__, optimizer, name, str(seed)]
        done = subprocess.run(command, cwd=name, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(done.stdout + done.stderr)
        began, ended, losses = np.loadtxt(log).T
    counted = ended.argsort()[: RESULTS[WORKERS]]
    first, last = began.min(), ended[counted[-1]]
    busy = (ended.clip(max=last) - began.clip(max=last)).sum() / (WORKERS * (last - first))
    print(f"{optimizer}, seed {seed}: {last - first:.0f} s, {busy:.0%} busy", file=sys.stderr)
    return np.c_[(ended[counted] - first) / MEAN_SECONDS, losses[counted]], busy


def simulated(optimizer, task, seed):
    study = simulate(OPTIMIZERS[optimizer](task, seed), task, WORKERS, seed, RESULTS[WORKERS])
    return np.array(study["results"]), 1.0


def main(seeds):
    task = Table(TABLE)
    best, median = task.table.values.min(), np.median(task.sample[0])
    print("| Clock | TPE's time | Busy: TPE, auto | TPE, end | auto, half time | Speed-up |")
    print("|---" * 6 + "|")
    for study in (simulated, real):
        rows, curves = [], []
        for seed in range(seeds):
            (theirs, their_share), (own, share) = (study(o, task, seed) for o in ("tpe", "auto"))
            end, final = theirs[-1, 0], (theirs[:, 1].min() - best) / (median - best)
            curves.append((lowest_at(own, SHARES * end, median) - best) / (median - best))
            half = curves[-1][len(SHARES) // 2 - 1]
            rows.append([end * MEAN_SECONDS, their_share, share, final, half])
        seconds, their_share, share, final, half = np.mean(rows, axis=0)
        print(
            f"| {study.__name__} | {seconds:.0f} s | {their_share:.0%}, {share:.0%} "
            f"| {final:.4f} | {half:.4f} | {speed_up(np.array([curves]), final)} |",
            flush=True,
        )


if __name__ == "__main__":
    if len(sys.argv) == 4:
        run, folder = {"auto": ours, "tpe": tune}[sys.argv[1]], Path(sys.argv[2])
        run(folder, runpy.run_path(folder / "objective.py")["AXES"], int(sys.argv[3]))
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 3)
