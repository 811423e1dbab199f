"""The CEC2020 competition's budgets, result files and score."""

import hashlib
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hpo.benchmarks.cec import PAIRS, checkpoints_for
from hpo.benchmarks.competition import Competition
from hpo.results import Results

WEIGHTS = {5: 0.1, 10: 0.2, 15: 0.3, 20: 0.4}
Errors = dict[tuple[str, Competition], NDArray[np.float64]]


def checkpoints(benchmark: Competition) -> list[int]:
    """The 16 evaluation counts at which the best error so far is reported."""
    return checkpoints_for(benchmark.official_budget, benchmark.dim)


def official_errors(results: Results) -> Errors:
    """The best errors by optimizer and problem: a row per checkpoint and a column per seed.

    It holds the pairs at the official budget all of whose seeds have finished.
    """
    known = {problem.name: problem for problem in (Competition(*pair) for pair in PAIRS)}
    runs, unfinished = defaultdict(list), set()
    for record in results.records:
        study = record.study
        info = results.problems[study.problem]
        problem = known.get(info.name)
        if problem is None or study.budget != problem.official_budget:
            continue
        if not record.finished or record.error:
            unfinished.add((study.optimizer, problem))
            continue
        spent, best = info.goal.curve(record.trace.trials)
        # A run that stopped at the floor keeps its last error.
        reached = np.searchsorted(spent, checkpoints(problem), side="right")
        runs[study.optimizer, problem].append(np.r_[np.inf, info.shown(best)][reached])
    return {key: np.column_stack(run) for key, run in runs.items() if key not in unfinished}


def score(results: Results) -> pd.DataFrame:
    """The competition's score, best first, over the problems that every optimizer has finished."""
    return _score(official_errors(results))


def write_official(results: Results, folder: Path) -> list[Path]:
    """Write `OPTIMIZER_F_D.txt` for each pair, `errors.csv` and `score.csv`. Gives their paths."""
    errors = official_errors(results)
    if not errors:
        return []
    folder.mkdir(parents=True, exist_ok=True)
    paths, rows = [], []
    for (optimizer, problem), table in errors.items():
        paths.append(folder / f"{_file_name(optimizer)}_{problem.number}_{problem.dim}.txt")
        np.savetxt(paths[-1], table, fmt="%.8e")
        final = pd.Series(table[-1]).agg(["min", "max", "median", "mean", "std"])
        rows.append((optimizer, problem.number, problem.dim, table.shape[1], *final))
    columns = ["optimizer", "function", "dim", "runs", "best", "worst", "median", "mean", "std"]
    tables = {"errors": pd.DataFrame(rows, columns=columns), "score": _score(errors)}
    for name, frame in tables.items():
        paths.append(folder / f"{name}.csv")
        # As in the file names, which also keeps a label from being a spreadsheet formula.
        frame.assign(optimizer=frame["optimizer"].map(_file_name)).to_csv(paths[-1], index=False)
    return paths


def _score(errors: Errors) -> pd.DataFrame:
    optimizers = list(dict.fromkeys(optimizer for optimizer, _ in errors))
    problems = [
        problem
        for problem in dict.fromkeys(problem for _, problem in errors)
        if all((optimizer, problem) in errors for optimizer in optimizers)
    ]
    columns = ["optimizer", "score", "normalized_error", "rank_sum", "problems"]
    if not problems:
        return pd.DataFrame(columns=columns)
    finals = [[errors[optimizer, problem][-1] for problem in problems] for optimizer in optimizers]
    best, mean = (pd.DataFrame([list(map(f, row)) for row in finals]) for f in (np.min, np.mean))
    weights = np.array([WEIGHTS[problem.dim] for problem in problems])
    error_sum, rank_sum = (best / best.max()).fillna(0) @ weights, mean.rank() @ weights
    # 0 / 0 arises for an optimizer that solved every problem, which earns the full 50.
    points = 50 * (error_sum.min() / error_sum).fillna(1) + 50 * rank_sum.min() / rank_sum
    values = optimizers, points, error_sum, rank_sum, len(problems)
    table = pd.DataFrame(dict(zip(columns, values, strict=True)))
    return table.sort_values("score", ascending=False, kind="stable", ignore_index=True)


def _file_name(label: str) -> str:
    """The label as a file name. An unusual one gets a hash, so that no two share a file."""
    if re.fullmatch(r"[a-z0-9][a-z0-9-]{0,59}", label):
        return label
    readable = "-".join(re.findall(r"[A-Za-z0-9]+", label))[:60] or "optimizer"
    return f"{readable}.{hashlib.sha256(label.encode()).hexdigest()[:8]}"
