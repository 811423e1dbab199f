"""Hosts that differ from a developer's laptop."""

import errno
import fcntl
import json
import os
import stat
import subprocess
import sys
import tempfile
from importlib import import_module

import numba
import pytest

from hpo import caches, cores, locks
from hpo.benchmarks import cec, competition
from hpo.cli import main
from hpo.errors import HpoError, InputError
from hpo.search.catalog import method
from hpo.store.folder import Store

LINE = {"x": {"low": 0, "high": 1}}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/job/step", {"job/cpu.max": "300000 100000", "job/step/cpu.max": "max 100000"}, 3),
        ("0::/job", {"job/cpu.max": "6400000 100000", "other/cpu.max": "100000 100000"}, 8),
        ("3:cpu,cpuacct:/job", {"cpu/job/cpu.cfs_quota_us": 4, "cpu/job/cpu.cfs_period_us": 1}, 4),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 8),
    ],
)
def test_the_cores_are_those_of_the_lowest_quota(membership, files, expected, project, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(8)))
    for name, text in files.items():
        project.write(name, f"{text}\n")
    assert cores.usable(project.write("membership", membership), project.path) == expected


@pytest.mark.cluster
def test_a_local_ray_with_one_core_a_long_tmpdir_and_a_home_that_cannot_be_entered(project):
    long = project.path / ("t" * 100)
    long.mkdir()
    project.write(
        "t.py",
        """
        import glob, multiprocessing.connection, os
        def loss(params):
            multiprocessing.connection.Listener().close()
            (logs,) = glob.glob(os.path.realpath(os.environ["TMPDIR"]) + "/*/ray")
            return os.stat(os.path.dirname(logs)).st_mode & 0o777
        """,
    )
    script = f"""if True:
        import json, os, hpo
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        names = "PYTHONBREAKPOINT", "TMPDIR", "RAY_TMPDIR", "HOME"
        before = [os.environ.get(name) for name in names]
        problems = [{{"objective": "t.py:loss", "space": {LINE}}}]
        results = hpo.run(problems=problems, optimizers="random", budget=1, tracking_uri="none")
        print(json.dumps([results.trials.value[0], before == [os.environ.get(n) for n in names]]))
    """
    environment = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")}
    environment |= {"TMPDIR": str(long), "HOME": os.devnull}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert "1 node, 1 CPU" in output
    assert json.loads(output.splitlines()[-1]) == [0o700, True]
    assert not list(long.glob("hpo-*"))


@pytest.fixture
def no_home(project, monkeypatch):
    """A home in which not even root can write. Gives the folder for temporary files."""
    monkeypatch.setenv("HOME", os.devnull)
    monkeypatch.setenv("NUMBA_CACHE_DIR", "")
    for name in ("XDG_CACHE_HOME", "HPO_CACHE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(project.path))
    numba.config.reload_config()
    return project.path


def test_compiled_code_is_cached_privately_without_a_home(no_home, project):
    project.write("site/__pycache__", "a file, so nothing can be cached beside the code")
    project.write("site/installed.py", "def twice(x): return 2 * x")
    sys.path.insert(0, str(project.path / "site"))
    assert caches.njit()(import_module("installed").twice)(2) == 4
    folder = no_home / f"swarm-hpo-{os.getuid()}"
    assert list(folder.rglob("*.nbi"))
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_matplotlib_gets_a_folder_only_without_a_home(no_home, monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": str(no_home)})
    caches.place_matplotlib()
    assert "MPLCONFIGDIR" not in os.environ
    os.environ["HOME"] = os.devnull
    caches.place_matplotlib()
    assert os.environ["MPLCONFIGDIR"] == str(no_home / f"swarm-hpo-{os.getuid()}/matplotlib")


def test_a_temporary_cache_that_others_can_write_is_not_used(no_home):
    shared = caches.folder()
    shared.chmod(0o777)
    assert caches.folder() != shared


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_disk_without_locks_still_admits_one_driver(code, project, monkeypatch):
    def flock(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.3)
    store = Store(project.out / "e")
    with store.exclusive():
        assert store.is_running()
        with pytest.raises(HpoError, match="another driver"), Store(store.folder).exclusive():
            pass
    assert not store.is_running()


def test_without_minionpy_only_what_needs_it_says_so(project, monkeypatch, capsys):
    (benchmark,) = competition.Cec2020().expand("cec2020/f1/d5")
    assert benchmark.function
    monkeypatch.setitem(sys.modules, "minionpy", None)
    with pytest.raises(InputError, match="imode needs the package minionpy"):
        method("imode", {}).check(100, benchmark.space, benchmark)
    cec._tables.cache_clear()
    competition._function.cache_clear()
    assert main(["run", "--problem", "cec2020/d5", "--budget", "9", "--dry-run"]) == 2
    assert "CEC2020 needs the package minionpy" in capsys.readouterr().err
    assert main(["list"]) == 0
    project.write("t.py", "def loss(params): return params['x']")
    problems = [{"objective": "t.py:loss", "space": LINE}]
    assert len(project.run(problems=problems, optimizers="lshade", budget=5, workers=0).trials) == 5
