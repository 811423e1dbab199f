"""Builders of made-up results, an untidy experiment, and a browser."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import hpo
from hpo.records import Counts, ProblemInfo, Record, Snapshot, Study, Trace
from hpo.results import Results

UNTIDY = """
import math

def gain(params, report):
    rate = params["$_{<b>rate"]
    if rate > 0.2:
        raise ValueError(f"diverged at {rate:.5f} </script><b>")
    if params["noise"] > 0.93:
        return math.nan
    value = -3 * abs(math.log10(rate) + 3) - abs(math.log2(params["units"]) - 4) / 20
    value -= 4 * (params["solver"] == "$adam$") + params.get("momentum", 0) / 20
    for step in (1, 2):
        report(step, value - 1 / step)
    return value

def as_it_runs(trial):
    value = abs(trial.suggest_float("x", -1, 1) - 0.3)
    if trial.suggest_categorical("model", ["tree", None]) == "tree":
        value += abs(trial.suggest_int("depth", 1, 9) - 4) / 4 - 0.5
    return value
"""


class Build:
    def __init__(self, folder):
        self.folder = folder

    def record(self, optimizer, seed, values, problem="p", budget=None, params=None, **fields):
        """A study with these trial values, in which NaN is a failed trial."""
        values = np.atleast_1d(np.array(values, dtype=float))
        trials = {
            "number": np.arange(len(values)),
            "state": np.where(np.isnan(values), "FAIL", "COMPLETE"),
            "value": values,
        } | {f"params_{name}": column for name, column in (params or {}).items()}
        counts = Counts(len(values), failures=int(np.isnan(values).sum()))
        reference = fields.pop("reference", False)
        study = Study("key", problem, optimizer, seed, budget or len(values), reference=reference)
        return Record(study, Trace(trials, [], counts), **{"finished": True} | fields)

    def results(self, records, name="test", **info):
        problems = {r.study.problem: ProblemInfo(r.study.problem, **info) for r in records}
        return Results(name, problems, list(records), self.folder)

    def finals(self, problems, **info):
        """Results from {problem: {optimizer: a final value for each seed}}."""
        records = [
            self.record(optimizer, seed, value, problem)
            for problem, optimizers in problems.items()
            for optimizer, values in optimizers.items()
            for seed, value in enumerate(values)
        ]
        return self.results(records, **info)

    def diagnosis(self, optimizers, seeds=6, problem="circuit", words=("lr", "relu", "open")):
        """Searches and an untuned model, with everything that a diagnosis workload records."""
        rng, records = np.random.default_rng(0), []
        for skill, optimizer in enumerate([*optimizers, "untuned"]):
            for seed in range(seeds):
                n = 1 if optimizer == "untuned" else 30
                x = rng.random((n, 2))
                params = {
                    words[0]: x[:, 0],
                    "units": (8 + 100 * x[:, 1]).astype(int),
                    "activation": rng.choice(np.array([words[1], "tanh", 3], dtype=object), n),
                }
                values = 0.02 + 0.01 * skill + 0.3 * x[:, 0] ** 2 + 0.05 * x[:, 1]
                accuracy = 1 - values.min()
                record = self.record(
                    *(optimizer, seed, values, problem),
                    params=params,
                    reference=n == 1,
                    metrics={"validation_accuracy": accuracy, "test_accuracy": accuracy - 0.02},
                    diagnostics=_diagnostics(rng, words[2]),
                )
                record.trace.populations = [
                    Snapshot(t, 6 * t + 6, rng.uniform(-1, 1, (6, 3)) * 0.7**t, np.zeros(6), {})
                    for t in range(n // 6)
                ]
                records.append(record)
        return self.results(records, notes=(f"Simulated, with the class {words[2]}.",))


def _diagnostics(rng, word):
    truth = np.arange(40) % 4
    scores = 2.5 * np.eye(4)[truth] + rng.normal(size=(40, 4))
    loss = 1.5 * 0.8 ** np.arange(12)
    return {
        "classes": ["healthy", word, "short", "drift"],
        "truth": truth.tolist(),
        "probabilities": (np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)).tolist(),
        "history": {"loss": loss.tolist(), "validation_loss": (loss + 0.1).tolist()},
        "embeddings": {word: scores.tolist()},
        "embedding_truth": truth.tolist(),
        "importance": {word: 0.5, "rms": 0.3, "kurtosis": -0.01},
    }


@pytest.fixture(scope="session")
def builder():
    return Build


@pytest.fixture
def build(tmp_path):
    return Build(tmp_path / "results" / "test")


@pytest.fixture(scope="session")
def untidy(tmp_path_factory):
    """A real run with every kind of parameter and of trial, and names that look like markup."""
    folder = tmp_path_factory.mktemp("untidy")
    (folder / "untidy_objectives.py").write_text(UNTIDY)
    space = {
        "noise": {"low": 0.0, "high": 1.0},
        "units": {"low": 2, "high": 512, "type": "int", "log": True},
        "batch": [8, 16],
        "solver": ["$adam$", "</script>"],
        "momentum": {"low": 0.0, "high": 0.9, "when": {"solver": "</script>"}},
        "$_{<b>rate": {"low": 1e-5, "high": 1.0, "log": True},
    }
    code = folder / "untidy_objectives.py"
    declared = {"label": "<i>net", "space": space, "direction": "maximize", "prune": "median"}
    return hpo.run(
        name="untidy",
        problems=[
            {"objective": f"{code}:gain", "budget": 96, **declared},
            {"objective": f"{code}:as_it_runs", "label": "as-it-runs", "budget": 36},
        ],
        optimizers=[{"name": "pso", "size": 12, "label": "pso"}, "lshade"],
        **{"out": folder / "results", "workers": 0, "tracking_uri": "none", "quiet": True},
    )


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """A browser's page, which must neither complain nor load anything but the opened file."""
    page, complaints = browser.new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: complaints.append(what))
    page.on("request", lambda sent: sent.is_navigation_request() or complaints.append(sent.url))
    yield page
    page.close()
    assert complaints == []
