"""The built package, away from the checkout, with the Ray that it starts by itself."""

import ipaddress
import os
import shutil
import subprocess
import sys
import sysconfig
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = {"hpo": "hpo", "workloads": "hpo/workloads", "search_spaces": "hpo/search_spaces"}


def install(folder):
    """A wheel from a copy of the sources, in an environment that borrows only the dependencies."""
    source, environment = folder / "source", folder / "environment"
    for name in PACKAGES:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    expected = {
        f"{place}/{file.relative_to(source / name)}"
        for name, place in PACKAGES.items()
        for file in (source / name).rglob("*.*")
    }
    pip = [sys.executable, "-m", "pip", "-q"]
    build = ["wheel", "--no-deps", "--no-build-isolation", "-w", folder, source]
    subprocess.run([*pip, *build], check=True)
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    python = environment / "bin/python"
    subprocess.run([*pip, "--python", python, "install", "--no-deps", wheel], check=True)
    (site,) = environment.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return environment


@pytest.mark.cluster
def test_a_wheel_runs_on_loopback_beside_the_users_own_workloads_and_cluster(
    project, tmp_path_factory
):
    environment, home = install(tmp_path_factory.mktemp("build")), tmp_path_factory.mktemp("home")
    project.write("workloads/__init__.py", "OFFSET = 2")
    project.write("cluster.py", "SCALE = 3")
    project.write(
        "train.py",
        f"""
        import os, hpo, cluster, workloads
        def loss(params):
            assert hpo.__file__.startswith({str(environment)!r})
            assert os.path.expanduser("~") == {str(home)!r}
            assert os.environ["CUDA_VISIBLE_DEVICES"] == ""
            return cluster.SCALE * workloads.OFFSET
        """,
    )
    project.write(
        "e.yaml",
        """
        problems: [{objective: train.py:loss, space: {x: {low: 0, high: 1}}}]
        optimizers: [random]
        budget: 3
        """,
    )
    clean = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "MLFLOW_"))}
    command = [environment / "bin/hpo", "run", "e.yaml", "--workers", "1"]
    driver = psutil.Popen(
        command, env=clean | {"HOME": str(home)}, stdout=subprocess.PIPE, text=True
    )
    addresses = set()
    while driver.poll() is None:
        with suppress(psutil.Error):
            for process in [driver, *driver.children(recursive=True)]:
                for link in process.net_connections("tcp"):
                    addresses |= {end.ip for end in (link.laddr, link.raddr) if end}
        time.sleep(0.3)
    output = driver.communicate()[0]
    assert driver.returncode == 0
    assert "report.html" in output
    assert "MLflow: http://127.0.0.1:5000/#/experiments/1/runs" in output
    assert pd.read_parquet(project.out / "e/trials.parquet").value.tolist() == [6, 6, 6]
    assert addresses
    assert all(ipaddress.ip_address(a.removeprefix("::ffff:")).is_loopback for a in addresses)
    assert not {"ray_bootstrap_config.yaml", ".ray"} & {path.name for path in home.iterdir()}
