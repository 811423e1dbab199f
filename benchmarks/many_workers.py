"""One study on 16, 64 and 256 simulated workers: `auto` beside Optuna's asynchronous TPE.

    python benchmarks/many_workers.py SURROGATES CACHE [--workers N ...] [--every N] [--tuned-on]

SURROGATES is the folder that timed_tasks.py describes. Finished studies are kept in CACHE;
delete its auto-*.json after a change to the model.

Every free worker gets a trial at once. The time of a proposal is not added to the clock.
"""

import argparse
import heapq
import json
import time
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import optuna
from timed_tasks import HELD_OUT, TABLES, TUNED_ON, load

from hpo.goal import Goal
from hpo.history import History
from hpo.pace import Free
from hpo.search.catalog import method

# By the number of workers: how many results end the peer's study, and the number of seeds.
RESULTS = {16: 200, 64: 500, 256: 1000}
SEEDS = {16: 2, 64: 1, 256: 1}
SHARES = np.linspace(0, 1, 201)[1:]  # of the time that the peer's study took


class Ours:
    """A search of this package, driven as the scheduler drives it under `parallel: all`."""

    def __init__(self, task, seed, name="auto", **settings):
        history = History(Goal(), task.space, learns=False, conditions=task.conditions)
        self.search = method(name, settings).start_free(history, 1_000_000, seed)

    def ask(self):
        return self.search.ask(Free())

    def tell(self, trial, loss):
        self.search.tell(replace(trial, state="COMPLETE", values=(loss,)))


class Peer:
    """Optuna's TPE, as Ray Tune's OptunaSearch builds and calls it."""

    def __init__(self, task, seed):
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=True)
        self.task, self.study = task, optuna.create_study(sampler=sampler)

    def ask(self):
        trial = self.study.ask()
        self.task.suggest(trial)
        return trial

    def tell(self, trial, loss):
        self.study.tell(trial, loss)


OPTIMIZERS = {"auto": Ours, "tpe": Peer}


def simulate(optimizer, task, workers, seed, most, until=np.inf):
    """The time and the loss of each result, up to `most` results or the time `until`.

    The unit of time is the mean duration of a random trial. Workers are busy to the very end.
    """
    rng, unit = np.random.default_rng(seed), task.sample[1].mean()
    now, running, results, asked, cpu = 0.0, [], [], 0, 0.0
    while len(results) < most:
        while len(running) < workers:
            began = time.process_time()
            trial = optimizer.ask()
            cpu += time.process_time() - began
            loss, seconds = task.evaluate(trial.params, rng)
            heapq.heappush(running, (now + seconds / unit, asked, trial, float(loss)))
            asked += 1
        now, _, trial, loss = heapq.heappop(running)
        if now > until:
            break
        optimizer.tell(trial, loss)
        results.append((now, loss))
    return {"results": results, "proposal_seconds": cpu / asked}


def lowest_at(results, times, worst):
    """The lowest loss that has arrived at each of these times, but no more than `worst`."""
    ends, losses = np.transpose(results)
    return np.minimum.accumulate(np.r_[worst, losses])[ends.searchsorted(times, "right")]


class Studies:
    """The simulated studies, each run when it is first needed."""

    def __init__(self, surrogates, folder):
        self.folder = Path(folder)
        self.task = cache(lambda name: load(name, surrogates))
        self.landmarks = cache(self._landmarks)

    def get(self, optimizer, name, workers, seed):
        """A study. Ours ends when the peer's did, or earlier if it has as many results."""
        path = self.folder / name / f"{optimizer}-{workers}-{seed}.json"
        if not path.exists():
            task = self.task(name)
            until = np.inf if optimizer == "tpe" else self.duration(name, workers, seed)
            started = OPTIMIZERS[optimizer](task, seed)
            study = simulate(started, task, workers, seed, RESULTS[workers], until)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(study))
        return json.loads(path.read_text())

    def duration(self, name, workers, seed):
        return self.get("tpe", name, workers, seed)["results"][-1][0]

    def regret(self, optimizer, name, workers, seed, times):
        """The regret at these times: 0 at the best value known, 1 at a random trial's median."""
        results = self.get(optimizer, name, workers, seed)["results"]
        best, median = self.landmarks(name)
        return (lowest_at(results, times, median) - best) / (median - best)

    def _landmarks(self, name):
        task = self.task(name)
        losses = task.sample[0]
        if name in TABLES:
            return task.table.info.goal.as_loss(task.table.values).min(), np.median(losses)
        studies = [json.loads(path.read_text()) for path in (self.folder / name).glob("*.json")]
        found = [loss for study in studies for _, loss in study["results"]]
        return min(losses.min(), *found), np.median(losses)

    def curves(self, optimizer, names, workers, clock_of):
        """The regret by task, seed and share of the peer's time on `clock_of` workers."""
        rows = []
        for name in names:
            for seed in range(SEEDS[workers]):
                times = SHARES * self.duration(name, clock_of, seed)
                rows.append(self.regret(optimizer, name, workers, seed, times))
        return np.reshape(rows, (len(names), SEEDS[workers], len(SHARES)))


def speed_up(curves, target):
    """The peer's time over the time at which the mean of the curves reaches the target."""
    reached = SHARES[curves.mean((0, 1)) <= target + 1e-12]
    return f"{1 / reached[0]:.1f}" if len(reached) else "below 1"


def show(studies, names, counts):
    groups = {
        "all": names,
        "tables": [name for name in names if name in TABLES],
        "YAHPO": [name for name in names if name not in TABLES],
        "lcbench alone": [name for name in names if name.startswith("lcbench")],
    }
    print("| Tasks | Workers | TPE, end | auto, half time | auto, end | Speed-up | Tasks at 2× |")
    print("|---" * 7 + "|")
    for title, group in groups.items():
        if not group:
            continue
        for workers in counts:
            ours = studies.curves("auto", group, workers, workers)
            final = studies.curves("tpe", group, workers, workers)[..., -1]
            half = ours[..., len(SHARES) // 2 - 1]
            regrets = [f"{each.mean():.4f}" for each in (final, half, ours[..., -1])]
            in_time = f"{(half.mean(1) <= final.mean(1) + 1e-12).sum()} of {len(group)}"
            cells = [title, str(workers), *regrets, speed_up(ours, final.mean()), in_time]
            print(f"| {' | '.join(cells)} |")


def show_growth(studies, names, counts):
    """How much sooner more workers bring `auto` to one regret, with the seeds that all have."""
    fewest, seeds = min(counts), min(SEEDS[workers] for workers in counts)
    target = studies.curves("tpe", names, fewest, fewest)[:, :seeds, -1].mean()
    print(f"\nSpeed-up in reaching {target:.4f}, the final regret of TPE on {fewest} workers:")
    for workers in counts:
        curves = studies.curves("auto", names, workers, fewest)[:, :seeds]
        print(f"auto on {workers} workers: {speed_up(curves, target)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("surrogates")
    parser.add_argument("cache")
    parser.add_argument("--workers", nargs="+", type=int, choices=RESULTS, default=list(RESULTS))
    parser.add_argument("--every", type=int, default=1, help="take only every so many tasks")
    parser.add_argument("--tuned-on", action="store_true", help="not the held-out tasks")
    given = parser.parse_args()
    studies = Studies(given.surrogates, given.cache)
    names = (TUNED_ON if given.tuned_on else HELD_OUT)[:: given.every]
    # All of them first, since any may find a task's best known value.
    for name, workers in product(names, given.workers):
        for seed in range(SEEDS[workers]):
            studies.get("auto", name, workers, seed)
    show(studies, names, given.workers)
    show_growth(studies, names, given.workers)


if __name__ == "__main__":
    main()
