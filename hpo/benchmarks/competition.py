"""CEC2020 as a suite, and its functions as problems of an experiment."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from optuna.distributions import FloatDistribution
from pydantic import FiniteFloat

from hpo.benchmarks.cec import PAIRS, CecFunction, cec2020
from hpo.benchmarks.suite import Benchmark, Suite
from hpo.errors import at
from hpo.records import ProblemInfo
from hpo.settings import convert
from hpo.workload import Params

OFFICIAL_BUDGETS = {5: 50_000, 10: 1_000_000, 15: 3_000_000, 20: 10_000_000}
FLOOR = 1e-8  # a smaller error counts as 0


@dataclass(frozen=True)
class Competition(Benchmark):
    """One CEC2020 function in one dimension."""

    number: int
    dim: int

    @property
    def name(self) -> str:
        return f"cec2020/f{self.number}/d{self.dim}"

    @property
    def function(self) -> CecFunction:
        return _function(self.number, self.dim)

    @property
    def info(self) -> ProblemInfo:
        optimum = float(self.function.optimum)
        return ProblemInfo(self.name, benchmark=True, optimum=optimum, floor=FLOOR, measure="error")

    @property
    def space(self) -> dict[str, FloatDistribution]:
        return {f"x{j}": FloatDistribution(*box) for j, box in enumerate(self.function.bounds)}

    @property
    def official_budget(self) -> int:
        return OFFICIAL_BUDGETS[self.dim]

    def target(self, budget: int) -> float:
        # Only the competition's protocol stops early.
        return self.function.optimum + FLOOR if budget == self.official_budget else -math.inf

    def evaluate(self, params: Params) -> float:
        return float(self.function(np.array([[params[f"x{j}"] for j in range(self.dim)]]))[0])

    def point(self, shown: Params) -> Params:
        super().point(shown)
        point = {}
        for name in self.space:
            with at(name):
                point[name] = convert(shown[name], FiniteFloat)
        return point


class Cec2020(Suite):
    """All 38 pairs; or cec2020/d10, cec2020/f5, cec2020/f5/d10."""

    def members(self) -> dict[str, Benchmark]:
        forms = "cec2020/f{}/d{}", "cec2020/d{1}/f{0}"
        return {form.format(*pair): Competition(*pair) for form in forms for pair in PAIRS}

    def expand(self, name: str) -> Sequence[Benchmark]:
        if pair := re.fullmatch(r"cec2020/f(\d{1,9})/d(\d{1,9})", name):
            _function(*map(int, pair.groups()))  # says which ones exist, if this one does not
        return super().expand(name)


_function = cache(cec2020)
