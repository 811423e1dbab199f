"""Which parameters matter, from the trials of all optimizers on one problem."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hpo.goal import Goal
from hpo.records import Record

_MOST_TRIALS = 10_000
_MOST_LEVELS = 12
_LEAST_TRIALS = 20


@dataclass(frozen=True)
class Importance:
    shares: dict[str, float]
    """By parameter: the share of the variance that is no longer explained without it."""
    explained: float
    trials: int


def importance(records: Sequence[Record], goal: Goal) -> Importance | None:
    """Fit a step function per parameter to the trials' ranks, then leave each parameter out.

    Optimizers move all parameters at once, so a parameter looked at alone would get credit for
    the others. Ranks keep a few diverged trials from deciding everything. Pruned trials come
    last: without them, the parameter that got them pruned would seem not to matter.
    """
    trials = _sampled_trials(records)
    names = [name for name in trials if name.startswith("params_")]
    if len(trials) < _LEAST_TRIALS or not names:
        return None
    values = trials["value"].mask(trials["state"] == "PRUNED", goal.worst)
    # Each seed has a split of its own, and so its own level of values.
    y = values.groupby(trials["seed"]).rank(pct=True)
    y = (y - y.groupby(trials["seed"]).transform("mean")).to_numpy()
    bins = int(np.clip(len(trials) // (8 * len(names)), 2, 8))
    parts = [_indicators(trials[name], bins) for name in names]
    x = np.hstack(parts)
    x -= x.mean(axis=0)
    spare = len(y) - x.shape[1] - 1
    if spare < len(y) / 2 or np.allclose(y, 0):
        return None
    inverse = np.linalg.inv(x.T @ x + 1e-6 * np.eye(x.shape[1]))
    weights = inverse @ (x.T @ y)
    noise = np.sum((y - x @ weights) ** 2) / spare
    shares, start = {}, 0
    for name, part in zip(names, parts, strict=True):
        own = slice(start, start + part.shape[1])
        start = own.stop
        lost = weights[own] @ np.linalg.solve(inverse[own, own], weights[own])
        # Any column explains a little by chance.
        shares[name.removeprefix("params_")] = max(lost - noise * part.shape[1], 0.0) / (y @ y)
    return Importance(shares, max(1 - noise / y.var(ddof=1), 0.0), len(y))


def _sampled_trials(records: Sequence[Record]) -> pd.DataFrame:
    """Up to about 10,000 trials that did not fail, from the searches that kept every trial."""
    whole = [
        record
        for record in records
        if not record.study.reference
        and len(record.trace.trials["number"]) >= record.trace.counts.evaluations > 0
    ]
    share = _MOST_TRIALS / max(sum(record.trace.counts.evaluations for record in whole), 1)
    rng, tables = np.random.default_rng(0), []
    for record in whole:
        trials = record.trace.trials
        rows = (trials["state"] != "FAIL") & (rng.random(len(trials["state"])) < share)
        columns = {name: column[rows] for name, column in trials.items()}
        tables.append(pd.DataFrame(columns | {"seed": record.study.seed}))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def _indicators(column: pd.Series, bins: int) -> NDArray[np.float64]:
    """A 0/1 column for each level of a parameter but one. "Inactive" is a level too."""
    column = column.infer_objects()
    if pd.api.types.is_numeric_dtype(column) and column.nunique() > bins:
        column = np.ceil(column.rank(pct=True) * bins)
    levels = column.map(str)
    common = levels.value_counts().index[: _MOST_LEVELS + 1]
    return (levels.to_numpy()[:, None] == common.to_numpy()[1:]).astype(float)
