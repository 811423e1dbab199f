"""`--workers 0`: trials in the calling process."""

import os
import subprocess
import sys

import pandas as pd
import pytest

import hpo
from hpo.cli import main
from hpo.errors import HpoError
from hpo.store.folder import Store, load

EXPERIMENT = """
problems:
  - {objective: train.py:loss, space: {x: {low: 0, high: 1}}}
optimizers: [random]
budget: 3
"""
UNTIDY = """
import random, numpy as np, threadpoolctl
SPLIT, OFFSET = np.random.rand(), float(open("offset.txt").read())
def loss(params):
    threads = max(pool["num_threads"] for pool in threadpoolctl.threadpool_info())
    return params["x"] + SPLIT + OFFSET + random.random() + threads + len(open("more.txt").read())
"""


@pytest.fixture(autouse=True)
def files(project):
    for name, text in {"e.yaml": EXPERIMENT, "train.py": UNTIDY, "offset.txt": "2"}.items():
        project.write(f"job/{name}", text)
    project.write("job/more.txt", "abc")


def debug(project, typed):
    project.write("job/train.py", "def loss(params):\n    breakpoint()\n    return params['x']")
    script = (
        "import sys; from hpo.cli import main; status = main(sys.argv[1:]);"
        "assert 'ray' not in sys.modules; sys.exit(status)"
    )
    words = ["run", "job/e.yaml", "--workers", "0", "--tracking-uri", "none"]
    command = [sys.executable, "-c", script, *words]
    return subprocess.run(command, input=typed, capture_output=True, text=True)


def test_a_breakpoint_stops_in_the_objective_and_quitting_fails_no_trial(project, monkeypatch):
    monkeypatch.delenv("PYTHONBREAKPOINT", raising=False)  # the tests' own cluster sets it
    first = debug(project, "p params['x']\ncontinue\nquit\n")
    assert "(Pdb)" in first.stdout
    assert (first.returncode, "the debugger was quit" in first.stderr) == (1, True)
    (value,) = load(project.out).trials.value
    assert f"(Pdb) {value}" in first.stdout
    assert debug(project, "continue\n" * 3).returncode == 0  # one is a check of a stored trial
    assert load(project.out).trials.state.tolist() == ["COMPLETE"] * 3


def test_the_trials_are_those_of_a_cluster(project, cluster):
    here, there = (project.run("job/e.yaml", name=f"w{n}", workers=n).trials for n in (0, 2))
    pd.testing.assert_frame_equal(
        here.drop(columns=["started", "seconds"]),
        there.drop(columns=["started", "seconds"]),
        check_exact=True,
    )


@pytest.mark.parametrize("data", ["offset.txt", "more.txt"])
def test_changed_data_is_noticed_and_read_afresh(project, data):
    out = project.path / "job/results"  # the driver's own files lie among the user's
    first = project.run("job/e.yaml", workers=0, out=out)
    assert Store(first.folder).evidence["problem train.py:loss"].read - {"train.py"} >= {
        "offset.txt",
        "more.txt",
    }
    project.write(f"job/{data}", {"offset.txt": "3", "more.txt": "abcd"}[data])
    with pytest.raises(hpo.InputError, match=f"{data} changed"):
        project.run("job/e.yaml", workers=0, out=out, seeds=2)
    second = project.run("job/e.yaml", workers=0, out=out, name="second")
    assert (second.trials.value - first.trials.value).tolist() == pytest.approx([1] * 3)


def test_the_callers_directory_and_environment_are_left_as_they_were(project):
    project.write("job/train.py", "import os\ndef loss(params):\n    os.chdir('/')\n    return 0")
    before = dict(os.environ)
    hpo.run("job/e.yaml", workers=0, tracking_uri="none")
    assert (os.getcwd(), dict(os.environ)) == (str(project.path), before)


def test_a_timeout_fails_its_trial_even_if_the_objective_catches_errors(project):
    project.write("job/e.yaml", EXPERIMENT.replace("space:", "timeout: 0.2, space:"))
    project.write(
        "job/train.py",
        """
        import time
        def loss(trial):
            while trial.number == 1:
                try:
                    time.sleep(9)
                except Exception:
                    pass
            return 0
        """,
    )
    store = Store(project.run("job/e.yaml", workers=0).folder)
    trials = store.trials(store.studies[0])
    assert [trial.state for trial in trials] == ["COMPLETE", "FAIL", "COMPLETE"]
    assert "line 6, in loss" in trials[1].error
    assert trials[1].error.endswith("timeout of 0.2 s")


def test_a_workload_gets_its_map_and_cannot_write_to_shared_arrays(project):
    project.write(
        "mine.py",
        """
        import numpy as np, hpo
        class Mine(hpo.Workload):
            def space(self): return {"n": [0, 1, 2]}
            def prepare(self, loaded, map): return np.array(list(map(lambda n: n * n, [3, 4, 5])))
            def evaluate(self, data, params, context):
                if params["n"] == 2:
                    data[:] = 0
                return data[params["n"]]
        """,
    )
    keys = {"problems": [{"workload": "mine.py:Mine"}], "optimizers": "qmc", "budget": 8}
    trials = project.run(workers=0, **keys).trials
    assert set(zip(trials.params_n, trials.value.fillna(-1), strict=True)) == {
        (0, 9),
        (1, 16),
        (2, -1),
    }


def test_what_needs_a_cluster_is_refused(project, capsys):
    assert main(["run", "job/e.yaml", "--workers", "0", "--address", "auto"]) == 2
    assert "cannot go with --address" in capsys.readouterr().err
    project.write("job/e.yaml", EXPERIMENT.replace("space:", "gpus: 64, space:"))
    with pytest.raises(HpoError, match="needs 64 GPU"):
        project.run("job/e.yaml", workers=0)


def test_ctrl_c_stops_the_run_although_the_objective_catches_it(project):
    project.write(
        "job/train.py",
        """
        import os, signal
        def loss(params):
            if not os.path.exists("epoch"):
                try:
                    open("epoch", "w").close()
                    signal.raise_signal(signal.SIGTERM)
                except KeyboardInterrupt:
                    return 99
            return 0
        """,
    )
    words = ["run", "job/e.yaml", "--budget", "1", "--workers", "0", "--tracking-uri", "none"]
    assert (main(words), main(words)) == (130, 0)
    assert load(project.out).trials.value.tolist() == [0]


def test_two_problems_keep_their_own_modules_and_numpy_its_settings(project):
    code = (
        "import numpy\ndef loss(p):\n numpy.seterr(all='raise'); import model; return model.VALUE"
    )
    for value in (1, 2):
        project.write(f"{value}/train.py", code)
        project.write(f"{value}/model.py", f"VALUE = {value}")
    space = {"x": {"low": 0, "high": 1}}
    problems = [{"objective": f"{n}/train.py:loss", "space": space} for n in (1, 2)]
    trials = project.run(problems=problems, budget=12, workers=0).trials
    assert trials.value.tolist() == [1] * 12 + [2] * 12
