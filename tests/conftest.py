import contextlib
import gc
import os
import random
import secrets
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import hpo.tracking
from hpo.lazy import collect_seldom
from hpo.running import driver
from hpo.workers.inline import InlineExecutor

# The test cluster and the drivers that join it share these.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_USAGE_STATS_REPORT_URL"] = "off://none"
os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
os.environ.pop("MLFLOW_TRACKING_URI", None)  # or the tests would fill the developer's server
collect_seldom()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests without Ray go first, and compile the kernels that each worker otherwise would.

    The long files come next, or one process would end the suite alone.
    """
    for item in items:
        if {"cluster", "tuned"} & set(item.fixturenames):  # `tuned` starts a Ray of its own
            item.add_marker("cluster")
    long = {"test_resuming", "test_docs", "test_sync", "test_predict", "test_installed"}
    with_ray = {item.path for item in items if item.get_closest_marker("cluster")}
    items.sort(key=lambda item: 1 if item.path.stem in long else 2 * (item.path in with_ray))


def pytest_collection_finish():
    gc.freeze()  # or every collection would walk through all the imported libraries


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["HPO_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def own_import_path():
    """Loading a user's file puts its folder on the path for good."""
    before = list(sys.path)
    yield
    sys.path[:] = before


@pytest.fixture(autouse=True)
def no_default_mlflow():
    """`mlflow.set_tracking_uri` sets the environment for good, and `hpo run` obeys that."""
    yield
    if (mlflow := sys.modules.get("mlflow")) and mlflow.is_tracking_uri_set():
        mlflow.set_tracking_uri(None)


class Project:
    """A user's folder."""

    def __init__(self, path):
        self.path = path
        self.out = path / "results"
        self.workers = None

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text), encoding="utf-8")
        return file

    def start(self, *words):
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "hpo", *map(str, words)],
            cwd=self.path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def hpo(self, *words, status=0):
        process = self.start(*words)
        output = process.communicate()[0]
        assert process.returncode == status, output
        return output

    def run(self, file=None, **options):
        """Run the driver here. With workers it needs the `cluster` fixture, or it starts a Ray."""
        defaults = {"out": self.out, "tracking_uri": "none", "workers": self.workers}
        with contextlib.chdir(self.path):
            return hpo.run(file, **defaults | options)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


@pytest.fixture(scope="module")
def module_project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("project"))


@pytest.fixture
def shuffled(project, monkeypatch):
    """Runs the project without Ray. Several jobs are out at once, and end in a random order."""

    class Shuffled(InlineExecutor):
        workers = 5
        order = random.Random(0)

        def room(self, kind):
            return self.workers - len(self.jobs)

        def step(self):
            self.order.shuffle(self.jobs)
            super().step()

    monkeypatch.setattr(driver, "InlineExecutor", Shuffled)
    project.workers = 0
    return Shuffled


@pytest.fixture(scope="session")
def cluster():
    """Two real nodes on loopback, each with 4 declared CPUs and a declared GPU. Connected."""
    import ray
    from ray.cluster_utils import Cluster

    from hpo.workers.cluster import loopback

    home = str(Path.home())
    node = {"num_cpus": 4, "num_gpus": 1, "include_dashboard": False}
    # Idle workers would start for every declared CPU, and there are only a few real ones.
    config = {"prestart_worker_first_driver": False, "enable_worker_prestart": False}
    with loopback():
        cluster = Cluster(True, head_node_args=node | {"_system_config": config})
        cluster.add_node(**node)
        cluster.connect()
        os.environ["HOME"] = home
        yield cluster
        ray.shutdown()
        cluster.shutdown()
