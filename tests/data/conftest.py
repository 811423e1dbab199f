import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hpo.usercode.loading import Source

LOUDNESS = {"healthy": 1.0, "défaut": 1.25, "=worn": 1.5}

# Written to a file, so that it is the user's code, which a saved model has to carry.
WORKLOAD = '''
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

from hpo.workloads.diagnosis import Diagnosis, Signals


def levels(windows):
    from toy_levels import deviation

    return deviation(windows)


@dataclass(frozen=True)
class Toy(Diagnosis):
    noise: float = 0.0

    def space(self):
        return {"C": {"low": 0.01, "high": 100.0, "log": True}}

    def untuned(self):
        return {"C": 1.0}

    def simulate(self, map):
        """Three windows per run. Each run has a mark of its own, which a leaky split learns."""
        rng = np.random.default_rng(0)
        runs = np.arange(300) // 3
        y = runs % 4
        scale = np.stack([1 + y + self.noise * rng.random(300), rng.uniform(1, 9, 100)[runs]], 1)
        x = scale[:, :, None] * np.resize([1, -1], 16)
        return Signals(x, y, runs, tuple("abcd"), 100.0, conditions=np.where(y, "faulty", "sound"))

    def extractor(self, signals):
        return levels

    def fit(self, fold, params, context):
        return LogisticRegression(C=params["C"], max_iter=500).fit(fold.x, fold.y)
'''


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HPO_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def toy_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("code")
    (folder / "toy_levels.py").write_text("def deviation(x):\n    return x.std(-1)\n")
    (folder / "toy.py").write_text(WORKLOAD)
    return folder / "toy.py"


@pytest.fixture
def toy(toy_file):
    return Source.parse(f"{toy_file}:Toy").load()


@pytest.fixture(scope="session")
def recordings():
    """By class: five two-channel recordings of different lengths, that differ in loudness."""
    rng = np.random.default_rng(1)
    return {
        label: [(level * rng.normal(size=(2, 100 + 10 * n))).round(4) for n in range(5)]
        for label, level in LOUDNESS.items()
    }


@pytest.fixture(scope="session")
def write_folder():
    def csv(path, x):
        np.savetxt(path.with_suffix(".csv"), x.T, "%.4f", ",", header="Ia,Ib", comments="")

    def write(folder, recordings, save=csv):
        for label, signals in recordings.items():
            (folder / label).mkdir(parents=True)
            for n, x in enumerate(signals):
                save(folder / label / f"run{n}", x)
        return folder

    return write


@pytest.fixture
def table():
    rng = np.random.default_rng(2)
    y = np.repeat(np.arange(3), 40)
    return pd.DataFrame(
        {
            "machine": np.tile(["M1", "M2", "M3", "M4", "M5"], 24),
            "current": (y + rng.normal(0, 0.4, 120)).round(4),
            "speed": rng.integers(900, 3000, 120),
            "mode": rng.choice(["auto", "hand"], 120),
            "fault": np.array(["None", "défaut", "open"])[y],
        }
    )


@pytest.fixture(scope="session")
def without_hpo():
    """Run Python code in a new process that cannot import this project."""

    def run(code, *arguments):
        command = [sys.executable, "-c", f"import sys; sys.modules['hpo'] = None\n{code}"]
        environment = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true"}
        done = subprocess.run(
            [*command, *map(str, arguments)],
            capture_output=True,
            text=True,
            env=environment,
            cwd=Path(sys.prefix),
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
