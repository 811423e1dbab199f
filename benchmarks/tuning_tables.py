"""Regret on the 12 tuning tables, with 30 seeds: `auto` and the guided swarms beside their peers.

About 100 minutes of CPU, two thirds of it Optuna's GP. It continues where it was stopped.
"""

import numpy as np
import pandas as pd

import hpo
from hpo.benchmarks.suite import expand

SWARMS = ["ihba", "bas", "ecwgeo", "dbo"]
PLAIN = [*SWARMS, "pso"]
GUIDED = [{"name": name, "guided": True, "label": f"guided {name}"} for name in SWARMS]
WINDOWED = [{"name": name, "label": f"{name}, window 4"} for name in ("auto", "tpe")]
# A plain swarm's schedule follows its budget. For the others, a short study starts a long one.
EXPERIMENTS = {
    "tables-100": (["auto", "tpe", "random", *PLAIN], 100, 1),
    "tables-50": ([*GUIDED, *PLAIN], 50, 1),
    "tables-window-4": (WINDOWED, 100, 4),
    "tables-gp": (["gp"], 100, 1),
}
TABLES = [table.name for table in expand("tables")]
HALVES = {"all 12": TABLES, "tuned on": TABLES[::2], "held out": TABLES[1::2]}


def curves(name):
    """The best regret so far: a row per optimizer, table and seed, and a column per trial."""
    optimizers, budget, window = EXPERIMENTS[name]
    keys = {"optimizers": optimizers, "budget": budget, "parallel": window, "seeds": 30}
    results = hpo.run(name=name, problems="tables", tracking_uri="none", **keys)
    rows = {
        (r.study.optimizer, r.study.problem, r.study.seed): np.minimum.accumulate(
            results.problems[r.study.problem].shown(r.trace.trials["value"])
        )
        for r in results.records
    }
    found = pd.DataFrame(rows, index=range(1, budget + 1)).T
    found.loc[found.index.isin(PLAIN, level=0), found.columns[:-1]] = np.nan
    return found


def show(regret):
    for half, tables in HALVES.items():
        by_seed = regret[regret.index.isin(tables, level=1)].groupby(level=[0, 2]).mean()
        mean, error = by_seed.groupby(level=0).mean(), by_seed.groupby(level=0).sem()
        print(f"\n| Tables: {half} | 25 trials | 40 | 50 | 100 |\n|---|---|---|---|---|")
        for name in mean.sort_values(50).index:
            cells = [f"{mean[n][name]:.3f} ± {error[n][name]:.3f}" for n in (25, 40, 50, 100)]
            print(f"| {name} | {' | '.join(cells).replace('nan ± nan', '')} |")
        races = [(f"guided {name}", name) for name in SWARMS]
        for name, peer in [*races, ("auto", "tpe"), ("auto, window 4", "tpe, window 4")]:
            reached = mean.columns[mean.loc[name] <= mean[100][peer]]
            print(f"{name} reaches the 100-trial regret of {peer} after {reached.min()} trials")


if __name__ == "__main__":
    show(pd.concat(map(curves, EXPERIMENTS)).groupby(level=[0, 1, 2]).first())
