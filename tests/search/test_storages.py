"""One study, shared by threads, processes and restarts."""

import runpy
import subprocess
import sys
import threading

import optuna
import pytest

WORKER = """
import sys, time
import optuna
from optuna.storages.journal import JournalFileBackend
from hpo.samplers import QPSOSampler

def objective(trial):
    x = [trial.suggest_float(name, -5, 5) for name in "za"]
    n = trial.suggest_int("n", 1, 99, log=True)
    return sum((v - 1) ** 2 for v in x) + abs(n - 10) / 10

def load(path, seed):
    journal = str(path).endswith(".log")
    storage = optuna.storages.JournalStorage(JournalFileBackend(str(path))) if journal else (
        f"sqlite:///{path}" if path else None
    )
    sampler = QPSOSampler(n_trials=60, seed=seed)
    return optuna.create_study(
        study_name="s", storage=storage, sampler=sampler, load_if_exists=True
    )

if __name__ == "__main__":
    studies = [load(path, eval(sys.argv[1])) for path in sys.argv[2:]]
    print("ready", flush=True)
    sys.stdin.read()
    for study in studies:
        study.optimize(lambda t: (objective(t), time.sleep(0.005))[0], n_trials=20)
    assert not {"ray", "mlflow", "torch"} & set(sys.modules)
"""


@pytest.fixture
def worker(tmp_path):
    (tmp_path / "worker.py").write_text(WORKER)
    return runpy.run_path(str(tmp_path / "worker.py"))


def run_processes(count, worker, seed, paths):
    command = [sys.executable, worker["__file__"], repr(seed), *paths]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    processes = [subprocess.Popen(command, **pipes) for _ in range(count)]
    for process in processes:
        assert process.stdout.readline() == b"ready\n"
    for process in processes:
        process.stdin.close()
    for process in processes:
        with process:
            assert process.wait() == 0


def assert_no_duplicates_and_progress(study):
    points = {tuple(sorted(trial.params.items())) for trial in study.trials}
    assert len(points) == len(study.trials) == 60
    values = [trial.value for trial in study.trials]
    assert sorted(values[-20:])[10] < sorted(values[:20])[10]


def test_a_new_process_resumes_exactly(worker, tmp_path):
    paths = [tmp_path / "study.db", tmp_path / "study.log"]
    whole = worker["load"]("", 5)
    whole.optimize(worker["objective"], n_trials=33)
    for path in paths:
        worker["load"](path, 5).optimize(worker["objective"], n_trials=13)
    run_processes(1, worker, 5, paths)
    for path in paths:
        resumed = worker["load"](path, 5)
        assert [t.params for t in resumed.trials] == [t.params for t in whole.trials]


def test_processes_with_one_seed_share_a_study_without_duplicates(worker, tmp_path):
    paths = [tmp_path / "study.db", tmp_path / "study.log"]
    studies = [worker["load"](path, 0) for path in paths]
    run_processes(3, worker, 0, paths)
    for study in studies:
        assert_no_duplicates_and_progress(study)


def test_threads_share_a_study_without_duplicates(worker):
    together = threading.Barrier(6, timeout=60)

    def objective(trial):
        value = worker["objective"](trial)
        together.wait()
        return value

    study = worker["load"]("", 0)
    study.optimize(objective, n_trials=60, n_jobs=6)
    assert_no_duplicates_and_progress(study)


def test_a_trial_left_running_by_a_kill_counts_as_failed(worker, tmp_path):
    def rest_after(path, state):
        study = worker["load"](path, 0)
        study.optimize(worker["objective"], n_trials=12)
        trial = study.ask()
        if state:
            study.tell(trial, state=state)
        study = worker["load"](path, 0)
        study.optimize(worker["objective"], n_trials=12)
        return [t.params for t in study.trials]

    failed = rest_after(tmp_path / "a.log", optuna.trial.TrialState.FAIL)
    assert rest_after(tmp_path / "b.log", None) == failed
