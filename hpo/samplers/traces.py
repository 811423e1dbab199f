"""From evaluated trials to the table of a `Trace`."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from optuna.trial import TrialState

from hpo.records import Columns, Counts
from hpo.samplers.method import Outcome


def tabulate(outcomes: Iterable[Outcome]) -> tuple[Columns, Counts]:
    """The columns of `Trace.trials`, and the counts that follow from them.

    A parameter is NaN in the trials that did not use it.
    """
    rows = sorted(outcomes, key=lambda outcome: outcome.number)
    states = [row.state for row in rows]
    names = dict.fromkeys(name for row in rows for name in row.params)
    params = {
        f"params_{name}": _column([row.params.get(name, math.nan) for row in rows])
        for name in names
    }
    columns: Columns = {
        "number": np.array([row.number for row in rows], dtype=np.int64),
        "state": np.array([state.name for state in states], dtype=str),
        "value": np.array([row.value for row in rows], dtype=float),
        **params,
    }
    used = np.array([bool(row.params) for row in rows], dtype=bool)
    counts = Counts(
        evaluations=len(rows),
        failures=states.count(TrialState.FAIL),
        pruned=states.count(TrialState.PRUNED),
        repeats=count_repeats([column[used] for column in params.values()]),
        reused=sum(row.reused is not None for row in rows),
    )
    return columns, counts


def count_repeats(columns: list[NDArray[Any]]) -> int:
    """How many rows equal an earlier one."""
    # Compared by text or by bits, since NaN differs from itself and a choice may be unhashable.
    keys = [
        map(repr, column) if column.dtype == object else column.view(np.int64).tolist()
        for column in columns
    ]
    rows = list(zip(*keys, strict=True))
    return len(rows) - len(set(rows))


def _column(cells: list[Any]) -> NDArray[Any]:
    """Numeric only if that changes no value's type: an integer with gaps stays an integer."""
    types = set(map(type, cells))
    if types == {float}:
        return np.array(cells, dtype=float)
    if types == {int} and max(map(abs, cells)) < 2**63:
        return np.array(cells, dtype=np.int64)
    return np.fromiter(cells, dtype=object, count=len(cells))
