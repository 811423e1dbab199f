"""How many new trials `auto` needs when it starts from the 50 trials of an earlier study.

The earlier study ran on narrower ranges, or on another objective. The ranges follow from the seed
and the optimum alone. About 4 minutes of CPU; give other seeds as in `warm_start.py 4 8`.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from optuna.distributions import FloatDistribution, IntDistribution

from hpo.benchmarks.suite import expand
from hpo.goal import Goal
from hpo.history import History
from hpo.search import catalog
from hpo.start import Hint, Start

BUDGET, DIM = 50, 6
FUNCTIONS = {
    "sphere": lambda z: z @ z,
    "ellipsoid": lambda z: 10 ** np.linspace(0, 3, DIM) @ z**2,
    "rosenbrock": lambda z: np.sum(
        100 * ((z[:-1] / 2 + 1) ** 2 - z[1:] / 2 - 1) ** 2 + z[:-1] ** 2
    ),
    "ackley": lambda z: (
        20 + np.e - 20 * np.exp(-np.sqrt(z @ z / DIM)) - np.exp(np.cos(6 * z).mean())
    ),
}


@dataclass
class Task:
    space: dict
    regret: Callable
    optimum: dict


def table_task(table):
    regrets = table.info.shown(table.values)
    cell = np.unravel_index(regrets.argmin(), regrets.shape)
    optimum = dict(zip(table.space, cell, strict=True))
    return Task(
        table.space, lambda params: float(table.info.shown(table.evaluate(params))), optimum
    )


def function_task(function, seed):
    """A shifted function, with regret 1 at the median of random points."""
    rng = np.random.default_rng(seed)
    shift = rng.uniform(-4, 4, DIM)
    median = np.median([function(x - shift) for x in rng.uniform(-5, 5, (1000, DIM))])
    space = {f"x{j}": FloatDistribution(-5, 5) for j in range(DIM)}

    def regret(params):
        return function(np.array([params[name] for name in space]) - shift) / median

    return Task(space, regret, dict(zip(space, shift, strict=True)))


def halved(span, optimum, holds, rng):
    """Half of a range, at a random place that holds the optimum, or does not, or either (None)."""
    if isinstance(span, IntDistribution):
        width = span.high // 2
        halves = [IntDistribution(low, low + width) for low in range(span.high - width + 1)]
    else:
        halves = [FloatDistribution(low, low + 5) for low in np.linspace(-5, 0, 101)]
    fitting = [half for half in halves if (half.low <= optimum <= half.high) == holds]
    return rng.choice(fitting or halves)


def narrowed(task, excluded, rng):
    """The task with all ranges halved. `excluded` of them miss the optimum; None leaves it open."""
    space, missing = dict(task.space), 0
    ranges = [name for name in space if not hasattr(space[name], "choices")]
    for name in rng.permutation(ranges):
        holds = None if excluded is None else missing >= excluded
        space[name] = half = halved(space[name], task.optimum[name], holds, rng)
        missing += not half.low <= task.optimum[name] <= half.high
    return replace(task, space=space)


def study(task, seed, earlier=()):
    """The trials of `auto` as `hpo run` sets it up, with a window of 4."""
    history = History(Goal(), task.space, learns=False)
    history.start = Start(sources=(tuple(earlier),) if earlier else ())
    search, pace = catalog.method("auto", {"parallel": 4}, None).start(history, BUDGET, seed)
    while trial := search.ask(pace):
        search.tell(replace(trial, state="COMPLETE", values=(task.regret(trial.params),)))
    return [Hint(trial.params, trial.value) for trial in history.trials.values()]


def earlier_studies(task, other, seed):
    """By case, the hints. Their study has another seed than the one that learns from them."""
    rng, run = np.random.default_rng([seed, 1]), partial(study, seed=seed + 1000)
    cases = {"narrower, holds the optimum": 0, "narrower, 2 ranges miss it": 2}
    cases["narrower, placed blindly"] = None
    found = {case: run(narrowed(task, excluded, rng)) for case, excluded in cases.items()}
    found["another objective"] = run(other)
    blind = found["narrower, placed blindly"]
    found["placed blindly, values as noisy logarithms"] = [
        Hint(params, np.log(loss + 1e-3) + rng.normal(0, 0.1)) for params, loss in blind
    ]
    found["the opposite objective"] = [Hint(params, -loss) for params, loss in blind]
    return found


def tasks(seed):
    """Each task with its family, and another objective on the same space."""
    for suite in ("hpolib", "hpobench"):
        tables = [table_task(table) for table in expand(f"tables/{suite}")]
        for n, task in enumerate(tables):
            yield "tables", task, tables[n - 1]
    for n, function in enumerate(FUNCTIONS.values()):
        for shift in range(2):
            own, other = (function_task(function, [seed, n, shift, k]) for k in range(2))
            yield "functions", own, other


def curves(seeds):
    """The best regret so far: a row per family, case and study, and a column per new trial."""
    rows = {}
    for seed in seeds:
        for n, (family, task, other) in enumerate(tasks(seed)):
            own_seed = 10_000 * seed + n
            for case, hints in {"no start": (), **earlier_studies(task, other, own_seed)}.items():
                regrets = [hint.loss for hint in study(task, own_seed, hints)]
                rows[family, case, own_seed] = np.minimum.accumulate(regrets)
    return pd.DataFrame(rows, index=range(1, BUDGET + 1)).T


def show(regret):
    for family, own in regret.groupby(level=0):
        by_case = own.groupby(level=1, sort=False)
        mean, error = by_case.mean(), by_case.sem()
        print(f"\n| {family} | 10 trials | 25 | 50 | Trials to the regret of 25 | of 50 |")
        print("|---|---|---|---|---|---|")
        for case in mean.index:
            cells = [f"{mean[n][case]:.4f} ± {error[n][case]:.4f}" for n in (10, 25, 50)]
            for n in (25, 50):
                reached = mean.columns[mean.loc[case] <= mean[n]["no start"]]
                cells.append(str(reached.min()) if len(reached) else f"over {BUDGET}")
            print(f"| {case} | {' | '.join(cells)} |")


if __name__ == "__main__":
    show(curves(range(*map(int, sys.argv[1:] or [3]))))
