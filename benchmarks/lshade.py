"""Our L-SHADE against minionpy's C++ one on CEC2020 at D=10: speed and errors.

Each runs on its own functions, with the same first population and no early stop. F4 is left out,
because minionpy has another edition of it. minionpy redraws a coordinate that leaves the box, where
the paper and our default put it halfway to the bound, so errors are compared under both rules.
"""

import subprocess
import sys
from functools import partial
from time import perf_counter

import minionpy
import numpy as np
from scipy.stats import false_discovery_control, gmean, mannwhitneyu

import hpo
from hpo.benchmarks import cec2020

DIM, SIZE = 10, 180
FUNCTIONS = (1, 2, 3, 5, 6, 7, 8, 9, 10)
SEEDS = {15_000: 30, 100_000: 10}  # by budget


def ours(number, budget, seed, redraw=False):
    f = cec2020(number, DIM)
    began = perf_counter()
    result = hpo.minimize(f, "lshade", budget=budget, seed=seed, size=SIZE, redraw=redraw)
    return result.evaluations / (perf_counter() - began), result.best_value - f.optimum


def theirs(number, budget, seed):
    f = minionpy.CEC2020Functions(number, DIM)
    options = {"population_size": SIZE, "x_tol": -1.0, "f_tol": -1.0}
    began = perf_counter()
    search = minionpy.LSHADE(f.cpp_func, f.bounds, maxevals=budget, seed=seed, options=options)
    result = search.optimize()
    return result.nfev / (perf_counter() - began), result.fun - f.f_opt


def verdicts(own, peer):
    """Two-sided rank-sum tests, a function per row, with Benjamini and Hochberg's correction."""
    test = mannwhitneyu(own, peer, axis=1)
    p = false_discovery_control(np.nan_to_num(test.pvalue, nan=1))
    sides = np.where(test.statistic > own.shape[1] ** 2 / 2, ", worse", ", better")
    return [f"p = {q:.2g}{side if q < 0.05 else ''}" for q, side in zip(p, sides, strict=True)]


def compare(budget, seeds):
    programs = (ours, partial(ours, redraw=True), theirs)
    # Axes: function, seed, program, (speed, error).
    runs = np.array(
        [[[run(n, budget, seed) for run in programs] for seed in range(seeds)] for n in FUNCTIONS]
    )
    speeds = np.median(runs[:, :, ::2, 0], axis=1) / 1e6
    errors = runs[..., 1].round(8)  # so that a minimum that both reach is a tie
    plain, redrawn = (verdicts(errors[..., k], errors[..., 2]) for k in (0, 1))

    print(f"\n{budget:,} evaluations, median of {seeds}. Speeds are in million evaluations/s.\n")
    print("| F | our speed | minionpy's | ratio | our error | with `redraw` | minionpy's |")
    print("|---|---|---|---|---|---|---|")
    for k, number in enumerate(FUNCTIONS):
        (a, b), (x, y, z) = speeds[k], np.median(errors[k], axis=0)
        cells = f"{x:.3g} ({plain[k]}) | {y:.3g} ({redrawn[k]}) | {z:.3g}"
        print(f"| {number} | {a:.2f} | {b:.2f} | {a / b:.2f} | {cells} |")
    a, b = gmean(speeds, axis=0)
    print(f"| geometric mean | {a:.2f} | {b:.2f} | **{a / b:.2f}** | | | |")


def compare_without_python(budget=100_000):
    """Against minionpy's own benchmark driver, which never leaves C++. It prints as it goes."""
    code = (
        "import minionpy, time; began = time.perf_counter();"
        f"minionpy.benchmark('cec', 1, {DIM}, 'LSHADE', {SIZE}, 2020, {budget}, 1, 8, False);"
        "print(); print(time.perf_counter() - began)"
    )
    peer = float(subprocess.check_output([sys.executable, "-c", code]).split()[-1])
    own = sum(budget / ours(number, budget, 0)[0] for number in range(1, 11))
    print(
        f"\nAll ten functions at {budget:,} evaluations take {own:.2f} s, against {peer:.2f} s in "
        f"minionpy's all-C++ driver, which may stop early: ratio **{peer / own:.2f}**."
    )


if __name__ == "__main__":
    ours(1, 1000, 0)  # loads the compiled code
    for budget, seeds in SEEDS.items():
        compare(budget, seeds)
    compare_without_python()
