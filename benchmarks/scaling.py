"""How the platform scales: start-up, busy slots, the driver's ceiling, and long runs.

python benchmarks/scaling.py [start] [slots] [ceiling] [long]

The last two measure the driver, so their trials are not isolated: forking would take its cores.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from hpo.store.folder import Store

OBJECTIVE = """
import random, time

def trivial(params):
    return sum(value * value for value in params.values())

def sleeping(params):
    time.sleep(random.uniform(0.5, 1.5))
    return trivial(params)
"""
EXPERIMENT = """
problems:
  - objective: objective.py:{function}
    isolate: {isolate}
    space: {{a: &r {{low: -1, high: 1}}, b: *r, c: *r, d: *r, e: *r}}
"""
HPO = str(Path(sys.executable).with_name("hpo"))


class Run:
    """One `hpo run`, with each trial's start and end as its worker saw them."""

    def __init__(self, function: str, flags: str, isolate: bool = True) -> None:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "objective.py").write_text(OBJECTIVE)
            Path(folder, "run.yaml").write_text(
                EXPERIMENT.format(function=function, isolate=isolate)
            )
            self.began, self.peak = time.time(), 0
            command = [HPO, "run", "run.yaml", *flags.split()]
            driver = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
            while driver.poll() is None:
                self.peak = max(self.peak, driver.memory_info().rss)
                time.sleep(0.05)
            self.seconds = time.time() - self.began
            if driver.returncode:
                sys.exit("the run failed")
            store = Store(Path(folder, "results/run"))
            trials = [trial for study in store.studies for trial in store.trials(study)]
        self.spans = sorted((t.started, t.started + t.seconds) for t in trials)

    @property
    def rate(self) -> float:
        return len(self.spans) / (self.spans[-1][1] - self.spans[0][0])

    def busy(self, slots: int, start: float) -> float:
        """Until the queue drains, which is when the last trial starts."""
        end = self.spans[-1][0]
        worked = sum(max(0.0, min(b, end) - max(a, start)) for a, b in self.spans)
        return worked / slots / (end - start)


def start() -> None:
    def seconds() -> float:
        began = time.perf_counter()
        subprocess.run([HPO, "--help"], stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - began

    print(f"hpo --help: {statistics.median(seconds() for _ in range(9)):.3f} s")
    for optimizer in ("random", "ihba", "tpe"):
        run = Run("trivial", f"--optimizer {optimizer} --budget 20")
        first = min(end for _, end in run.spans) - run.began
        print(
            f"{optimizer}: first trial done after {first:.2f} s; all over after {run.seconds:.1f} s"
        )


def slots() -> None:
    run = Run("sleeping", "--optimizer ihba,dbo,bas,ecwgeo,tpe --seeds 6 --budget 100 --workers 32")
    first = run.spans[0][0]
    full = next(t for t, _ in run.spans if sum(a <= t < b for a, b in run.spans) == 32)
    print(
        f"32 slots, 30 studies: busy {run.busy(32, first):.1%} from the first trial on, and "
        f"{run.busy(32, full):.1%} once all workers had started, {full - first:.1f} s later"
    )


def ceiling() -> None:
    for optimizer, budget in (("ihba", 2500), ("tpe", 200)):
        flags = f"--optimizer {optimizer} --seeds 8 --budget {budget} --workers 4"
        run = Run("trivial", f"{flags} --tracking-uri none", isolate=False)
        print(f"{optimizer}: one driver hands out and records {run.rate:.0f} trials/s")


def long() -> None:
    for budget in (5_000, 50_000):
        run = Run("trivial", f"--optimizer ihba --budget {budget}", isolate=False)
        per_trial = (run.began + run.seconds - run.spans[0][0]) / budget
        print(
            f"{budget:,} trials in one study: {1000 / run.rate:.2f} ms each for the search, "
            f"{1000 * per_trial:.2f} ms until MLflow has all; driver {run.peak / 1e6:.0f} MB"
        )


if __name__ == "__main__":
    for name in sys.argv[1:] or ["start", "slots", "ceiling", "long"]:
        {"start": start, "slots": slots, "ceiling": ceiling, "long": long}[name]()
