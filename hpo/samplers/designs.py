"""Random and quasi-random search. No trial depends on a result, so all can run at once.

They draw the numbers that Optuna's RandomSampler and QMCSampler draw, without a study between
them and the space, so a trial costs the same few microseconds however many came before.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal

import numpy as np

from hpo import settings
from hpo.benchmarks.competition import Competition
from hpo.optimizers.box import to_bounds
from hpo.optimizers.kernels import Array
from hpo.records import ProblemInfo, Trace
from hpo.samplers.cube import Cube
from hpo.samplers.method import Benchmark, Method, Outcome, Search, Space
from hpo.samplers.search import BaseSearch
from hpo.samplers.solving import Meter, solve_by_trials
from hpo.workload import Direction, Params

CHUNK = 256  # a power of two, as Sobol' sequences want


class Design(Method):
    @abstractmethod
    def chunks(self, dim: int, seed: int) -> Iterator[Array]:
        """Points of the cube, without end."""

    def settings(self, budget: int, dim: int | None) -> dict[str, Any]:
        return settings.values(self)

    def width(self, budget: int, dim: int | None) -> int:
        return budget

    def check(self, budget: int, space: Space | None, info: ProblemInfo) -> None:
        """A design runs on every problem."""

    def search(self, space: Space | None, direction: Direction, budget: int, seed: int) -> Search:
        return DesignSearch(self, space, budget, seed)

    def solve(self, benchmark: Benchmark, budget: int, seed: int, keep_all: bool) -> Trace:
        if not isinstance(benchmark, Competition):
            return solve_by_trials(self, benchmark, budget, seed, keep_all)
        low, high = benchmark.function.bounds.T.copy()
        meter, chunks = Meter(benchmark, budget, keep_all), self.chunks(len(low), seed)
        while not meter.done:
            meter(to_bounds(next(chunks), low, high))
        return meter.trace()


@dataclass
class Random(Design):
    name = "random"

    def chunks(self, dim: int, seed: int) -> Iterator[Array]:
        rng = np.random.RandomState(seed)
        while True:
            yield rng.uniform(-1, 1, (CHUNK, dim))

    def search(self, space: Space | None, direction: Direction, budget: int, seed: int) -> Search:
        if space is None:
            return LeftToWorkers(None, budget)
        return super().search(space, direction, budget, seed)


@dataclass
class QuasiRandom(Design):
    name = "qmc"
    qmc_type: Literal["sobol", "halton"] = "sobol"
    scramble: bool = True  # Optuna's default, False, would give every seed the same trials

    def chunks(self, dim: int, seed: int) -> Iterator[Array]:
        from scipy.stats import qmc

        kind = qmc.Sobol if self.qmc_type == "sobol" else qmc.Halton
        engine = kind(dim, scramble=self.scramble, seed=seed)
        while True:
            yield np.ascontiguousarray(2 * engine.random(CHUNK) - 1)


class DesignSearch(BaseSearch):
    """A sequence has one dimension for good: that of the first trial with parameters."""

    def __init__(self, design: Design, space: Space | None, budget: int, seed: int) -> None:
        super().__init__(space, budget)
        self._design, self._seed = design, seed
        self._points: Iterator[Params] | None = None

    def propose(self, number: int) -> Params | None:
        if not self.space:
            if len(self.outcomes) < number:
                return None
            if number:
                self.learn(self.outcomes[-1])
            if not self.space:
                return {}
        if self._points is None:
            cube = Cube(self.space)
            rows = chain.from_iterable(self._design.chunks(len(self.space), self._seed))
            self._points = (cube.decode(row[None])[0] for row in rows)
        return next(self._points)


class LeftToWorkers(BaseSearch):
    """Random search on a define-by-run objective: a worker draws whatever it is not given."""

    def propose(self, number: int) -> Params:
        return {}

    def drawn_at_random(self, outcome: Outcome, offered: Space) -> set[str]:
        return set()  # here that is the method, not a fallback
