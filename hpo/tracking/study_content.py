"""What a study's run shows: its metrics and its files."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from optuna.distributions import json_to_distribution

from hpo.records import Columns, ProblemInfo, Record, Snapshot
from hpo.report import study_plots
from hpo.report.export import spreadsheet_safe
from hpo.tracking.keys import rekeyed
from hpo.tracking.trials import is_number

_CURVE_POINTS = 200
_BENCHMARK_CURVE_POINTS = 16


def metrics(record: Record, info: ProblemInfo) -> list[tuple[str, Any, int]]:
    """Key, value and step, where a step is a number of evaluations."""
    spent, values = info.goal.curve(record.trace.trials)
    total = record.trace.counts.evaluations
    points = _BENCHMARK_CURVE_POINTS if info.benchmark else _CURVE_POINTS
    if len(spent) > points:
        kept = np.unique(np.searchsorted(spent, np.geomspace(spent[0], spent[-1], points) - 1e-6))
        spent, values = spent[kept], values[kept]
    curve = dict(zip(spent.tolist(), values.tolist(), strict=True))
    last: dict[str, Any] = {}
    if curve:
        curve.setdefault(max(total, *curve), values[-1])
        last |= {} if info.optimum is None else {info.measure: float(info.shown(values[-1]))}
    counts = asdict(record.trace.counts)
    last |= {"evaluations": total} if info.benchmark else counts
    last |= record.metrics
    last |= {} if info.benchmark else best_params(record, info)
    numbers = {key: value for key, value in rekeyed(last).items() if is_number(value)}
    return [
        *[("best_value", value, step) for step, value in curve.items()],
        *[(key, value, total) for key, value in numbers.items()],
    ]


def best_params(record: Record, info: ProblemInfo) -> dict[str, Any]:
    """Empty until the study is finished, because MLflow's params cannot change."""
    best = info.goal.best(record.trace.trials) if record.finished else None
    return {} if best is None else {f"best.{k}": v for k, v in record.params(best).items()}


def files(record: Record, info: ProblemInfo, first_generation: int) -> dict[str, bytes]:
    """A study's plots and tables by name. Tables are CSV, which MLflow's pages can show."""
    snapshots, found = record.trace.populations, dict(study_plots.draw(record, info))
    if info.benchmark:
        found["trials.csv"] = _csv(record.trace.trials)
        return found | ({"populations.csv": _csv(_individuals(snapshots))} if snapshots else {})
    new, problem = snapshots[first_generation:], record.study.identity["problem"]
    for snapshot, parameters in zip(new, _parameters(new, problem), strict=True):
        columns = _individuals([snapshot]) | parameters
        found[f"populations/generation_{snapshot.iteration:05}.csv"] = _csv(columns)
    return found


def _parameters(snapshots: Sequence[Snapshot], problem: Mapping[str, Any]) -> list[Columns]:
    """What the coordinates stand for. Nothing if the objective defines its space as it runs."""
    names = problem["order of parameters"]
    if not (snapshots and names):
        return [{}] * len(snapshots)
    from hpo.search.cube import Cube  # brings numba

    cube = Cube({name: json_to_distribution(problem["space"][name]) for name in names})
    # A plug-in may hold positions that it would never propose.
    generations = (cube.decode(np.nan_to_num(snapshot.x)) for snapshot in snapshots)
    return [
        {f"params_{n}": np.array([spreadsheet_safe(row[n]) for row in rows], object) for n in names}
        for rows in generations
    ]


def _individuals(snapshots: Sequence[Snapshot]) -> Columns:
    """A row per individual: its value as minimised, and its place in the cube [-1, 1]^D."""
    sizes = [len(snapshot.f) for snapshot in snapshots]
    x = np.concatenate([snapshot.x for snapshot in snapshots], dtype=np.float32)
    return {
        "generation": np.repeat([snapshot.iteration for snapshot in snapshots], sizes),
        "evaluations": np.repeat([snapshot.evaluations for snapshot in snapshots], sizes),
        "individual": np.concatenate([np.arange(size) for size in sizes]),
        "f": np.concatenate([snapshot.f for snapshot in snapshots]),
        **{f"x{n}": column for n, column in enumerate(x.T)},
    }


def _csv(columns: Columns) -> bytes:
    table = pa.table({k: v.astype(str) if v.dtype == object else v for k, v in columns.items()})
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(table, sink)
    return sink.getvalue().to_pybytes()
