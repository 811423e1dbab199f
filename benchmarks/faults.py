"""Inflict faults on a run at random, and compare it with a calm run.

    python benchmarks/faults.py [--faults 100] [--storage postgresql://...]

Trials, workers, nodes, the driver and the MLflow server are killed. Every trial has a forked child.
A disk is full for a while, and a PostgreSQL storage drops all its connections.

Exits with 1 unless both runs end with the same trials, once each, in Optuna and in MLflow.
"""

import argparse
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.request import urlopen

import pandas as pd
import psutil
import sqlalchemy

from hpo.store.folder import Store
from hpo.tracking.connection import Connection
from hpo.workers.cluster import loopback

OBJECTIVE = """
import multiprocessing, os, time

def loss(params):
    if os.path.exists({slow!r}):
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[3600])
        child.start()
        with open({pids!r}, "a") as file:
            print(time.time(), os.getpid(), child.pid, file=file)
        time.sleep(0.25)
        child.kill()
        with open({checkpoint!r}, "w") as file:
            file.write("weights")
    if params["x"] > 0.8:
        raise ValueError("this corner fails")
    return (params["x"] - 0.3) ** 2 + abs(params["y"] - 0.02) + params["n"] / 50
"""
EXPERIMENT = """
problems:
  - objective: objective.py:loss
    space:
      x: {{low: -1, high: 1}}
      y: {{low: 1e-3, high: 1, log: true}}
      n: {{low: 1, high: 20, type: int}}
optimizers: [ihba, dbo, bas, tpe, cmaes]
budget: {budget}
"""
FAMILY = ["trial", "fork server", "worker"]  # each is the parent of the one before
# Ray's defaults take half a minute to declare a node dead.
QUICK_DEATH = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 300,
    "health_check_failure_threshold": 3,
}


class Site:
    """A head, two nodes, an MLflow server and a driver, each of which can be killed."""

    def __init__(self, folder: Path, stack: ExitStack, storage: str | None) -> None:
        from ray.cluster_utils import Cluster

        self.folder, self.storage, self.pids = folder, storage, folder / "pids"
        self.checkpoint = folder / "checkpoint"
        self.cluster = Cluster(True, head_node_args=self.node(0, _system_config=QUICK_DEATH))
        stack.callback(self.cluster.shutdown)
        self.nodes = [self.cluster.add_node(**self.node(2)) for _ in range(2)]
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        (folder / "server").mkdir()
        Connection(None, folder / "server")
        self.uri = f"http://127.0.0.1:{self.port}"
        self.start_server()
        stack.callback(self.kill_server)

    @staticmethod
    def node(cpus: int, **more: object) -> dict[str, object]:
        return {"num_cpus": cpus, "include_dashboard": False, **more}

    def start_server(self) -> None:
        command = [sys.executable, "-m", "mlflow", "server", "--workers", "1"]
        command += ["--port", str(self.port), "--backend-store-uri", "sqlite:///mlflow.db"]
        self.server = subprocess.Popen(
            command,
            cwd=self.folder / "server",
            env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        while self.server.poll() is None:
            with suppress(OSError), urlopen(f"{self.uri}/health"):
                return
            time.sleep(0.1)
        sys.exit("MLflow's server did not start")

    def kill_server(self) -> None:
        os.killpg(self.server.pid, signal.SIGKILL)
        self.server.wait()

    def start_driver(self, name: str, tracking_uri: str) -> None:
        command = [sys.executable, "-m", "hpo", "run", "job/experiment.yaml", "--name", name]
        command += ["--address", self.cluster.address, "--tracking-uri", tracking_uri]
        command += ["--storage", self.storage] if self.storage else []
        with (self.folder / "driver.log").open("a") as log:
            self.driver = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)

    def finish(self) -> None:
        if self.driver.wait(240):
            sys.exit((self.folder / "driver.log").read_text())

    def working_pid(self) -> int:
        """Wait for a trial to start, so that every kill hits a run that is under way."""
        seen, deadline = self.pids.stat().st_size, time.monotonic() + 120
        while self.pids.stat().st_size == seen:
            if self.driver.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"the run ended or hung:\n{(self.folder / 'driver.log').read_text()}")
            time.sleep(0.01)
        return int(self.pids.read_text().split()[-2])

    def kill(self, victim: str, rng: random.Random, name: str) -> None:
        pid = self.working_pid()
        time.sleep(rng.uniform(0, 0.3))
        if victim in FAMILY:
            with suppress(psutil.Error):
                trial = psutil.Process(pid)
                [trial, *trial.parents()][FAMILY.index(victim)].kill()
        elif victim == "disk":
            self.fill_disk()
            self.start_driver(name, self.uri)
        elif victim == "connection":
            self.drop_connections()
        elif victim == "node":
            self.cluster.remove_node(self.nodes.pop(rng.randrange(2)), allow_graceful=False)
            self.nodes.append(self.cluster.add_node(**self.node(2)))
        elif victim == "driver":
            self.driver.kill()
            self.driver.wait()
            self.start_driver(name, self.uri)
        else:
            self.kill_server()
            time.sleep(0.5)
            self.start_server()

    def fill_disk(self) -> None:
        """Have the trials' writes fail as on a full disk, until the run has stopped."""
        (self.folder / "full").symlink_to("/dev/full")
        (self.folder / "full").replace(self.checkpoint)
        if self.driver.wait(120) != 1:
            sys.exit(
                f"a full disk did not stop the run:\n{(self.folder / 'driver.log').read_text()}"
            )
        self.checkpoint.unlink()

    def drop_connections(self) -> None:
        others = "pid <> pg_backend_pid() AND datname = current_database()"
        query = f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}"
        engine = sqlalchemy.create_engine(str(self.storage), poolclass=sqlalchemy.NullPool)
        with engine.connect() as connection:
            connection.execute(sqlalchemy.text(query))

    def children_left(self) -> int:
        """How many of the trials' forked children are still alive."""
        left = 0
        for born, _, pid in map(str.split, self.pids.read_text().splitlines()):
            with suppress(psutil.Error):
                child = psutil.Process(int(pid))
                same = child.create_time() < float(born) + 5  # a later process may reuse the id
                left += same and child.status() != psutil.STATUS_ZOMBIE
        return left


def optuna_trials(store: Store) -> pd.DataFrame:
    return pd.DataFrame(
        {"optimizer": study.optimizer, "number": t.number, "state": t.state, "value": t.value}
        | t.params
        for study in store.studies
        for t in store.trials(study)
    )


def mlflow_runs(uri: str, folder: Path, name: str) -> tuple[pd.DataFrame, Counter[str]]:
    client = Connection(uri, folder).client
    studies, trials = (
        client.search_runs([client.get_experiment_by_name(n).experiment_id], max_results=50_000)
        for n in (name, f"{name}/trials")
    )
    table = pd.DataFrame(
        {
            "optimizer": run.data.tags["optimizer"],
            "number": int(run.data.tags["number"]),
            "state": {"FINISHED": "COMPLETE", "FAILED": "FAIL"}.get(run.info.status, "RUNNING"),
            "value": run.data.metrics.get("value"),
        }
        | {key: float(value) for key, value in run.data.params.items()}
        for run in trials
    )
    return table, Counter(run.info.status for run in studies)


def same(a: pd.DataFrame, b: pd.DataFrame) -> bool:
    a, b = (t.sort_values(["optimizer", "number"], ignore_index=True)[a.columns] for t in (a, b))
    return a.equals(b.astype(a.dtypes.to_dict()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--storage")
    args = parser.parse_args()
    rng = random.Random(args.seed)
    cycle = ["worker", "disk", "node", "server", "driver", "trial", "fork server"]
    cycle[1:1] = ["connection"] if args.storage else []
    victims = [cycle[n % len(cycle)] for n in range(args.faults)]
    rng.shuffle(victims)
    budget = 20 + 5 * args.faults
    calm, stormy = (f"{name}-{time.time_ns()}" for name in ("calm", "stormy"))

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(loopback())
        site, slow = Site(folder, stack, args.storage), folder / "slow"
        stack.callback(lambda: site.driver.kill())
        (folder / "job").mkdir()
        (folder / "job/objective.py").write_text(
            OBJECTIVE.format(slow=str(slow), pids=str(site.pids), checkpoint=str(site.checkpoint))
        )
        (folder / "job/experiment.yaml").write_text(EXPERIMENT.format(budget=budget))
        site.start_driver(calm, "none")
        site.finish()

        slow.touch()
        site.pids.touch()
        site.start_driver(stormy, site.uri)
        for victim in victims:
            site.kill(victim, rng, stormy)
        slow.unlink()
        site.finish()

        results = folder / "results"
        expected, found = (optuna_trials(Store(results / n, args.storage)) for n in (calm, stormy))
        tables = [
            pd.read_parquet(results / n / "trials.parquet").drop(columns=["started", "seconds"])
            for n in (calm, stormy)
        ]
        copied, studies = mlflow_runs(site.uri, folder, stormy)
        checks = {
            f"Optuna holds the calm run's {5 * budget} trials": len(found) == 5 * budget
            and same(expected, found),
            "no trial's child is left": not site.children_left(),
            "trials.parquet is the same": tables[0].equals(tables[1]),
            "MLflow holds each trial once, none running": same(expected, copied),
            "MLflow holds 5 finished studies and the comparison": studies == {"FINISHED": 6},
        }
    print(f"{args.faults} faults: {dict(Counter(victims))}")
    for text, passed in checks.items():
        print(f"{'yes' if passed else 'NO ':3} {text}")
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
