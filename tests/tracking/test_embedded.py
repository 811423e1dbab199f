"""The embedded store, when it is moved, damaged, old, or on a network disk."""

import lzma
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import mlflow
import numpy as np
import pytest
from alembic import command
from mlflow.store.db.utils import _get_alembic_config

from hpo.cli import main
from hpo.tracking import disks
from hpo.tracking.connection import Connection

STORED = Path(__file__).parents[1] / "stored/format-1"


@pytest.fixture
def registered(embedded, with_models):
    """Results with a model in the registry."""
    embedded.take(with_models)
    assert main(["register", "--name", "line"]) == 0
    return embedded


def assert_registry_works(site):
    with Connection(None, site.project.out, prepared=True).as_default():
        assert mlflow.pyfunc.load_model("models:/line/1").predict(np.zeros((1, 2))).tolist() == [0]


def files(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def sql(site, statement):
    with closing(sqlite3.connect(site.project.out / "mlflow.db")) as database:
        return database.execute(statement).fetchone()


def test_a_copy_of_the_project_leaves_its_original_alone_and_outlives_it(registered):
    original = registered.project.out
    registered.project.out = shutil.copytree(original, original.with_name("the copy é"))
    before = files(original)
    registered.run(file="small.yaml", seeds=3)
    registered.sync()
    assert files(original) == before
    shutil.rmtree(original)
    registered.assert_true_copy()
    assert_registry_works(registered)
    assert "copy" in registered.client.get_model_version("line", "1").description
    assert all(registered.text(run, "convergence.svg") for run in registered.studies())


DAMAGE = {
    "cut short": lambda content: content[:5000],
    "emptied": lambda content: b"",
    "overwritten in the middle": lambda content: content[:400_000].ljust(len(content), b"\xaa"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_database_is_rebuilt_with_its_registry(registered, damage, capsys):
    database = registered.project.out / "mlflow.db"
    database.write_bytes(DAMAGE[damage](database.read_bytes()))
    capsys.readouterr()
    registered.sync()
    assert capsys.readouterr().out.startswith(f"{database} was damaged, and is kept as mlflow.db.")
    registered.assert_true_copy()
    assert_registry_works(registered)


def test_everything_is_rebuilt_from_the_results_alone(registered):
    shutil.rmtree(registered.project.out / "mlartifacts")
    registered.sync()
    assert_registry_works(registered)
    assert all(registered.text(run, "convergence.svg") for run in registered.studies())
    for name in ("mlflow.db", "mlflow.db.backup"):
        (registered.project.out / name).write_text("no database" * 100)
    registered.sync()
    registered.assert_true_copy()


def test_the_store_of_release_0_1_0_is_brought_up_to_date(embedded):
    """That release copied tests/stored/format-1 elsewhere; a tag, a note and a version followed."""
    shutil.copytree(STORED, embedded.project.path, dirs_exist_ok=True)
    old = Path(__file__).with_name("mlflow-0.1.0.db.xz").read_bytes()
    (embedded.project.out / "mlflow.db").write_bytes(lzma.decompress(old))
    embedded.name = "kept"
    embedded.sync()
    embedded.assert_true_copy()
    assert_registry_works(embedded)
    assert {run.info.experiment_id for run in embedded.studies()} == {"1"}
    (noted,) = embedded.runs("kept", "tags.mine = 'kept'")
    assert noted.data.tags["mlflow.note.content"].endswith(")\n\nFor the paper.")
    assert noted.data.tags["model"] == embedded.client.get_model_version("line", "1").source


def test_the_database_of_an_earlier_mlflow_is_upgraded(embedded):
    uri = f"sqlite:///{embedded.project.out}/mlflow.db"
    newest = sql(embedded, "SELECT * FROM alembic_version")
    command.downgrade(_get_alembic_config(uri), "-1")
    assert sql(embedded, "SELECT * FROM alembic_version") != newest
    Connection(None, embedded.project.out)
    assert sql(embedded, "SELECT * FROM alembic_version") == newest


def test_on_a_network_disk_the_database_has_no_write_ahead_log(embedded, monkeypatch):
    embedded.project.out = embedded.project.out.rename(embedded.project.path / "my disk")
    assert sql(embedded, "PRAGMA journal_mode=WAL") == ("wal",)
    mount = str(embedded.project.out).replace(" ", "\\040")
    mounts = embedded.project.write("mounts", f"/dev/a / ext4 rw 0 0\nnas:/a {mount} nfs4 rw 0 0")
    monkeypatch.setattr(disks, "MOUNTS", mounts)
    assert disks.is_local(embedded.project.path)
    embedded.run(problems="cec2020/f1/d5", optimizers="random", budget=5)
    embedded.sync()
    embedded.assert_true_copy()
    assert sql(embedded, "PRAGMA journal_mode") == ("delete",)
