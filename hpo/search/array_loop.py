"""`hpo.minimize`: a whole search on a function that takes a batch of points."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from hpo.benchmarks.cec import checkpoints_for
from hpo.errors import InputError, unknown, whole
from hpo.optimizers.base import Optimizer
from hpo.optimizers.box import to_bounds
from hpo.optimizers.guided import for_budget
from hpo.optimizers.kernels import Array, Indices
from hpo.optimizers.stepper import Stepper
from hpo.records import Counts, Snapshot
from hpo.search import names
from hpo.trial_table import count_repeats

KEEP_ALL_UP_TO = 2_000
MAX_DIM = 100_000
Keep = Literal["auto", "all"]


@dataclass(frozen=True, eq=False)
class Result:
    """The outcome of `minimize`."""

    best_value: float
    best_x: Array
    """The best point. It and `best_value` are NaN if every evaluation was."""
    counts: Counts
    settings: dict[str, Any]
    """The optimizer's settings, with the size that was used."""
    numbers: Indices = field(repr=False)
    """The kept evaluations, counted from 0: all of them, or else each improvement."""
    x: Array = field(repr=False)
    values: Array = field(repr=False)
    populations: list[Snapshot] = field(repr=False)
    """The population after each iteration, or else after the first to reach each checkpoint."""

    @property
    def evaluations(self) -> int:
        return self.counts.evaluations


def minimize(
    f: Callable[[Array], ArrayLike],
    optimizer: str | Optimizer | type[Optimizer] = "auto",
    *,
    budget: int,
    seed: int | None = 0,
    bounds: ArrayLike | None = None,
    target: float | None = None,
    keep: Keep = "auto",
    checkpoints: Iterable[int] | None = None,
    **settings: Any,
) -> Result:
    """Minimise `f`, which maps an (n, D) array to n values, in exactly `budget` evaluations.

    `bounds` is a (low, high) pair per coordinate, by default `f.bounds`. NaN counts as a failed
    evaluation. With a `target`, the search stops after the first batch that gets below it.
    Above a budget of 2,000, only improvements and the population at `checkpoints` are kept,
    unless `keep="all"`. Other keywords are the optimizer's settings.
    """
    low, high = _read_bounds(getattr(f, "bounds", None) if bounds is None else bounds)
    budget = whole("budget", budget, 1)
    seed = None if seed is None else whole("seed", seed, 0)
    if keep not in ("auto", "all"):
        raise unknown("value of keep", keep, ["auto", "all"])
    goal = -np.inf if target is None else target
    if not isinstance(goal, Real) or goal != goal:
        raise InputError(f"target must be a number; got {target!r}")
    algorithm = for_budget(names.configure(names.find(optimizer), settings), budget)
    stepper = Stepper(algorithm, len(low), budget, seed, forkable=False)
    keep_all = keep == "all" or budget <= KEEP_ALL_UP_TO
    if checkpoints is None:
        # In one dimension the competition's formula gives 16 times the budget.
        checkpoints = checkpoints_for(budget, max(len(low), 2))
    due = [np.inf, *sorted(checkpoints, reverse=True)]

    pop, log, populations = stepper.pop, Log(keep_all), []
    while (first := stepper.evaluations) < budget and pop.best_value >= goal:
        x, before = stepper.ask(), pop.best_value
        values = np.asarray(f(to_bounds(x, low, high)), dtype=float)
        if values.shape != (len(x),):
            values = _one_per_point(values, x)
        ended = stepper.tell(values)
        if keep_all or pop.best_value < before or before == np.inf:
            log.add(first, x, values)
        if ended and (keep_all or stepper.evaluations >= due[-1]):
            populations.append(stepper.snapshot())
            while stepper.evaluations >= due[-1]:
                due.pop()
    recorded = populations[-1].evaluations if populations else 0
    if not keep_all and len(due) > 1 and recorded < stepper.evaluations:
        populations.append(stepper.snapshot())

    numbers, x, values = log.table()
    points = to_bounds(x, low, high)
    counts = Counts(
        evaluations=stepper.evaluations,
        iterations=stepper.iterations,
        failures=stepper.failures,
        repeats=count_repeats(list(points.T)) if keep_all else None,
        optimizer_seconds=stepper.seconds,
    )
    rows = np.flatnonzero(values == pop.best_value)
    return Result(
        best_value=pop.best_value if len(rows) else np.nan,
        best_x=points[rows[0]].copy() if len(rows) else np.full(len(low), np.nan),
        counts=counts,
        settings=algorithm.resolved_settings(budget, len(low)),
        numbers=numbers,
        x=points,
        values=values,
        populations=populations,
    )


class Log:
    """Evaluations, added batch by batch: all of them, or only those that improve on the rest."""

    def __init__(self, keep_all: bool) -> None:
        self._keep_all = keep_all
        self._parts: list[tuple[Indices, Array, Array]] = []

    def add(self, first: int, x: Array, values: Array) -> None:
        """Add a batch whose first evaluation has the number `first`. `x` is kept, not copied."""
        self._parts.append((np.arange(first, first + len(x)), x, values.copy()))
        if len(self._parts) > 256 and not self._keep_all:
            self._parts = [self.table()]

    def table(self) -> tuple[Indices, Array, Array]:
        """The numbers, points and values of the kept evaluations."""
        numbers, x, values = (np.concatenate(part) for part in zip(*self._parts, strict=True))
        if self._keep_all:
            return numbers, x, values
        best_before = np.fmin.accumulate(np.concatenate(([np.nan], values[:-1])))
        rows = ~(values >= best_before) & ~np.isnan(values)
        return numbers[rows], x[rows], values[rows]


def _read_bounds(bounds: ArrayLike | None) -> tuple[Array, Array]:
    form = "a (low, high) pair for each coordinate, such as [(-5, 5)] * 10"
    if bounds is None:
        raise InputError(f"give bounds=: {form}")
    try:
        box = np.array(bounds, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"bounds must be {form}") from None
    if box.ndim != 2 or box.shape[1] != 2 or not len(box):
        raise InputError(f"bounds must be {form}; got shape {box.shape}")
    if len(box) > MAX_DIM:
        raise InputError(f"bounds has {len(box):,} coordinates; the limit is {MAX_DIM:,}")
    low, high = box.T.copy()
    wrong = ~np.isfinite(box).all(axis=1) | (low > high)
    if wrong.any():
        j = wrong.argmax()
        raise InputError(f"bounds[{j}] must be finite, low before high; got ({low[j]}, {high[j]})")
    return low, high


def _one_per_point(values: Array, x: Array) -> Array:
    if values.shape == (len(x), 1):
        return values[:, 0]
    raise InputError(
        f"f must return one value per row: it was given shape {x.shape} and returned "
        f"{values.shape}. For a function g of one point, pass lambda X: [g(x) for x in X]"
    )
