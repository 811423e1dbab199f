"""Grid search."""

import math
import random
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from optuna.distributions import CategoricalDistribution

from hpo.benchmarks.suite import Benchmark
from hpo.errors import InputError, whole
from hpo.history import History, active
from hpo.pace import Pace, Window
from hpo.search.base import Search
from hpo.search.cube import decode
from hpo.search.method import Method
from hpo.trial import Space
from hpo.workload import Params

_MOST_SKIPPED = 100_000  # cells in a row that repeat a trial, after which a huge grid is used up


@dataclass
class Grid(Method):
    """Every combination of values once, in a random order. The study ends with the grid."""

    name, waits = "grid", False
    points: int | None = None
    """How many values a range gets. By default, as many as the budget has room for."""

    def __post_init__(self) -> None:
        if self.points is not None:
            whole("points", self.points, 2, 1_000_000)

    def check(self, budget: int, space: Space | None, benchmark: Benchmark | None) -> str | None:
        if space is None:
            raise InputError("a grid needs a `space`, since it is laid out before any trial")
        return super().check(budget, space, benchmark)

    def start(self, history: History, budget: int, seed: int) -> tuple[Search, Pace]:
        return GridSearch(self.points, history, budget, seed), Window(budget)

    def has_schedule(self, budget: int, larger: int) -> bool:
        return self.points is None


class GridSearch(Search):
    """Goes through a grid. When extended it finishes that, and adds the larger budget's grid."""

    uses_results = False

    def __init__(self, points: int | None, history: History, budget: int, seed: int) -> None:
        super().__init__(history, budget)
        self._points, self._seed = points, seed
        self._tried: set[str] = set()
        self._first_axes, self._left = self._axes(budget), self._cells(budget)

    def propose(self, number: int) -> Params | None:
        if not (point := self.history.start.point(number)):
            return next(self._left, None)
        # The user's points come before the cells, and displace none.
        rng = random.Random(f"{self._seed}/{number}")
        params = {name: rng.choice(values) for name, values in self._first_axes.items()} | point
        self._tried.add(repr(active(params, self.history.conditions)))
        return params

    def extend(self, budget: int) -> None:
        super().extend(budget)
        self._left = chain(self._left, self._cells(budget))

    def _axes(self, budget: int) -> dict[str, list[Any]]:
        space, given = self.history.space, len(self.history.start.points)
        points = self._points or _most_points(space, max(budget - given, 1))
        return {name: axis_values(each, points) for name, each in space.items()}

    def _cells(self, budget: int) -> Iterator[Params]:
        """The cells of this budget's grid that have not been tried."""
        history, axes = self.history, self._axes(budget)
        skipped = 0
        for cell in _shuffled(math.prod(map(len, axes.values())), random.Random(self._seed)):
            params = {}
            for name, values in axes.items():
                cell, position = divmod(cell, len(values))
                params[name] = values[position]
            # Cells that differ only in inactive parameters are one trial.
            if (key := repr(active(params, history.conditions))) not in self._tried:
                self._tried.add(key)
                skipped = 0
                yield params
            elif (skipped := skipped + 1) > _MOST_SKIPPED:
                return


def _size(distribution: Any, points: int) -> int:
    """How many values a parameter gets. Only a range with more than `points` is thinned."""
    if isinstance(distribution, CategoricalDistribution):
        return len(distribution.choices)
    if distribution.step:
        return min(round((distribution.high - distribution.low) / distribution.step) + 1, points)
    return 1 if distribution.single() else points


def _most_points(space: Space, budget: int) -> int:
    """The most values for each range with which the grid fits the budget, and at least two."""

    def cells(points: int) -> int:
        return math.prod(_size(distribution, points) for distribution in space.values())

    return max(bisect_right(range(budget + 1), budget, lo=1, key=cells) - 1, 2)


def axis_values(distribution: Any, points: int) -> list[Any]:
    """A parameter's values in a grid: all of them, or `points` that are evenly spread."""
    if isinstance(distribution, CategoricalDistribution):
        return list(distribution.choices)
    size = _size(distribution, points)
    if distribution.step and size == _size(distribution, size + 1):
        values = (distribution.low + n * distribution.step for n in range(size))
        return [min(value, distribution.high) for value in values]
    return list(dict.fromkeys(decode(distribution, x) for x in np.linspace(-1, 1, size)))


def _shuffled(count: int, rng: random.Random) -> Iterator[int]:
    """The numbers below `count` in a random order, by a shuffle that stores only its swaps."""
    swapped: dict[int, int] = {}
    for first in range(count):
        pick = rng.randrange(first, count)
        yield swapped.get(pick, pick)
        swapped[pick] = swapped.get(first, first)
