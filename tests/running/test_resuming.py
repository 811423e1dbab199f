"""Stopping, continuing, and changes in between."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import optuna
import pandas as pd
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

from hpo.cli import main
from hpo.errors import HpoError, InputError
from hpo.store import urls
from hpo.store.folder import load

EXPERIMENT = """
problems:
  - objective: job/train.py:loss
    space: {x: {low: -5, high: 5}, n: {low: 1, high: 9, type: int}}
optimizers: [ihba, tpe]
budget: 30
"""
POSTGRES = os.environ.get("HPO_TEST_POSTGRES")


def set_up(project):
    project.write("e.yaml", EXPERIMENT)
    project.write("job/shape.py", "def bowl(x): return x * x")
    os.utime(project.write("job/offset.txt", "1.5"), (4e9, 4e9))  # from a clock that is ahead
    project.write(
        "job/train.py",
        f"""
        import os, pathlib, time
        from shape import bowl
        def loss(params):
            with open({str(project.path / ".calls")!r}, "a") as file:
                file.write(".")
            while os.path.getsize(file.name) > 20 and os.path.exists(file.name + ".hold"):
                time.sleep(0.05)
            offset = float(pathlib.Path(__file__).with_name("offset.txt").read_text())
            return bowl(params["x"] - offset) + params["n"]
        """,
    )


def calls(project):
    file = project.path / ".calls"
    return file.stat().st_size if file.exists() else 0


def assert_same_trials(first, second):
    """Of two projects. Their code names their own paths, so their studies' folders differ."""
    pd.testing.assert_frame_equal(
        *(each.trials.drop(columns=["folder", "started", "seconds"]) for each in (first, second))
    )


@pytest.fixture(scope="module")
def finished(module_project, cluster):
    set_up(module_project)
    return module_project.run("e.yaml", workers=2)


def test_ctrl_c_a_torn_journal_and_a_full_disk_lose_and_repeat_nothing(
    project, cluster, finished, capsys
):
    set_up(project)
    hold, journal = project.write(".calls.hold", ""), project.out / "e/journal.log"
    words = [
        "run",
        "e.yaml",
        "--address",
        cluster.address,
        "--workers",
        2,
        "--tracking-uri",
        "none",
    ]
    driver = project.start(*words)
    while calls(project) < 22 and driver.poll() is None:
        time.sleep(0.05)
    time.sleep(0.3)
    with pytest.raises(HpoError, match="another driver is running"):
        project.run("e.yaml")
    assert main(["status"]) == 0
    assert "e: running. 0/2 studies" in capsys.readouterr().out
    driver.send_signal(signal.SIGINT)
    assert "run the same command to continue" in driver.communicate(timeout=30)[0]
    assert driver.returncode == 130
    done, before = len(load(project.out).trials), calls(project)
    assert 19 <= done <= 20
    assert main(["report", "e"]) == 0

    hold.unlink()
    journal.write_bytes(journal.read_bytes() + b'{"op_code":4,"worker_id":"torn')
    Path(f"{journal}.lock").symlink_to(journal)
    driver = project.start(*words)
    room = journal.stat().st_size + 3000
    # Set once Ray is connected, whose logs would hit the limit too.
    next(line for line in driver.stdout if line.startswith("Ray:"))
    resource.prlimit(driver.pid, resource.RLIMIT_FSIZE, (room, room))
    assert "make room and run the same command" in driver.communicate()[0]
    assert len(load(project.out).trials) > done

    assert_same_trials(project.run("e.yaml", workers=2), finished)
    assert "Continuing from " in capsys.readouterr().out
    assert calls(project) - before <= 60 - done + 8  # in flight, or checked
    storage = JournalStorage(JournalFileBackend(str(journal)))
    for name in optuna.get_all_study_names(storage):
        trials = optuna.load_study(study_name=name, storage=storage).trials
        assert [trial.state.name for trial in trials] == ["COMPLETE"] * 30


@pytest.fixture
def again(project, module_project, finished):
    shutil.copytree(module_project.path, project.path, dirs_exist_ok=True)
    return project


def test_more_seeds_and_optimizers_run_only_what_is_new(again, module_project, finished, capsys):
    before = calls(module_project)
    again.write("job/shape.py", "# Comments and layout do not count.\ndef bowl(x):\n  return x*x")
    more = again.run("e.yaml", optimizers="ihba,random", seeds=2, workers=2)
    assert calls(module_project) - before == 3 * 30 + 1  # and one as a check
    assert more.summary.finished.tolist() == [True] * 4
    assert "Kept, but not part of this comparison: 1 study (tpe on" in capsys.readouterr().out
    pd.testing.assert_frame_equal(again.run("e.yaml").trials, finished.trials)
    assert calls(module_project) - before == 3 * 30 + 1  # and one as a check


@pytest.mark.parametrize(
    ("file", "old", "new", "message", "keepable"),
    [
        ("job/shape.py", "x * x", "abs(x)", "code: shape.py changed", True),
        ("job/offset.txt", "1.5", "2.5", "job/offset.txt changed", True),
        ("e.yaml", "high: 5", "high: 6", "space: x was .*5.0.*, is now .*6.0", False),
        ("e.yaml", "budget: 30", "budget: 20", "budget was 30, is now 20", False),
        (
            "e.yaml",
            "    space",
            "    direction: maximize\n    space",
            "direction was minimize",
            False,
        ),
    ],
)
def test_a_change_is_named_and_nothing_is_mixed_or_deleted(
    again, finished, file, old, new, message, keepable
):
    again.write(file, (again.path / file).read_text().replace(old, new))
    with pytest.raises(InputError, match=f"(?s){message}.*--name NEW") as refusal:
        again.run("e.yaml", seeds=2)
    assert ("--keep-results" in str(refusal.value)) == keepable
    pd.testing.assert_frame_equal(load(again.out).trials, finished.trials)
    if keepable:
        kept = again.run("e.yaml", keep_results=True)
        assert "kept across a change" in kept.problems["job/train.py:loss"].notes[-1]
        assert again.run("e.yaml").summary.finished.all()
        again.write(file, (again.path / file).read_text().replace(new, old))
        with pytest.raises(InputError, match=message):
            again.run("e.yaml")
    else:
        with pytest.raises(InputError, match=message):
            again.run("e.yaml", keep_results=True)


def test_an_edited_optimizer_runs_anew_under_a_new_label(project, cluster, capsys):
    code = (Path(__file__).parents[2] / "examples/jaya.py").read_text()
    project.write("jaya.py", code)
    keys = {"problems": "cec2020/f1/d5,cec2020/f2/d5", "budget": 60, "workers": 1}
    first = project.run(optimizers="jaya.py:Jaya,pso", **keys).summary
    project.write("jaya.py", code.replace("argmax", "argmin"))
    with pytest.raises(
        InputError, match=r"(?s)f1/d5 and cec2020/f2/d5: .*changed\nThey.*new label"
    ):
        project.run(optimizers="jaya.py:Jaya,pso", **keys)
    second = project.run(optimizers="jaya.py:Jaya(label=second),pso", **keys).summary
    assert "Already finished: 2 studies" in capsys.readouterr().out
    assert (first.best_value == second.best_value).tolist() == [False, True] * 2


def test_a_new_label_does_not_hide_changed_data(again):
    again.write("job/offset.txt", "2.5")
    again.write("e.yaml", EXPERIMENT.replace("    space", "    label: nice\n    space"))
    with pytest.raises(InputError, match=r"offset\.txt changed"):
        again.run("e.yaml")


def test_a_database_notices_changed_data_without_the_results_folder(project, cluster):
    set_up(project)
    options = {"storage": "sqlite:///.trials.db", "optimizers": "random", "budget": 2, "workers": 1}
    project.run("e.yaml", **options)
    with pytest.raises(InputError, match="keeps its trials in sqlite"):
        project.run("e.yaml", **options | {"storage": "sqlite:///.other.db"})
    shutil.rmtree(project.out)
    project.write("job/offset.txt", "2.5")
    with pytest.raises(InputError, match=r"offset\.txt changed"):
        project.run("e.yaml", **options)


def test_a_newer_format_is_refused(again):
    manifest = again.out / "e/experiment.json"
    manifest.write_text(manifest.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(InputError, match=r"has format 2.*Upgrade"):
        load(again.out)


@pytest.mark.parametrize(
    ("url", "clean"),
    [
        ("postgresql://me:hunter2@db/hpo", "postgresql://me@db/hpo"),
        ("postgresql://me:a@hunter2@db:1/hpo", "postgresql://me@db:1/hpo"),
        ("postgresql://db/hpo?password=hunter2&user=me", "postgresql://db/hpo?user=me"),
        ("http://me@corp.org:hunter2@host", "http://me@corp.org@host"),
        ("https://me:hunter%32@host:5000", "https://me@host:5000"),
    ],
)
def test_passwords_are_taken_out(url, clean):
    assert urls.without_password(url) == clean
    assert "hunter" not in urls.explain(OSError(f"no route to {url}, or hunter2@db"), url)


@pytest.mark.skipif(not POSTGRES, reason="needs PostgreSQL: see .ci/postgres")
def test_postgresql_keeps_its_password_and_admits_one_driver(project, cluster, finished, capsys):
    from hpo.store.folder import Store

    set_up(project)
    password = POSTGRES.split(":")[2].partition("@")[0]
    with pytest.raises(HpoError, match="cannot use the storage") as refusal:
        project.run("e.yaml", storage=POSTGRES.replace(password, "hunter2"))
    assert "hunter2" not in str(refusal.value)
    with (
        Store(project.path / ".elsewhere/e", POSTGRES).exclusive(),
        pytest.raises(HpoError, match="another driver is running 'e' on this storage"),
    ):
        project.run("e.yaml", storage=POSTGRES)
    results = project.run("e.yaml", storage=POSTGRES, tracking_uri=None, workers=2)
    assert_same_trials(results, finished)
    assert results.mlflow_url
    assert password not in "".join(capsys.readouterr())
    for file in filter(Path.is_file, project.out.rglob("*")):
        assert password.encode() not in file.read_bytes(), file


@pytest.mark.cluster
def test_kills_a_full_disk_and_dropped_connections_change_nothing():
    script = Path(__file__).parents[2] / "benchmarks/faults.py"
    storage = ["--storage", POSTGRES] if POSTGRES else []
    done = subprocess.run(
        [sys.executable, script, "--faults", "6", *storage], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
