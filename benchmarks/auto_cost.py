"""CPU time of `auto` beside Optuna's GP and TPE, and its cost per trial in a long study."""

from dataclasses import replace
from time import process_time

import numpy as np
from threadpoolctl import threadpool_limits

from hpo.benchmarks.suite import expand
from hpo.history import History
from hpo.search.catalog import method

PROBLEMS = "tables/hpolib/slice_localization", "tables/hpobench/vehicle", "cec2020/f3/d10"
MARKS = 100, 250, 500, 1000, 2000


def costs(name, problem, budget):
    """Seconds for each trial of a serial study."""
    history = History(problem.info.goal, problem.space, learns=False)
    search, pace = method(name, {"parallel": 1}).start(history, budget, 0)
    seconds = []
    for _ in range(budget):
        start = process_time()
        trial = search.ask(pace)
        seconds.append(process_time() - start)
        search.tell(replace(trial, state="COMPLETE", values=(problem.evaluate(trial.params),)))
    return np.array(seconds)


if __name__ == "__main__":
    problems = [expand(name)[0] for name in PROBLEMS]
    for name in ("auto", "gp", "tpe"):
        costs(name, problems[-1], 12)  # loads the code
    marks = " | ".join(f"{mark:,}" for mark in MARKS)
    print(f"| Problem | Seconds: `auto` | `gp` | `tpe` | `auto`'s ms at trial {marks} |")
    print("|---" * (4 + len(MARKS)) + "|")
    with threadpool_limits(1):
        for problem in problems:
            own = costs("auto", problem, MARKS[-1])
            totals = [own[:100].sum(), *(costs(n, problem, 100).sum() for n in ("gp", "tpe"))]
            cells = [f"{total:.2f}" for total in totals]
            cells += [f"{1000 * own[mark - 48 : mark].mean():.1f}" for mark in MARKS]
            print(f"| `{problem.name}` | {' | '.join(cells)} |", flush=True)
