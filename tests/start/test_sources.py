"""Reading earlier results: folders, Optuna's storages and tables."""

import os
import shutil
import socket
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import optuna
import pandas as pd
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

from hpo.errors import InputError
from hpo.experiment.start import hints as reading
from hpo.start import within

POSTGRES = os.environ.get("HPO_TEST_POSTGRES")
STORED = Path(__file__).parents[1] / "stored/format-1"
SPACE = {
    "lr": {"low": 1e-4, "high": 1, "log": True},
    "solver": ["adam", "sgd", None],
    "bias": [True, False],
    "layers": [[64], [64, 32]],
}
pytestmark = pytest.mark.filterwarnings("ignore:.*(categorical distribution|experimental)")


def objective(trial):
    lr = trial.suggest_float("lr", 1e-3, 0.1, log=True)
    trial.suggest_categorical("solver", ["adam", "sgd", None])
    trial.suggest_categorical("bias", [True, False])
    trial.suggest_categorical("layers", [(64,), (64, 32)])
    trial.suggest_int("dropped", 1, 3)
    if trial.number == 2:
        trial.report(99, 0)
        raise optuna.TrialPruned
    return lr


def study_in(storage, name="first", trials=8):
    sampler = optuna.samplers.RandomSampler(0)
    study = optuna.create_study(
        storage=storage, study_name=name, direction="maximize", sampler=sampler
    )
    study.optimize(objective, trials)
    return study


def assert_holds(hints, study):
    complete = sorted((t for t in study.trials if t.number != 2), key=lambda t: -t.value)
    assert None in [trial.params["solver"] for trial in complete]
    for hint, trial in zip(hints, complete, strict=True):
        params = {name: trial.params[name] for name in SPACE}
        assert hint.params == pytest.approx(params | {"layers": str(list(params["layers"]))})
        assert hint.loss == pytest.approx(-trial.value)


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_an_optuna_study_is_read_in_every_form_and_nothing_is_written(starter):
    study = study_in("sqlite:///old.db")
    study_in(JournalStorage(JournalFileBackend("old.log")))
    study.trials_dataframe().to_csv("old.csv")
    study.trials_dataframe().to_excel("old.xlsx")
    starter.read(None)
    before = files()
    tables = [{"from": name, "direction": "maximize"} for name in ("old.csv", "old.xlsx")]
    for place in ("sqlite:///old.db", "old.db", Path("old.log"), *tables):
        start = starter.read(place, space=SPACE)
        assert_holds(*start.sources, study)
        assert "The best is the highest" in start.notes[0]
        assert "Left out: 1 without a result" in start.notes[0]
    assert files() == before


def test_a_table_serves_an_objective_that_defines_its_space(starter):
    study = study_in(None)
    study.trials_dataframe().to_csv("old.csv")
    (hints,) = starter.read("old.csv", "objective", direction="maximize").sources
    best = study.best_trial
    space = {name: best.distributions[name] for name in ("lr", "bias", "dropped")}
    assert within(hints, space)[0].params == {name: best.params[name] for name in space}


def test_a_study_and_its_objective_are_named_where_there_are_several(starter):
    study_in("sqlite:///old.db", trials=1)
    two = optuna.create_study(
        storage="sqlite:///old.db", study_name="two", directions=["minimize", "maximize"]
    )
    two.set_metric_names(["size", "accuracy"])
    two.optimize(lambda trial: (trial.suggest_float("x", 0, 1), 7), 1)
    for keys, message in [
        ({}, "several studies: 'first' and 'two'. Choose one with {from: ..., study: ...}"),
        ({"study": "tow"}, "Did you mean 'two'"),
        ({"study": "two"}, "several objectives: 'size' and 'accuracy'"),
        ({"study": "first"}, "has none of the parameters x and y"),
        ({"problem": "a"}, "not `problem`"),
    ]:
        with pytest.raises(InputError, match=message):
            starter.read({"from": "old.db", **keys})
    for value in ("accuracy", 1):
        start = starter.read({"from": "old.db", "study": "two", "value": value})
        assert start.sources[0][0].loss == -7
        assert "They say nothing about y." in start.notes[0]


def test_no_database_is_created_or_migrated(starter):
    study_in("sqlite:///old.db", trials=1)
    with closing(sqlite3.connect("old.db")) as old, closing(sqlite3.connect("other.db")) as other:
        old.executescript(
            "UPDATE alembic_version SET version_num = 'v2.6.0.a';"
            "ALTER TABLE trial_values DROP COLUMN value_type"
        )
        other.execute("CREATE TABLE readings (x)")
    starter.read(None)
    before = files()
    for place, message in [
        ("sqlite:///missing.db", "does not exist"),
        ("sqlite:///other.db", "without Optuna's tables"),
        ("old.db", "`optuna storage upgrade` on a copy"),
    ]:
        with pytest.raises(InputError, match=message):
            starter.read(place, space=SPACE)
    assert files() == before


def test_an_error_shows_no_password(starter):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"postgresql+psycopg://me:SEKRET@127.0.0.1:{closed.getsockname()[1]}/db"
        with pytest.raises(InputError, match=r"me@127\.0\.0\.1.*cannot be read") as error:
            starter.read(url)
    assert "SEKRET" not in str(error.value)


@pytest.mark.skipif(not POSTGRES, reason="needs PostgreSQL: see .ci/postgres")
def test_a_servers_study_is_read_and_its_password_is_kept_nowhere(starter, capsys):
    study_in(POSTGRES, "to start from")
    origin = {"from": POSTGRES, "study": "to start from"}
    starter.project.write("lr.py", "def loss(params): return params['lr']")
    starter.run({"objective": "lr.py:loss", "space": SPACE, "start": origin}, budget=2)
    said, password = capsys.readouterr().out, urlsplit(POSTGRES).password
    assert "Took 7 earlier results as hints from postgresql://" in said
    assert password not in said
    assert not any(password.encode() in content for content in files().values())


def test_a_folder_of_the_first_release_with_two_problems_is_read(starter):
    shutil.copytree(STORED / "results", "old")
    starter.read(None)
    before = files()
    with pytest.raises(InputError, match="several problems: 'line' and 'cec2020/f1/d5'"):
        starter.read("old")
    table = pd.read_parquet(STORED / "trials.parquet").query("problem == 'line'")
    table = table[table.state == "COMPLETE"]
    shutil.copy(STORED / "trials.parquet", "trials.parquet")
    for place in ("old", "old/kept", "trials.parquet"):
        (hints,) = starter.read(
            place, label="line", space={"slope": {"low": -9, "high": 9}}
        ).sources
        assert sorted(hint.params["slope"] for hint in hints) == sorted(table.params_slope)
    Path("trials.parquet").unlink()
    assert files() == before


@pytest.mark.parametrize(
    "text",
    [
        "learning_rate,solver,value\n0.5,adam,1.25\n0.25,sgd,2.5\n0.1,sgd,\n",
        "\ufeffMy runs;;\r\n\r\nRun;Learning Rate;Solver;Error;Remark\r\n1;0,5;Adam.;1,25;good\r\n"
        "2;0,25; SGD ;2,5\r\n3;0,1;sgd;n/a\r\n;;;\r\n",
        "params_learning_rate\tparams_solver\tvalue\tstate\n0.25\tsgd\t2.5\tCOMPLETE\n"
        "0.5\tadam\t1.25\tCOMPLETE\n0.1\tsgd\t0.1\tPRUNED\n",
    ],
)
def test_a_table_is_read_as_people_save_it(starter, text):
    Path("old.csv").write_bytes(text.encode())
    space = {"learning_rate": {"low": 0, "high": 1}, "solver": ["adam", "sgd"]}
    assert starter.read("old.csv", space=space).sources[0] == (
        ({"learning_rate": 0.5, "solver": "adam"}, 1.25),
        ({"learning_rate": 0.25, "solver": "sgd"}, 2.5),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("x,y\n0.5,0.5\n", "no column with the results"),
        ("x,loss,accuracy\n0.5,1,2\n", "'loss' and 'accuracy'. Choose one with {from: ..., value"),
        ("a,b,value\n0.5,1,2\n", r"no column for any parameter \(x and y\)"),
        ("x,value\n0.5,1\n0.6,2\n0.o7,3\n", "line 4, column 'x': '0.o7' is not a number"),
        ("x,value\n5,1\n", "none of its trials lies in the space .x: 5.0 is outside"),
        ("x,value\n0.5,nan\n", "has no trial that is complete"),
        ("x,x,value\n0.5,0.6,1\n", "more than one column named 'x'"),
        ('{"op_code": 0}\n{\n{}\n', "is not an Optuna journal, or is damaged"),
    ],
)
def test_a_table_that_cannot_serve_says_why(starter, text, message):
    Path("old.csv").write_text(text)
    with pytest.raises(InputError, match=f"start: old.csv: .*{message}"):
        starter.read("old.csv")


def test_a_large_source_keeps_its_best_and_a_sample_of_the_rest(starter):
    rows = (f"{n / 2000},{n}\n" for n in reversed(range(3000)))
    Path("old.csv").write_text("x,value\n" + "".join(rows))
    start = starter.read("old.csv")
    losses = [hint.loss for hint in start.sources[0]]
    assert (len(losses), losses[:500]) == (1000, list(range(500)))
    assert losses[-1] > 1990
    assert "999 outside the space (x: 1.4995 is outside" in start.notes[0]
    assert "1,001 over the limit" in start.notes[0]
    with open("huge.csv", "wb") as huge:
        huge.truncate(reading.MAX_BYTES + 1)
    with pytest.raises(InputError, match="the limit is 256 MiB"):
        starter.read("huge.csv")
