"""The CEC2020 competition: its score, and the errors that its entrants published.

`published.csv` has only the rows that are known to come from the benchmark's final edition, which
is the one implemented here. That leaves out all of F4, F6 at D=15 and most of F5 at D=5.
"""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import pandas as pd

from hpo.analysis.standing import Standing
from hpo.report.blocks import Block, Table
from hpo.results import Results

SOURCES = (
    "IMODE, AGSK and j2020 are computed from the runs that they submitted "
    "(github.com/P-N-Suganthan/2020-Bound-Constrained-Opt-Benchmark); mpmL-SHADE is from Tables "
    "IV to VII of its paper (CEC 2020, E-24623); the others are from Tables I to IV of IMODE's "
    "paper (CEC 2020, E-24365)."
)


def cec2020_pair(standing: Standing) -> tuple[int, int] | None:
    """The function and the dimension, if the problem is one of CEC2020."""
    match = re.fullmatch(r"cec2020/f(\d+)/d(\d+)", standing.info.name)
    return (int(match[1]), int(match[2])) if match else None


@cache
def _entrants() -> pd.DataFrame:
    return pd.read_csv(Path(__file__).with_name("published.csv"))


def score(results: Results) -> Iterator[Table]:
    """The competition's score table, if several optimizers have run at its budgets."""
    if {record.study.budget for record in results.records}.isdisjoint(_entrants()["max_evals"]):
        return
    from hpo.benchmarks import protocol  # slow to import, since it brings Optuna

    if len(table := protocol.score(results)) > 1:
        yield Table(
            "CEC2020 score",
            "At most 100, over the problems that every optimizer finished at the official budget. "
            "It depends on who takes part, so it cannot be set beside published scores.",
            [name.replace("_", " ") for name in table],
            list(table.itertuples(index=False)),
        )


def blocks(standing: Standing) -> Iterator[Block]:
    if (pair := cec2020_pair(standing)) is None:
        return
    entrants = _entrants()
    rows = entrants[(entrants["function"] == pair[0]) & (entrants["dim"] == pair[1])]
    if rows.empty:
        yield "No published errors are shown: none is known to be for this edition of the function."
    elif (budget := rows["max_evals"].iloc[0]) != standing.evaluations:
        yield f"No published errors are shown: the competition allowed {budget:,} evaluations."
    else:
        columns = ["algorithm", "runs", "best_error", "median_error", "mean_error", "std_error"]
        yield Table(
            "Published errors",
            f"At the same {budget:,} evaluations. {SOURCES}",
            ["entrant", "n", "best", "median", "mean", "SD"],
            rows.sort_values("mean_error")[columns].to_numpy().tolist(),
        )
