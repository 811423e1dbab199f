import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture(scope="session")
def plain():
    """The networks in plain PyTorch, which the speed benchmark compares with."""
    return SimpleNamespace(**runpy.run_path(str(BENCHMARKS / "neural_training.py")))


@pytest.fixture(scope="session")
def npc_ngspice():
    return runpy.run_path(str(BENCHMARKS / "npc_simulation.py"))["ngspice"]
