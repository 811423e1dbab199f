"""Proposals per CPU second of one free-running search, while 1,000 of its trials are running.

    python benchmarks/proposal_rate.py [OPTIMIZER ...]

Each proposal follows one result, as it does when workers end one by one, and the time of telling
that result counts. A study first gets so many results of random points.
"""

import random
import sys
import time
from dataclasses import replace

import numpy as np
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from hpo.goal import Goal
from hpo.history import History
from hpo.pace import Free
from hpo.search.catalog import method
from hpo.search.cube import Cube
from hpo.trial import Trial

RUNNING, TIMED = 1000, 100
SWARMS = ["ihba", "bas", "ecwgeo", "dbo"]
# The numbers of parameters and of earlier results.
CASES = {
    "auto": [(10, 0), (10, 1000), (10, 20_000), (30, 1000)],
    **{name: [(10, 0)] for name in [*SWARMS, "tpe"]},
}


def mixed_space(dim):
    """A fifth of the parameters are choices, and a fifth are integers."""
    kinds = [CategoricalDistribution("abcd"), IntDistribution(1, 64, log=True)]
    kinds += [FloatDistribution(-1, 1)] * 3
    return {f"p{n}": kinds[n % 5] for n in range(dim)}


def ended(trial):
    loss = sum(v != "a" if isinstance(v, str) else abs(v - 0.3) for v in trial.params.values())
    return replace(trial, state="COMPLETE", values=(loss,))


def rate(name, dim, earlier):
    space, rng = mixed_space(dim), random.Random(0)
    history = History(Goal(), space, learns=False)
    drawn = Cube(space).decode(np.random.default_rng(0).uniform(-1, 1, (earlier + RUNNING, dim)))
    settings = {"guided": True} if name in SWARMS else {}
    search = method(name, settings).start_free(history, 1_000_000, seed=0)
    if earlier:
        for number, params in enumerate(drawn):
            trial = Trial(number, params, space)
            history.add(ended(trial) if number < earlier else trial)
        running = [history.trials[number] for number in range(earlier, earlier + RUNNING)]
    else:
        running = [search.ask(Free()) for _ in range(RUNNING)]

    def turn_over(count):
        began = time.process_time()
        for _ in range(count):
            search.tell(ended(running.pop(rng.randrange(RUNNING))))
            running.append(search.ask(Free()))
        return count / (time.process_time() - began)

    turn_over(30)  # past the start-up trials, which need no model
    return turn_over(TIMED)


if __name__ == "__main__":
    print("| Optimizer | Parameters | Earlier results | Proposals/s |\n|---|---|---|---|")
    for name in sys.argv[1:] or CASES:
        title = f"guided {name}" if name in SWARMS else name
        for dim, earlier in CASES[name]:
            print(f"| {title} | {dim} | {earlier:,} | {rate(name, dim, earlier):.0f} |", flush=True)
