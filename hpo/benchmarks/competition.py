"""A CEC2020 function as a problem of an experiment."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from optuna.distributions import FloatDistribution
from pydantic import FiniteFloat

from hpo.benchmarks.points import require_names
from hpo.errors import at
from hpo.records import ProblemInfo
from hpo.settings import convert
from hpo.workload import Params

OFFICIAL_BUDGETS = {5: 50_000, 10: 1_000_000, 15: 3_000_000, 20: 10_000_000}
FLOOR = 1e-8  # a smaller error counts as 0


@dataclass(frozen=True)
class Competition:
    number: int
    dim: int

    @property
    def name(self) -> str:
        return f"cec2020/f{self.number}/d{self.dim}"

    @property
    def function(self) -> Any:
        return _function(self.number, self.dim)

    @property
    def info(self) -> ProblemInfo:
        optimum = float(self.function.optimum)
        return ProblemInfo(self.name, benchmark=True, optimum=optimum, floor=FLOOR, measure="error")

    @property
    def space(self) -> dict[str, FloatDistribution]:
        return {f"x{j}": FloatDistribution(*box) for j, box in enumerate(self.function.bounds)}

    def target(self, budget: int) -> float:
        """The value below which a run stops. Only the competition's protocol has one."""
        official = budget == OFFICIAL_BUDGETS[self.dim]
        return self.function.optimum + FLOOR if official else -math.inf

    def evaluate(self, params: Params) -> float:
        return float(self.function(np.array([[params[f"x{j}"] for j in range(self.dim)]]))[0])

    def shown(self, params: Params) -> Params:
        return params

    def point(self, shown: Params) -> Params:
        require_names(shown, self.space)
        point = {}
        for name in self.space:
            with at(name):
                point[name] = convert(shown[name], FiniteFloat)
        return point


@cache
def _function(number: int, dim: int) -> Any:
    from hpo.benchmarks import cec2020

    return cec2020(number, dim=dim)
