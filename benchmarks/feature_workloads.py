"""How long the feature-based workloads take through `hpo run`, with two workers.

Each starts with no cached signals, features or compiled code. A search includes the final fit,
MLflow and the report. Name cases, such as `rotor-bars`, to run only those.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

# Name: problem, optimizer, budget.
CASES = {
    "pwm-rectifier": ("pwm-rectifier", "bas", 40),
    "charging-module": ("charging-module", "dbo", 40),
    "rotor-bars": ("rotor-bars", "tpe", 40),
    "paper-size-rectifier": ("{workload: pwm-rectifier, scale: paper}", "untuned", 1),
}


def timed(problem, optimizer, budget):
    with tempfile.TemporaryDirectory() as folder:
        experiment = f"problems: [{problem}]\noptimizers: [{optimizer}]\nbudget: {budget}\nseeds: 1"
        Path(folder, "timed.yaml").write_text(f"name: timed\n{experiment}\n")
        caches = {name: f"{folder}/{name}" for name in ("HPO_CACHE", "NUMBA_CACHE_DIR")}
        command = [Path(sys.executable).with_name("hpo"), "run", "timed.yaml", "--workers", "2"]
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, env=os.environ | caches, stdout=sys.stderr, check=True)
        seconds = time.perf_counter() - start
        return seconds, pd.read_csv(f"{folder}/results/timed/summary.csv").iloc[0]


if __name__ == "__main__":
    results = {name: timed(*CASES[name]) for name in sys.argv[1:] or CASES}
    print("| Workload | Trials | Seconds | Test accuracy |\n|---|---|---|---|")
    for name, (seconds, study) in results.items():
        print(f"| {name} | {study.evaluations} | {seconds:.0f} | {study.test_accuracy:.1%} |")
