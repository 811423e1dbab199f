import shutil
import subprocess

import numpy as np
import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def _one_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture
def ngspice(tmp_path):
    """Runs a netlist's transient analysis; returns the time, then a row per named vector."""
    if not shutil.which("ngspice"):
        pytest.skip("ngspice is not installed")

    def run(netlist, vectors):
        control = f".control\nrun\nset wr_singlescale\nwrdata out {vectors}\nquit\n.endc\n.end\n"
        (tmp_path / "c.cir").write_text(f"oracle\n{netlist}\n{control}")
        subprocess.run(["ngspice", "-b", "c.cir"], cwd=tmp_path, capture_output=True, check=True)
        return np.loadtxt(tmp_path / "out").T

    return run


@pytest.fixture
def means():
    """The means of an unevenly sampled signal between consecutive `edges`."""

    def between(time, values, edges):
        assert time[-1] >= edges[-1] * (1 - 1e-6), "ngspice stopped early"
        time, values = np.append(0, time), np.append(values[0], values)
        area = np.concatenate([[0], np.cumsum(np.diff(time) * (values[1:] + values[:-1]) / 2)])
        return np.diff(np.interp(edges, time, area)) / np.diff(edges)

    return between
