"""A password in a setting's URL reaches the trial, and nothing that is stored or shown."""

import json
import os
import stat

import pytest

from hpo import passwords
from hpo.errors import HpoError, InputError

URL = "postgresql://me:SEKRET@db/plant"
BLANKED = "postgresql://me:***@db/plant"
LINE = "x: {low: 0, high: 1}"
CODE = """
    import os
    from dataclasses import dataclass
    import hpo, optuna

    def connect(url):
        password = url.split(":")[2].partition("@")[0]
        assert password == os.environ["EXPECTED"]
        print("connecting to", url, "with", password)

    class Model:
        def __init__(self, db): self.layout = {"source": db}
        def predict(self, x): return x

    @dataclass(frozen=True)
    class Plant(hpo.Workload):
        db: str = ""
        def space(self): return {"x": {"low": 0, "high": 1}}
        def describe(self, data): return [f"read from {self.db}"]
        def evaluate(self, data, params, context):
            connect(self.db)
            return params["x"]
        def finish(self, data, params, context):
            return hpo.Final(Model(self.db), diagnostics={"db": self.db})

    class Remote(optuna.samplers.RandomSampler):
        def __init__(self, db: str = "", seed=None):
            assert os.environ["EXPECTED"] in db
            super().__init__(seed)

    def loss(params):
        for url in (params["fixed"], params["choice"], params["nested"]["urls"][0]):
            connect(url)
        if params["x"] > 0.7:
            raise OSError(f"no route to {url}, or {os.environ['EXPECTED']} is wrong")
        return {"value": params["x"], "source": url}

    def by_run(trial):
        urls = [f"mysql://me:{os.environ['EXPECTED']}@db/{n}" for n in (1, 2)]
        connect(trial.suggest_categorical("db", urls))
        return trial.suggest_float("x", 0, 1)
"""
EXPERIMENT = f"""
    budget: 4
    optimizers: [random, {{name: code.py:Remote, db: "{URL}"}}]
    problems:
      - {{workload: code.py:Plant, db: "{URL}1"}}
      - {{workload: code.py:Plant, db: "{URL}2"}}
      - objective: code.py:by_run
      - objective: code.py:loss
        metric: value
        space:
          {LINE}
          fixed: "{URL}"
          choice: ["{URL}1", "{URL}2"]
          nested: [{{urls: ["{URL}"]}}]
          y: {{low: 0, high: 1, when: {{choice: "{URL}1", fixed: "{URL}"}}}}
      - {{command: "sh fit.sh {URL} {{x}}", metric: v, space: {{{LINE}}}}}
"""


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch):
    monkeypatch.setattr(passwords, "_remembered", set())
    monkeypatch.setenv("EXPECTED", "SEKRET")


def holding(folder, text):
    files = filter(os.path.isfile, folder.rglob("*"))
    return [str(file.relative_to(folder)) for file in files if text.encode() in file.read_bytes()]


@pytest.mark.parametrize(
    "text",
    [
        "postgresql+psycopg://me:{}@db:5432/plant",
        "redis://:{}@db",
        "https://me@corp.org:{}@host/repo.git@main",
        "W(db=mysql://me:{0}@db/a, cache=redis://me:{0}@db)",
        '["amqp://a:{0}@one", "amqp://b:{0}@two"]',
    ],
)
@pytest.mark.parametrize("password", ["p@ss", "a/b#c?d", "1234", "12#ab", "it's", "a b", "ü%40:"])
def test_a_password_before_the_host_is_blanked(text, password):
    assert passwords.blank(text.format(password)) == text.format("***")


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://db/plant?user=me&password={}&sslmode=require",
        "W(db=https://host/data?access_token={}, n=1)",
        "jdbc:sqlserver://db:1433;user=me@corp;Password={};database=plant",
        '{{"url": "https://host/a.csv?sig={}"}}',
    ],
)
def test_a_password_in_the_query_is_blanked(text):
    assert passwords.blank(text.format("a)b%2F")) == text.format("***")


@pytest.mark.parametrize(
    "text",
    [
        "http://host:8080/users/@me",
        "http://host:8080?mail=me@corp.org",
        "mongodb://one:27017,two:27017/db?app=a@b",
        "http://[::1]:80/a@b",
        "ssh://git@host:22/a@b",
        "curl http://host:{port}/ --mail me@corp.org",
        "curl http://host:80 --mail me@corp.org",
        "https://host/?max_tokens=5&design=a",
        "W(db=https://host/?token=***): 3 rows",
    ],
)
def test_what_tells_two_set_ups_apart_is_kept(text):
    assert passwords.blank(text) == text


def test_only_trials_get_the_password_and_a_new_one_is_no_change(project, capsys, monkeypatch):
    project.write("code.py", CODE)
    project.write("fit.sh", 'echo "$1"; case "$1" in *":$EXPECTED@"*) echo "v=$2";; esac')
    project.write("e.yaml", EXPERIMENT)
    results = project.run("e.yaml", workers=0, tracking_uri=None)
    assert results.mlflow_url
    assert set(results.failures) == {
        ("code.py:loss", f"OSError: no route to {BLANKED}, or *** is wrong")
    }
    assert f"code.py:Plant(db={BLANKED}1)" in results.problems
    assert set(results.trials.params_choice.dropna()) == {f"{BLANKED}1", f"{BLANKED}2"}
    assert results.trials.params_y.notna().any()
    assert "SEKRET" not in "".join(capsys.readouterr())
    assert holding(project.out, "SEKRET") == []
    assert {"output.log", "MLmodel", "mlflow.db", "journal.log", "report.html"} <= {
        os.path.basename(name).removesuffix("-wal") for name in holding(project.out, ":***@")
    }
    folders = [results.folder / folder for folder in results.trials.folder]
    assert {stat.S_IMODE(folder.stat().st_mode) for folder in folders} == {0o700}

    monkeypatch.setenv("EXPECTED", "ROTATED")
    project.write("e.yaml", EXPERIMENT.replace("SEKRET", "ROTATED"))
    more = project.run("e.yaml", workers=0, optimizers="random", seeds=2)
    assert "Already finished: 5 studies" in capsys.readouterr().out
    assert all(error.startswith("OSError") for _, error in more.failures)
    assert holding(project.out, "ROTATED") == []


def test_another_user_or_host_is_a_change_and_the_message_has_no_password(project):
    project.write("t.py", "def loss(params): return 1")
    problem = {"objective": "t.py:loss", "space": {"x": [1, 2], "db": URL}}
    project.run(problems=[problem], optimizers="untuned(params={x: 1})", workers=0)
    assert holding(project.out, "SEKRET") == []
    problem["space"]["db"] = URL.replace("@db", "@other")
    with pytest.raises(InputError, match=r"was postgresql://me:\*\*\*@db/plant, is now .*\*@other"):
        project.run(problems=[problem], optimizers="untuned(params={x: 1})", workers=0)


def test_choices_that_differ_only_in_their_password_are_refused(project):
    project.write("t.py", "def loss(params): return 1")
    space = {"db": [URL, URL.replace("SEKRET", "OTHER")]}
    with pytest.raises(InputError, match="with two passwords"):
        project.run(problems=[{"objective": "t.py:loss", "space": space}], budget=2, dry_run=True)


def test_the_failures_that_stop_a_run_and_the_objectives_own_mlflow_calls(project):
    project.write(
        "t.py",
        """
        import mlflow
        def loss(params):
            mlflow.log_params(params)
            raise OSError(params["db"])
        """,
    )
    problem = {"objective": "t.py:loss", "space": {"x": [1], "db": URL}}
    with pytest.raises(HpoError, match=r"OSError: postgresql://me:\*\*\*@db"):
        project.run(problems=[problem], optimizers="random", budget=1, workers=0)
    assert holding(project.out, "SEKRET") == []
    (logged,) = project.out.rglob("run.json")
    assert json.loads(logged.read_text())["params"]["db"] == BLANKED


@pytest.mark.parametrize("storage", [None, "sqlite:///trials.db"])
def test_a_folder_that_stored_the_password_is_continued_and_cleansed(
    project, storage, monkeypatch, capsys
):
    project.write("code.py", CODE)
    project.write("fit.sh", 'echo "v=$2"')
    # The long address makes Optuna's study name end within the password.
    long = URL.replace("me:", "m" * 86 + ":")
    project.write("e.yaml", EXPERIMENT.replace(f'Plant, db: "{URL}2"', f'Plant, db: "{long}"'))
    options = {"workers": 0, "storage": storage, "optimizers": "random"}
    with monkeypatch.context() as before:  # as release 0.1.0 wrote it
        before.setattr(passwords, "_blank", str)
        before.setattr(passwords, "find", lambda value: iter(()))
        before.setattr("hpo.store.manifest.BLANKED", "unknown")
        old = project.run("e.yaml", **options, tracking_uri="none" if storage else None)
    kept = ["results/e/experiment.json", "trials.db" if storage else "results/e/journal.log"]
    assert set(kept) <= set(holding(project.path, "SEKRET"))
    # That release kept no output, evidence or checksums.
    for file in [*project.out.rglob("output.log"), project.out / "e/evidence.json"]:
        file.unlink()
    for head in project.out.rglob("study.json"):
        head.write_text(json.dumps({**json.loads(head.read_text()), "crc": {}}))
    next(project.out.glob("e/studies/*/study.json")).unlink()

    new = project.run("e.yaml", **options, seeds=2)
    said = capsys.readouterr().out
    assert "it has been taken out" in said
    assert "Already finished: 4 studies" in said
    assert "Continuing from 4 stored trials" in said
    assert (
        new.trials.query("seed == 0").value.dropna().tolist() == old.trials.value.dropna().tolist()
    )
    assert holding(project.path, ":SEK") == ["e.yaml"]
