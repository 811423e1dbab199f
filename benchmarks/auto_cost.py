"""CPU time of `auto` beside Optuna's GP and TPE, and its cost per trial in a long study."""

from time import process_time

import numpy as np
from optuna.trial import TrialState
from threadpoolctl import threadpool_limits

from hpo.benchmarks.catalog import expand
from hpo.samplers.catalog import resolve
from hpo.samplers.method import Outcome

PROBLEMS = "tables/hpolib/slice_localization", "tables/hpobench/vehicle", "cec2020/f3/d10"
MARKS = 100, 250, 500, 1000, 2000


def costs(name, problem, budget):
    """Seconds for each trial of a serial study."""
    search = resolve(name, {"parallel": 1}).search(problem.space, problem.info.direction, budget, 0)
    seconds = []
    for _ in range(budget):
        start = process_time()
        number, params, space = search.ask()
        seconds.append(process_time() - start)
        search.tell(Outcome(number, TrialState.COMPLETE, problem.evaluate(params), params, space))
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
