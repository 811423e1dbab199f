"""One study with `parallel: all` on real workers: how busy it keeps them, and what kills cost it.

python benchmarks/free_running.py [busy] [kills]

Trials sleep for a log-normal time with σ = 1.
"""

import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from hpo.store.folder import Store

OBJECTIVE = """
import math, os, random, time

def loss(trial):
    point = [trial.suggest_float(name, -1, 1) for name in "abcde"]
    with open({log!r}, "a") as log:
        print(trial.number, *point, file=log)
    time.sleep({median} * math.exp(random.gauss(0, 1)))
    return sum((value - 0.3) ** 2 for value in point)
"""
EXPERIMENT = """
problems:
  - objective: objective.py:loss
    space: {a: &r {low: -1, high: 1}, b: *r, c: *r, d: *r, e: *r}
parallel: all
"""
WORKERS = 32


def prepare(folder: Path, median: float) -> Path:
    """Write the experiment. Gives the file in which each start of a trial is noted."""
    log = folder / ".starts"
    log.touch()
    (folder / "objective.py").write_text(OBJECTIVE.format(log=str(log), median=median))
    (folder / "run.yaml").write_text(EXPERIMENT)
    return log


def start(folder: Path, flags: str) -> subprocess.Popen:
    command = [sys.executable, "-m", "hpo", "run", "run.yaml", *flags.split()]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)


def stored(folder: Path, driver: subprocess.Popen) -> list:
    if driver.wait():
        sys.exit("the run failed")
    store = Store(folder / "results/run")
    return store.trials(store.studies[0])


def busy() -> None:
    """From when all workers first run a trial at once until the last trial starts."""
    for optimizer in ("auto", "tpe", "ihba"):
        with tempfile.TemporaryDirectory() as name:
            prepare(Path(name), median=1.0)
            flags = f"--optimizer {optimizer} --budget 800 --workers {WORKERS} --tracking-uri none"
            trials = stored(Path(name), start(Path(name), flags))
        starts = np.array([trial.started for trial in trials])
        ends = starts + [trial.seconds for trial in trials]
        first = min(t for t in starts if ((starts <= t) & (t < ends)).sum() == WORKERS)
        last = starts.max()
        worked = (ends.clip(first, last) - starts.clip(first, last)).sum()
        print(f"{optimizer}: {worked / (last - first) / WORKERS:.1%} busy for {last - first:.0f} s")


def kills(count: int = 20, budget: int = 400) -> None:
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as name:
        folder, flags = Path(name), f"--budget {budget} --workers 4 --tracking-uri none"
        log, kept = prepare(folder, median=0.2), {}
        for _ in range(count):
            seen, driver = len(log.read_text().splitlines()), start(folder, flags)
            # The first starts of a resumed run are those of its check of the stored results.
            while len(log.read_text().splitlines()) < seen + 14 and driver.poll() is None:
                time.sleep(0.01)
            time.sleep(rng.uniform(0, 0.3))
            driver.kill()
            if driver.wait() != -signal.SIGKILL:
                sys.exit("the run ended before it was killed")
            store = Store(folder / "results/run")
            for trial in store.trials(store.studies[0]):
                if trial.finished:
                    kept.setdefault(trial.number, trial)
        trials = stored(folder, start(folder, flags))
        tried = {tuple(map(float, line.split())) for line in log.read_text().splitlines()}
    points = [(trial.number, *(trial.params[key] for key in "abcde")) for trial in trials]
    checks = {
        f"{budget} complete trials": Counter(t.state for t in trials) == {"COMPLETE": budget},
        "each at a point of its own": len({point[1:] for point in points}) == budget,
        "every point that was ever started is stored, under its number": tried == set(points),
        f"the {len(kept)} that had ended before a kill are unchanged": all(
            trials[number] == trial for number, trial in kept.items()
        ),
    }
    print(f"{count} kills")
    for text, passed in checks.items():
        print(f"{'yes' if passed else 'NO ':3} {text}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["busy", "kills"]:
        {"busy": busy, "kills": kills}[part]()
