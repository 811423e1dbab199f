"""Which changes between two runs are refused, and which are none."""

import json
import os
import random
import sqlite3
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hpo
from hpo.errors import HpoError
from hpo.optimizers.dbo import DBO
from hpo.running import probes, surroundings, verification
from hpo.store.folder import Store, load
from hpo.trial import Trial

SPACE = {"x": {"low": 0, "high": 1}, "arch": ["b", "c"]}
HEADER = """
import glob, importlib, json, os, sqlite3, subprocess, sys, time
import numpy as np
import pandas as pd
sys.path.insert(0, os.path.join(os.path.dirname(__file__), "src"))
"""
NOISE = "int.from_bytes(os.urandom(6)) / 2**48"


def text(name, form="{}"):
    return lambda project, n: project.write(name, form.format(n))


def parquet(project, n):
    pd.DataFrame({"v": [float(n)]}).to_parquet(project.path / "train.parquet")


def binary(project, n):
    np.array([float(n)]).tofile(project.path / "x.bin")


def database(project, n):
    with closing(sqlite3.connect(project.path / "d.db")) as connection, connection:
        connection.execute(f"PRAGMA user_version = {n}")


def added(project, n):
    project.write(f"days/{n}.csv", str(n))


def removed(project, n):
    for name in ("1", "2"):
        project.write(f"days/{name}.csv", name)
    if n > 1:
        (project.path / "days/2.csv").unlink()


def relinked(project, n):
    (project.path / "current.csv").unlink(missing_ok=True)
    (project.path / "current.csv").symlink_to(project.write(f".versions/{n}.csv", str(n)))


def variable(project, n):
    os.environ["HPO_TEST_SCALE"] = str(n)


def library(project, n):
    """An installed package, outside the experiment's folder."""
    site = "../site-packages"
    project.write(f"{site}/gauge/__init__.py", f"V = {n}")
    project.write(f"{site}/gauge.dist-info/METADATA", f"Name: gauge\nVersion: {n}.0")
    sys.modules.pop("gauge", None)
    sys.path.append(str((project.path / site).resolve()))


def one_branch(project, n):
    for arch in "bc":
        project.write(f"tables/{arch}.bin", str(n if arch == "c" else 1))


@dataclass
class Kind:
    """An expression that the objective adds to its value, and how what that gives is changed."""

    value: str
    change: object
    named: str = ""
    noisy: bool = False
    keys: dict | None = None


CSV = "float(open('d.csv').read())"
PARQUET = "pd.read_parquet('train.parquet').v[0]"
GLOB = "sum(float(open(f).read()) for f in glob.glob('days/*.csv'))"
SCRIPT = "float(subprocess.check_output([sys.executable, '-S', 'fit.py']))"
ELSEWHERE = "float(open('{beside}/far.csv').read())"
BY_NAME = "importlib.import_module('models.net').V"
REFUSED = {
    "a table": Kind(CSV, text("d.csv"), "d.csv changed"),
    "a parquet file": Kind(PARQUET, parquet, "train.parquet changed"),
    "a memory map": Kind("np.memmap('x.bin', dtype='f8')[0]", binary, "x.bin changed"),
    "a database": Kind(
        "sqlite3.connect('d.db').execute('PRAGMA user_version').fetchone()[0]", database, "d.db"
    ),
    "an added file": Kind(GLOB, added, "days/100.csv was added"),
    "a removed file": Kind(GLOB, removed, "days/2.csv is gone"),
    "a link's target": Kind("float(open('current.csv').read())", relinked, "current.csv changed"),
    "a hidden file": Kind("float(open('.env').read())", text(".env"), "now gives"),
    "a file elsewhere": Kind(ELSEWHERE, text("../far.csv"), "far.csv changed"),
    "a file above": Kind("float(open('../up.csv').read())", text("../up.csv"), "up.csv changed"),
    "a prompt": Kind("len(open('prompt.md').read())", text("prompt.md"), "prompt.md changed"),
    "a file of one choice": Kind(
        "np.fromfile(f'tables/{params[\"arch\"]}.bin', 'u1').size", one_branch, "c.bin changed"
    ),
    "a launched script": Kind(SCRIPT, text("fit.py", "print({})"), "fit.py changed"),
    "a shell script": Kind(
        "float(subprocess.check_output(['sh', 'f.sh']))", text("f.sh", "echo {}"), "f.sh changed"
    ),
    "a module by name": Kind(BY_NAME, text("models/net.py", "V = {}"), "models/net.py"),
    "a module by path": Kind("__import__('part').V", text("src/part.py", "V = {}"), "src/part.py"),
    "code that no trial has reached": Kind(
        "importlib.import_module('late').f(0)",
        text("late.py", "def f(x): return {} if x else 0"),
        "late.py",
    ),
    "a variable": Kind("float(os.environ['HPO_TEST_SCALE'])", variable, "environment variable"),
    "a library": Kind("gauge.V", library, "gauge went from 1.0 to 100.0"),
    "data that breaks it": Kind(f"1 / (100 - {CSV})", text("d.csv"), "now ends in ZeroDivision"),
    "without isolation": Kind(PARQUET, parquet, "train.parquet", keys={"isolate": False}),
    "a declared file": Kind(CSV, text("d.csv"), "d.csv changed", keys={"files": ["d.csv"]}),
    "noisy: a table": Kind(f"0 * {CSV}", text("d.csv"), "d.csv changed, and whether", True),
    "noisy: a file that trials write back": Kind(
        f"0 * {CSV} * open('d.csv', 'w').write('1')", text("d.csv"), "d.csv changed", True
    ),
    "noisy: a parquet file": Kind(f"0 * {PARQUET}", parquet, "train.parquet changed", True),
    "noisy: an added file": Kind(f"0 * {GLOB}", added, "100.csv was added", True),
    "noisy: a script": Kind(f"0 * {SCRIPT}", text("fit.py", "print({})"), "fit.py changed", True),
    "noisy: elsewhere": Kind(f"0 * {ELSEWHERE}", text("../far.csv"), "far.csv changed", True),
    "noisy: a library": Kind("0 * gauge.V", library, "gauge went from", True),
    "noisy: a variable": Kind("1e6 * float(os.environ['HPO_TEST_SCALE'])", variable, "gave", True),
}


def python(project, n):
    if n > 1:  # as if an older Python had made the results, and spelt the code otherwise
        file = project.out / "experiment/experiment.json"
        manifest = json.loads(file.read_text())
        manifest["entries"][0]["identity"]["problem"]["code"]["train.py"] = "another"
        file.write_text(json.dumps(manifest))


def comments(project, n):
    source = (project.path / "train.py").read_text() if n > 1 else ""
    if source:
        project.write("train.py", f'"""Tunes the model."""\n# Edited.\n{source}\n\n')


def touched(project, n):
    os.utime(project.write("d.csv", "1"), (n, n))


CHECKPOINT = "np.zeros(3).tofile('best.bin') or np.fromfile('best.bin')[0]"
HARMLESS = {
    "notes": Kind("0", text("notes.txt")),
    "a readme among declared data": Kind("0", text("data/README.md"), keys={"files": ["data"]}),
    "comments and docstrings": Kind("0", comments),
    "a comment in a launched script": Kind(SCRIPT, text("fit.py", "print(1)  # {}")),
    "a comment in a module by name": Kind(BY_NAME, text("models/net.py", "V = 1  # {}")),
    "a rewritten checkpoint": Kind(CHECKPOINT, text("best.bin")),
    "a checkpoint without isolation": Kind(CHECKPOINT, lambda *_: 0, keys={"isolate": False}),
    "another Python": Kind("0", python),
    "a script for analysis": Kind("0", text("plots.py", "print({})")),
    "another experiment": Kind("0", text("other.yaml", "problems: [a]\nseeds: {}")),
    "a log": Kind("0", lambda project, n: project.write(f"slurm-{n}.out", "done")),
    "a file saved again": Kind(CSV, touched),
    "an unused variable": Kind("0", variable),
}


@pytest.fixture
def job(project, monkeypatch):
    """A project in a subfolder, so that there is room beside it."""
    monkeypatch.setenv("HPO_TEST_SCALE", "1")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    project.path = project.path / "job"
    project.path.mkdir()
    project.out, project.workers = project.path / "results", 0
    return project


def first_run(job, kind, noisy):
    value = kind.value.replace("{beside}", str(job.path.parent))
    imports = HEADER + "import gauge\n" * ("gauge" in value)
    noise = NOISE if noisy else 0
    job.write("train.py", f"{imports}def loss(params): return params['x'] + ({value}) + {noise}")
    kind.change(job, 1)
    problem = {"objective": "train.py:loss", "space": SPACE, **(kind.keys or {})}
    keys = {"problems": [problem], "optimizers": "random", "budget": 6}
    assert set(job.run(**keys).trials.params_arch) == set("bc")
    return keys


def stored_files(job):
    return {path: path.read_bytes() for path in job.out.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", REFUSED)
def test_a_change_that_alters_results_is_refused_by_name(job, name):
    kind = REFUSED[name]
    keys = first_run(job, kind, kind.noisy)
    before = stored_files(job)
    kind.change(job, 100)
    with pytest.raises(hpo.InputError, match="come from a different set-up") as refusal:
        job.run(**keys, seeds=2)
    assert kind.named in str(refusal.value)
    assert stored_files(job) == before


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_change_is_none(job, name, noisy, monkeypatch):
    # Noise alone stands this far out once in a thousand runs, which is too often for a test.
    monkeypatch.setattr(probes, "_DEVIATIONS", 1000)
    keys = first_run(job, HARMLESS[name], noisy)
    HARMLESS[name].change(job, 100)
    results = job.run(**keys, seeds=2)
    assert results.summary.evaluations.tolist() == [6, 6]
    assert not results.problems["train.py:loss"].notes


def test_a_change_that_leaves_every_value_as_it_was_is_none(job):
    kind = Kind("pd.read_csv('d.csv').v[0]", text("d.csv", "v,remark\n1,{}"))
    keys = first_run(job, kind, noisy=False)
    kind.change(job, 100)
    assert job.run(**keys, seeds=2).summary.finished.all()


def test_kept_results_are_not_refused_again_but_the_next_change_is(job):
    kind = REFUSED["a variable"]
    keys = first_run(job, kind, noisy=False)
    kind.change(job, 2)
    kept = job.run(**keys, seeds=2, keep_results=True)
    assert "now gives 2." in kept.problems["train.py:loss"].notes[0]
    assert len(job.run(**keys, seeds=3).problems["train.py:loss"].notes) == 1
    kind.change(job, 3)
    with pytest.raises(hpo.InputError, match=r"gave 2\..* now gives 3\."):
        job.run(**keys, seeds=4)


def test_data_that_a_workload_loads_counts(job):
    job.write(
        "w.py",
        f"""
        import os, dataclasses, hpo
        @dataclasses.dataclass(frozen=True)
        class W(hpo.Workload):
            def space(self): return {{"x": {{"low": 0, "high": 1}}}}
            def load(self): return float(open("../w.csv").read())
            def evaluate(self, data, params, context): return data + {NOISE}
        """,
    )
    keys = {"problems": [{"workload": "w.py:W"}], "optimizers": "random", "budget": 2}
    job.write("../w.csv", "1")
    job.run(**keys)
    job.write("../w.csv", "1.01")
    with pytest.raises(hpo.InputError, match=r"w\.csv changed"):
        job.run(**keys, seeds=2)


def counted(job):
    calls = job.path.parent / "calls"
    job.write(
        "train.py",
        f"""
        import numpy as np
        def loss(params):
            open({str(calls)!r}, "a").write(".")
            return params["x"] + np.fromfile("x.bin")[0]
        """,
    )
    binary(job, 1)
    problems = [{"objective": "train.py:loss", "space": SPACE}]
    return {"problems": problems, "optimizers": "random", "budget": 20}, calls


def test_checking_is_a_small_share_of_what_remains(job):
    keys, calls = counted(job)
    for seeds, evaluations in [(1, 20), (1, 0), (2, 20 + 1), (4, 40 + 2)]:
        calls.write_text("")
        job.run(**keys, seeds=seeds)
        assert len(calls.read_text()) == evaluations


def test_the_files_decide_where_trials_are_too_costly_to_repeat(job, monkeypatch):
    keys, calls = counted(job)
    job.run(**keys)
    for name in ("SHARE", "_SECONDS", "_SECONDS_FOR_A_SUSPECT"):
        monkeypatch.setattr(verification, name, 0)
    job.run(**keys, seeds=2)
    binary(job, 2)
    with pytest.raises(hpo.InputError, match=r"x\.bin changed.*would take too long"):
        job.run(**keys, seeds=3)
    assert len(calls.read_text()) == 40


def test_data_that_changes_under_a_run_stops_it(job):
    far = job.write("../far.csv", "1").resolve()
    job.write(
        "train.py",
        f"""
        import os
        def loss(trial):
            if trial.number == 3:
                os.system("echo 22 > {far}")
            return trial.suggest_float("x", 0, 1) + float(open("{far}").read())
        """,
    )
    with pytest.raises(HpoError, match=r"far\.csv changed while"):
        job.run(problems="train.py:loss", optimizers="random", budget=9)
    assert load(job.out).trials.value.max() < 2


@pytest.mark.parametrize("spread", [0.001, 1])
def test_noise_alone_is_seldom_taken_for_a_change(spread):
    rng = random.Random(0)

    def trial(shift=0):
        return Trial(0, {}, {}, "COMPLETE", (rng.gauss(1 + shift * spread, spread),))

    def refusals(shift):
        samples = ((trial(shift), [trial() for _ in range(5)]) for _ in range(2000))
        return sum(probes._stands_apart(*sample, probes._DEVIATIONS) for sample in samples)

    assert refusals(0) <= 6
    assert refusals(30) >= 1990


def upgraded(monkeypatch):
    monkeypatch.setattr(surroundings, "_built_in", lambda: "another release")


@pytest.mark.parametrize("problem", ["cec2020/f2/d5", "train.py:loss"])
def test_a_built_in_optimizer_is_refused_only_if_it_proposes_other_trials(
    job, monkeypatch, problem
):
    job.write("train.py", "def loss(trial): return (trial.suggest_float('x', 0, 1) - 0.3) ** 2")
    keys = {"problems": problem, "optimizers": "dbo,tpe,auto", "budget": 40}
    job.run(**keys)
    upgraded(monkeypatch)
    job.run(**keys, seeds=2)

    def iterate(self, pop, rng):
        pop.keep_better((yield rng.uniform(0.9, 1, pop.x.shape)))

    monkeypatch.setattr(DBO, "iterate", iterate)
    monkeypatch.setattr(surroundings, "_built_in", lambda: "a third release")
    assert job.run(**keys, seeds=2).summary.finished.all()
    with pytest.raises(hpo.InputError, match=r"optimizer dbo: it no longer proposes trial \d+"):
        job.run(**keys, seeds=3)


def test_a_plug_in_is_replayed_whatever_it_depends_on(job):
    code = (Path(__file__).parents[2] / "examples/jaya.py").read_text()
    scaled = code.replace("rng.random", "float(os.environ['HPO_TEST_SCALE']) * rng.random")
    assert scaled != code
    job.write("jaya.py", f"import os\n{scaled}")
    keys = {"problems": "cec2020/f1/d5", "optimizers": "jaya.py:Jaya", "budget": 100}
    job.run(**keys)
    job.write("jaya.py", f'"""A new docstring."""\nimport os\n{scaled}')
    job.run(**keys, seeds=2)
    variable(job, 2)
    with pytest.raises(hpo.InputError, match=r"(?s)no longer proposes.*new label"):
        job.run(**keys, seeds=3)


def test_each_study_keeps_the_versions_that_made_it(job, monkeypatch):
    keys, _ = counted(job)
    keys["problems"].append("cec2020/f1/d5")
    now = job.run(**keys).versions["numpy"]
    newer = surroundings.recorded_versions() | {"numpy": "9.9"}
    monkeypatch.setattr(surroundings, "recorded_versions", lambda: newer)
    assert job.run(**keys).versions["numpy"] == now
    results = job.run(**keys, seeds=2)
    assert [record.versions["numpy"] for record in results.records] == [now, "9.9"] * 2
    assert f"numpy {now} and 9.9" in (results.folder / "report.html").read_text()
    assert Store(results.folder).versions["numpy"] == now
