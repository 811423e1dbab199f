"""How an optimizer's own time and memory grow with the number of parameters.

    python benchmarks/dimension_cost.py [OPTIMIZER:TRIALS:DIM,DIM,... ...]

Each study runs trial by trial on a sphere, in a process of its own with one thread. The estimates
in hpo/search/cost.py are fitted to this table.
"""

import resource
import sys
import time
from dataclasses import replace
from multiprocessing import get_context

from optuna.distributions import FloatDistribution
from threadpoolctl import threadpool_limits

from hpo.experiment.yaml_file import with_settings
from hpo.goal import Goal
from hpo.history import History
from hpo.search.catalog import method
from hpo.search.names import METAHEURISTICS

USUAL = [
    "cmaes:60:100,300,500",
    "cmaes(use_separable_cma=true):60:1000",
    "gp:60:300",
    "gp:14:1000,2000",
    "tpe:40:100,1000",
    "auto:60:100,1000,10000",
    *(f"{name}:60:10000" for name in ("random", "qmc", "grid", *METAHEURISTICS)),
]


def study(name, trials, dim):
    space = {f"p{n}": FloatDistribution(-1, 1) for n in range(dim)}
    settings = with_settings(name)
    chosen = method(settings.pop("name"), settings)
    search, pace = chosen.start(History(Goal(), space, learns=False), trials, 0)
    while trial := search.ask(pace):
        value = sum((x - 0.3) ** 2 for x in trial.params.values())
        search.tell(replace(trial, state="COMPLETE", values=(value,)))


def measure(name, trials, dim):
    """The CPU seconds of a study, and the megabytes by which it raised the process's peak."""
    before, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    study(name, trials, dim)
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return time.process_time() - began, grown / 1024


def main(entries):
    print("| optimizer | trials | parameters | CPU seconds | MB |\n|---|---|---|---|---|")
    for entry in entries:
        name, trials, dims = entry.split(":")
        study(name, 14, 2)  # loads its libraries and compiled code
        threadpool_limits(1)
        for dim in map(int, dims.split(",")):
            with get_context("fork").Pool(1) as pool:
                seconds, megabytes = pool.apply(measure, (name, int(trials), dim))
            print(f"| {name} | {trials} | {dim:,} | {seconds:.2f} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or USUAL)
