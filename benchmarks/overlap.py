"""Swarms with overlapping generations, against their batch form and random search.

    python benchmarks/overlap.py [SEEDS]

The clock is simulated: 32 workers, and trials whose lengths are log-normal with sigma 1. The
functions are CEC2020's, which are shifted and rotated, in ten dimensions. Each figure is the
geometric mean, over functions and seeds, of the final error over that of random search with the
same number of evaluations as the overlapping swarm. Lower is better.
"""

import heapq
import sys
from time import perf_counter

import numpy as np

from hpo.benchmarks.suite import expand
from hpo.history import History
from hpo.pace import Free
from hpo.search.catalog import method
from hpo.search.solve import evaluated

WORKERS, BUDGET = 32, 2000
FUNCTIONS = (1, 3, 5)
SWARMS = ("ihba", "bas", "ecwgeo", "dbo", "pso", "gwo", "de", "lshade")


def simulate(name, benchmark, seed, free):
    """The times at which a study's trials end, and its lowest error at each."""
    history = History(benchmark.info.goal, benchmark.space, learns=False)
    if free:
        search, pace = method(name, {}).start_free(history, BUDGET, seed), Free()
    else:
        search, pace = method(name, {}).start(history, BUDGET, seed)
    lengths = np.random.default_rng(seed).lognormal(0, 1, BUDGET)
    now, running, times, values = 0.0, [], [], []
    while len(times) < BUDGET:
        while len(running) < WORKERS and (trial := search.ask(pace)):
            heapq.heappush(running, (now + lengths[trial.number], trial.number, trial))
        now, _, trial = heapq.heappop(running)
        trial = evaluated(benchmark, trial)
        search.tell(trial)
        times.append(now)
        values.append(trial.value)
    return np.array(times), np.minimum.accumulate(benchmark.info.shown(np.array(values)))


def compare(name, cases, random_errors):
    """A swarm's row of the table."""
    rows = []
    for (benchmark, seed), random_error in zip(cases, random_errors, strict=True):
        times, errors = simulate(name, benchmark, seed, free=True)
        batch_times, batch_errors = simulate(name, benchmark, seed, free=False)
        in_time = batch_errors[np.searchsorted(batch_times, times[-1], side="right") - 1]
        ratios = np.array([errors[-1], in_time, batch_errors[-1]]) / random_error
        rows.append([*ratios, batch_times[-1] / times[-1]])
    return np.exp(np.log(rows).mean(axis=0))


def proposal_microseconds(name, benchmark, running):
    """The cost of asking and telling, while this many trials are running."""
    history = History(benchmark.info.goal, benchmark.space, learns=False)
    search, rng = method(name, {}).start_free(history, 100_000, 0), np.random.default_rng(0)
    pending = [search.ask(Free()) for _ in range(running)]
    began = perf_counter()
    for _ in range(2000):
        search.tell(evaluated(benchmark, pending.pop(rng.integers(running))))
        pending.append(search.ask(Free()))
    return (perf_counter() - began) / 2000 * 1e6


def main(seeds=2):
    problems = [problem for f in FUNCTIONS for problem in expand(f"cec2020/f{f}/d10")]
    cases = [(problem, seed) for problem in problems for seed in range(seeds)]
    random_errors = [simulate("random", *case, free=True)[1][-1] for case in cases]
    print(
        "| Swarm | Overlapping | Batch, equal time | Batch, equal evaluations | Batch's time "
        "| µs a trial, 1,000 running |\n|---|---|---|---|---|---|"
    )
    for name in SWARMS:
        free, in_time, in_full, slower = compare(name, cases, random_errors)
        cost = proposal_microseconds(name, problems[0], 1000)
        print(
            f"| {name} | {free:.2g} | {in_time:.2g} | {in_full:.2g} | {slower:.1f}x | {cost:.0f} |"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
