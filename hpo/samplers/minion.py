"""minionpy's C++ versions of CEC competition winners, run on our CEC2020 functions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hpo.benchmarks.competition import Competition
from hpo.errors import InputError
from hpo.records import ProblemInfo, Trace
from hpo.samplers.method import Benchmark, Method, Search, Space
from hpo.samplers.solving import Meter
from hpo.workload import Direction

_CLASSES = {"imode": "IMODE", "agsk": "AGSK", "j2020": "j2020", "arrde": "ARRDE"}
# Left on, these tolerances end a converged run before its budget is spent.
_OPTIONS = {"x_tol": -1.0, "f_tol": -1.0}


@dataclass
class Minion(Method):
    name: str

    def settings(self, budget: int, dim: int | None) -> dict[str, Any]:
        return {}

    def width(self, budget: int, dim: int | None) -> int:
        return 1

    def check(self, budget: int, space: Space | None, info: ProblemInfo) -> None:
        if not (info.benchmark and info.name.startswith("cec2020/")):
            raise self._refusal()

    def search(self, space: Space | None, direction: Direction, budget: int, seed: int) -> Search:
        raise self._refusal()

    def solve(self, benchmark: Benchmark, budget: int, seed: int, keep_all: bool) -> Trace:
        import minionpy

        if not isinstance(benchmark, Competition):
            raise self._refusal()
        algorithm = getattr(minionpy, _CLASSES[self.name])
        bounds = [(low, high) for low, high in benchmark.function.bounds.tolist()]
        meter = Meter(benchmark, budget, keep_all)

        def evaluate(points: list[list[float]]) -> list[float]:
            values = meter(points)
            if meter.done:
                raise RuntimeError  # leaves minionpy's loop, which would finish its generation
            return values.tolist()

        # A run that ends short of the budget is followed by a fresh one, until that is spent.
        seeds = np.random.default_rng(seed)
        while not meter.done:
            own = int(seeds.integers(2**31))
            try:
                algorithm(evaluate, bounds, maxevals=budget, seed=own, options=_OPTIONS).optimize()
            except RuntimeError:
                if not meter.done:
                    raise
        return meter.trace()

    def _refusal(self) -> InputError:
        return InputError(
            f"{self.name} runs on CEC2020 only, since minionpy calls the objective itself. "
            "Elsewhere, the nearest optimizer is lshade"
        )
