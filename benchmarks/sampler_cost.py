"""A sampler's cost per trial in an in-memory Optuna study, early and late, beside TPE's.

The targets: at trial 10,000 under twice the cost at trial 100, and under a tenth of TPE's at
trial 1,000. "Whole trial" is `ask`, five `suggest_float` calls and `tell`, so it includes
Optuna's own work; "sampler" is the time inside the sampler's methods.
"""

from time import perf_counter

import numpy as np
import optuna

from hpo.samplers import BASSampler, DBOSampler, ECWGEOSampler, IHBASampler

SPAN = 120  # trials per measurement: whole iterations, so that their cost is shared out
LATE = 10_000


def timed(sampler):
    """Wrap the sampler's methods. Gives the list to which each call's seconds are appended."""
    calls = []

    def wrap(method):
        def call(*args):
            began = perf_counter()
            result = method(*args)
            calls.append(perf_counter() - began)
            return result

        return call

    for name in ("infer_relative_search_space", "sample_relative", "sample_independent"):
        setattr(sampler, name, wrap(getattr(sampler, name)))
    return calls


def costs(sampler, n_trials):
    """For each trial, the milliseconds in the sampler and in all."""
    calls, study, rows = timed(sampler), optuna.create_study(sampler=sampler), []
    for _ in range(n_trials):
        began = perf_counter()
        trial = study.ask()
        study.tell(trial, sum((trial.suggest_float(name, -5, 5) - 1) ** 2 for name in "abcde"))
        rows.append((sum(calls), perf_counter() - began))
        calls.clear()
    return 1000 * np.array(rows)


def around(rows, trial):
    return rows[trial - SPAN // 2 : trial + SPAN // 2].mean(axis=0)


def main():
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    tpe = around(costs(optuna.samplers.TPESampler(seed=0), 1000 + SPAN), 1000)
    print("| sampler | ms at trial 100 | ms at 10,000 | growth | TPE at 1,000 over that |")
    print("|---|---|---|---|---|")
    for kind in (IHBASampler, BASSampler, ECWGEOSampler, DBOSampler):
        costs(kind(n_trials=SPAN, seed=0), SPAN)  # loads the compiled code
        rows = costs(kind(n_trials=LATE + SPAN, seed=0), LATE + SPAN)
        early, late = around(rows, 100), around(rows, LATE)
        cells = [f"{own:.2f} ({whole:.2f})" for own, whole in (early, late)]
        cells += [f"{own:.1f}x ({whole:.1f}x)" for own, whole in (late / early, tpe / late)]
        print(f"| {kind.__name__} | {' | '.join(cells)} |")
    print(f"\nIn brackets: the whole trial. TPE at trial 1,000: {tpe[0]:.1f} ({tpe[1]:.1f}) ms.")


if __name__ == "__main__":
    main()
