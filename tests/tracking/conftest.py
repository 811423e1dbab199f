"""The two kinds of MLflow that the same tests run against, and what a true copy looks like."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import urlopen

import pandas as pd
import pytest
import sqlalchemy

from hpo.cli import main
from hpo.store.folder import Store
from hpo.tracking.connection import Connection

POSTGRES = os.environ.get("HPO_TEST_POSTGRES")
STATUS = {"COMPLETE": "FINISHED", "FAIL": "FAILED", "PRUNED": "KILLED"}
GATED = """
import time
from pathlib import Path
import mlflow

def loss(trial):
    x = trial.suggest_float("x", 0, 1)
    if trial.number == 2:  # goes on by an epoch for each file that the test makes
        for epoch in range(4):
            while not Path({gates!r}, str(epoch)).exists():
                time.sleep(0.05)
            trial.report(1 / (epoch + 1), epoch)
            mlflow.log_metric("accuracy", epoch / 10, step=epoch)
            print("epoch", epoch, flush=True)
    return x
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition, seconds=60):
    """The first true result of `condition`."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"not within {seconds} s"
        time.sleep(0.2)
    return found


@pytest.fixture(name="until")
def until_fixture():
    return until


@pytest.fixture(autouse=True)
def forget_models():
    """A model's code stays imported from its folder, which a test may have deleted."""
    yield
    for name in [name for name in sys.modules if name.startswith("hpo_model_")]:
        del sys.modules[name]


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """MLflow takes seconds to make one."""
    store = Connection(None, tmp_path_factory.mktemp("empty")).embedded
    store.back_up()
    return store.out / "mlflow.db.backup"


@pytest.fixture(scope="session")
def with_models(tmp_path_factory):
    """A project whose results/small has two short studies with final models."""
    folder = tmp_path_factory.mktemp("models")
    for name in ("line.py", "model.py"):
        shutil.copy(Path(__file__).parents[1] / "stored/format-1" / name, folder)
    keys = {"problems": [{"workload": "line.py:Line"}], "optimizers": ["random"], "budget": 2}
    (folder / "small.yaml").write_text(json.dumps(keys))
    words = ["run", "small.yaml", "--seeds", "2", "--workers", "0", "--tracking-uri", "none"]
    subprocess.run([sys.executable, "-P", "-m", "hpo", *words], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="session")
def team_server(tmp_path_factory):
    """`mlflow server` as in cluster/servers/: PostgreSQL, passwords, and artifacts through it."""
    if not POSTGRES:
        pytest.skip("needs PostgreSQL; see .ci/postgres")
    folder, port, password = tmp_path_factory.mktemp("server"), free_port(), secrets.token_hex(12)
    url = sqlalchemy.make_url(POSTGRES).set(drivername="postgresql+psycopg")
    databases = [f"mlflow_{secrets.token_hex(4)}" for _ in range(2)]
    with sqlalchemy.create_engine(url, isolation_level="AUTOCOMMIT").connect() as postgres:
        for name in databases:
            postgres.exec_driver_sql(f"CREATE DATABASE {name}")
    runs, users = (url.set(database=name).render_as_string(False) for name in databases)
    settings = (Path(__file__).parents[2] / "cluster/servers/auth.ini").read_text()
    ours = "postgresql+psycopg://mlflow@postgres/mlflow_users"
    (folder / "auth.ini").write_text(settings.replace(ours, users))
    command = [sys.executable, "-m", "mlflow", "server", "--app-name=basic-auth", "--workers=1"]
    command += [f"--port={port}", f"--backend-store-uri={runs}", "--artifacts-destination=files"]
    environment = os.environ | {
        "MLFLOW_AUTH_ADMIN_PASSWORD": password,
        "MLFLOW_FLASK_SERVER_SECRET_KEY": secrets.token_hex(16),
        "MLFLOW_AUTH_CONFIG_PATH": str(folder / "auth.ini"),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=log, stderr=log, process_group=0
        )

    def answers():
        assert process.poll() is None, (folder / "log").read_text()
        with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
            return True

    try:
        until(answers, 180)
        yield port, password
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Line(ThreadingHTTPServer):
    """The way to the server, on which a test makes faults."""

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), Relay)
        self.target = target
        self.fault = lambda path: None
        """Gives None, "cut", "busy", or "unanswered" for a request that is carried out."""


class Relay(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.fault(self.path)
        if fault == "busy":
            self.answer(429, [("Retry-After", "0")], b"")
        elif fault != "cut":
            with closing(HTTPConnection("127.0.0.1", self.server.target)) as server:
                server.request(self.command, self.path, body, dict(self.headers))
                response = server.getresponse()
                content = response.read()
            if fault != "unanswered":
                kind = response.getheader("Content-Type", "text/plain")
                self.answer(response.status, [("Content-Type", kind)], content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    def answer(self, status, headers, content):
        self.send_response_only(status)
        for header in [*headers, ("Content-Length", len(content))]:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)


class Site:
    """A project with an MLflow. `name` is an experiment's name that no other test has."""

    def __init__(self, project, uri=None, line=None):
        self.project, self.uri, self.line = project, uri, line
        self.name = f"e{secrets.token_hex(4)}"
        self.flags = ["--tracking-uri", uri] if uri else []

    @property
    def folder(self):
        return self.project.out / self.name

    @property
    def client(self):
        return Connection(self.uri, self.project.out, prepared=True).client

    def run(self, **keys):
        """Run in this process, and leave MLflow to `sync`."""
        return self.project.run(**{"name": self.name, "workers": 0} | keys)

    def take(self, project):
        """Begin with the files of another project, which has one experiment."""
        shutil.copytree(project, self.project.path, dirs_exist_ok=True)
        next(self.project.out.glob("*/experiment.json")).parent.rename(self.folder)

    def sync(self, folder=None):
        assert main(["sync", str(folder or self.folder), *self.flags]) == 0

    def runs(self, name, wanted=""):
        found = self.client.get_experiment_by_name(name)
        return self.client.search_runs([found.experiment_id], wanted) if found else []

    def studies(self, name=None):
        return self.runs(name or self.name, "tags.kind = 'study'")

    def trials(self, wanted=""):
        return self.runs(f"{self.name}/trials", wanted)

    def curve(self, run, key):
        return sorted(
            (m.step, m.value) for m in self.client.get_metric_history(run.info.run_id, key)
        )

    def text(self, run, path):
        if path not in [file.path for file in self.client.list_artifacts(run.info.run_id)]:
            return ""
        return Path(self.client.download_artifacts(run.info.run_id, path)).read_text()

    def start_gated(self):
        """Start a driver whose third trial waits for `open_gate`."""
        (gates := self.project.path / "gates").mkdir(exist_ok=True)
        self.project.write("job/train.py", GATED.format(gates=str(gates)))
        problem = {"objective": "train.py:loss", "space": {"x": {"low": 0, "high": 1}}}
        keys = {"name": self.name, "problems": [problem], "optimizers": ["random"], "budget": 5}
        self.project.write("job/e.yaml", json.dumps(keys))
        return self.project.start("run", "job/e.yaml", "--workers", 0, *self.flags)

    def open_gate(self, *epochs):
        for epoch in epochs:
            self.project.write(f"gates/{epoch}", "")

    @contextmanager
    def outage(self):
        if self.line:
            self.line.fault = lambda path: "cut"
            yield
            self.line.fault = lambda path: None
            return
        database = self.project.out / "mlflow.db"
        away = database.rename(database.with_name("away"))
        database.mkdir()
        yield
        database.rmdir()
        away.rename(database)

    def assert_true_copy(self, folder=None, name=None):
        """MLflow has each stored study and trial once, as it is, and nothing else."""
        store, name = Store(folder or self.folder), name or self.name
        assert Counter(
            (
                r.data.tags["optimizer"],
                r.data.tags["number"],
                r.info.status,
                r.data.metrics.get("value"),
            )
            for r in self.runs(f"{name}/trials")
        ) == Counter(
            (study.optimizer, str(t.number), STATUS[t.state], t.value)
            for study in store.all_studies
            for t in store.trials(study)
            if t.finished
        )
        runs = self.studies(name)
        assert len(runs) == len(list(filter(store.has_results, store.all_studies)))
        for run in runs:
            (study,) = (s for s in store.all_studies if run.data.tags["study"].endswith(s.key))
            record, trials = store.record(study), store.trials(study)
            assert run.info.run_name == f"{study.optimizer} seed {study.seed} on {study.problem}"
            assert run.info.status == ("FINISHED" if record.finished else "KILLED")
            count = record.trace.counts.evaluations
            assert run.data.tags["progress"] == f"{count} of {study.budget}"
            table = pd.DataFrame(record.trace.trials).query("state == 'COMPLETE'")
            best = store.problems[study.problem].direction[:3]
            assert run.data.metrics["best_value"] == table.value.agg(best)
            for step, value in self.curve(run, "best_value"):
                assert value == table.value[table.number < step].agg(best)
            times = [t for x in trials if x.finished for t in (x.started, x.started + x.seconds)]
            if times := times or record.span:
                assert run.info.end_time == pytest.approx(1000 * max(times), abs=2)
                assert run.info.start_time == pytest.approx(1000 * min(times), abs=500)


@pytest.fixture
def embedded(project, empty_database):
    project.out.mkdir()
    shutil.copy(empty_database, project.out / "mlflow.db")
    return Site(project)


@pytest.fixture
def served(project, team_server, monkeypatch):
    port, password = team_server
    for name in ("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD"):
        monkeypatch.setenv(name, "")  # so that what a connection sets is taken back
    with Line(port) as line:
        threading.Thread(target=line.serve_forever, args=[0.02], daemon=True).start()
        yield Site(project, f"http://admin:{password}@127.0.0.1:{line.server_port}", line)
        line.shutdown()


@pytest.fixture(params=["embedded", "served"])
def site(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def ui(project):
    """Starts `hpo ui` in the project, and gives its process."""
    started = []

    def start(*words):
        started.append(project.start("ui", "--no-browser", "--port", free_port(), *words))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
