"""Evaluations per second of `hpo.minimize` against mealpy on opfunu: CEC2020, D=10, 30 individuals.

mealpy needs an older NumPy, so it runs in `.venv-mealpy`, which is created on first use. Only speed
is compared: opfunu's functions differ from the official ones, and mealpy's rules from the papers'.
"""

import json
import subprocess
import sys
import venv
from pathlib import Path
from statistics import geometric_mean
from time import perf_counter

PEERS = ["mealpy==3.0.3", "opfunu==1.0.4", "setuptools<81"]  # opfunu imports pkg_resources
ENVIRONMENT = Path(__file__).resolve().parents[1] / ".venv-mealpy"
DIM, SIZE, BUDGET = 10, 30, 15_000
FUNCTIONS = range(1, 11)


def ours(name):
    import hpo
    from hpo.benchmarks import cec2020

    hpo.minimize(cec2020(1, DIM), name, budget=100)  # loads the compiled code
    for number in FUNCTIONS:
        f = cec2020(number, DIM)
        began = perf_counter()
        result = hpo.minimize(f, name, budget=BUDGET, seed=0, size=SIZE)
        yield result.evaluations / (perf_counter() - began)


def theirs(name):
    import mealpy
    from opfunu.cec_based import cec2020

    algorithm = getattr(getattr(mealpy, name), f"Original{name}")
    for number in FUNCTIONS:
        f = getattr(cec2020, f"F{number}2020")(ndim=DIM)
        bounds = mealpy.FloatVar(lb=f.lb, ub=f.ub)
        problem = {"obj_func": f.evaluate, "bounds": bounds, "minmax": "min", "log_to": None}
        began = perf_counter()
        algorithm(epoch=BUDGET // SIZE - 1, pop_size=SIZE).solve(problem, seed=0)
        yield f.n_fe / (perf_counter() - began)


def main():
    python = ENVIRONMENT / "bin" / "python"
    if not python.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "-q", *PEERS], check=True, stdout=sys.stderr)
    print("| optimizer | our evaluations/s | mealpy's | ratio | lowest ratio on one function |")
    print("|---|---|---|---|---|")
    for name in ("HBA", "PSO", "GWO", "WOA"):
        peer = json.loads(subprocess.check_output([python, "-W", "ignore", __file__, name]))
        own = list(ours(name))
        a, b = geometric_mean(own), geometric_mean(peer)
        lowest = min(x / y for x, y in zip(own, peer, strict=True))
        print(f"| {name} | {a:,.0f} | {b:,.0f} | **{a / b:.0f}** | {lowest:.0f} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(list(theirs(sys.argv[1]))))
    else:
        main()
