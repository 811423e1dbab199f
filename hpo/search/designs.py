"""Random and quasi-random search. No trial depends on a result, so all can run at once.

They draw the numbers that Optuna's RandomSampler and QMCSampler draw, without a study between
them and the space, so a trial costs the same few microseconds however many came before.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Literal

import numpy as np

from hpo import settings
from hpo.benchmarks.suite import Benchmark
from hpo.history import History
from hpo.optimizers.box import to_bounds
from hpo.optimizers.kernels import Array
from hpo.pace import Free, Pace, Window
from hpo.records import Trace
from hpo.search.base import Search
from hpo.search.cube import Cube
from hpo.search.fixed import ConstantSearch
from hpo.search.method import Method
from hpo.search.solve import Meter
from hpo.trial import Space
from hpo.workload import Params

CHUNK = 256  # a power of two, as Sobol' sequences want


class Design(Method):
    """A method whose points are a fixed sequence."""

    @abstractmethod
    def chunks(self, dim: int, seed: int) -> Iterator[Array]:
        """Points of the cube, without end."""

    def settings(self, budget: int, dim: int | None) -> dict[str, Any]:
        return settings.values(self)

    def width(self, budget: int, dim: int | None) -> int:
        return budget

    def start(self, history: History, budget: int, seed: int) -> tuple[Search, Pace]:
        # This window only waits for the first trial with parameters, which fixes the dimension.
        return ListedSearch(partial(self._points, seed), history, budget), Window(budget)

    def _points(self, seed: int, space: Space) -> Iterator[Params]:
        cube = Cube(space)
        for row in chain.from_iterable(self.chunks(len(space), seed)):
            yield cube.decode(row[None])[0]

    def solve(self, benchmark: Benchmark, budget: int, seed: int, keep_all: bool) -> Trace:
        if benchmark.function is None:
            return super().solve(benchmark, budget, seed, keep_all)
        low, high = benchmark.bounds.T.copy()
        meter, chunks = Meter(benchmark, budget, keep_all), self.chunks(len(low), seed)
        while not meter.done:
            meter(to_bounds(next(chunks), low, high))
        return meter.trace()


@dataclass
class Random(Design):
    """Random search, uniform on each parameter's scale."""

    name = "random"

    def chunks(self, dim: int, seed: int) -> Iterator[Array]:
        rng = np.random.RandomState(seed)
        while True:
            yield rng.uniform(-1, 1, (CHUNK, dim))

    def start(self, history: History, budget: int, seed: int) -> tuple[Search, Pace]:
        if history.space:
            return super().start(history, budget, seed)
        return ConstantSearch({}, history, budget), Free()  # a worker draws what it is not given


@dataclass
class QuasiRandom(Design):
    """Quasi-random search: a scrambled Sobol' or Halton sequence."""

    name = "qmc"
    qmc_type: Literal["sobol", "halton"] = "sobol"
    scramble: bool = True  # Optuna's default, False, would give every seed the same trials

    def chunks(self, dim: int, seed: int) -> Iterator[Array]:
        from scipy.stats import qmc

        kind = qmc.Sobol if self.qmc_type == "sobol" else qmc.Halton
        engine = kind(dim, scramble=self.scramble, seed=seed)
        while True:
            yield np.ascontiguousarray(2 * engine.random(CHUNK) - 1)


class ListedSearch(Search):
    """Proposes what `points` gives for the space, once any parameter is known."""

    def __init__(
        self, points: Callable[[Space], Iterator[Params]], history: History, budget: int
    ) -> None:
        super().__init__(history, budget)
        self._points = points
        self._left: Iterator[Params] | None = None

    def propose(self, number: int) -> Params:
        if not self.history.space:
            return {}
        self._left = self._left or self._points(self.history.space)
        return next(self._left)
