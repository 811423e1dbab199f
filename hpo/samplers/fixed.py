"""References: one trial with given parameters, shown beside the searches."""

from dataclasses import dataclass, field
from typing import Any

from optuna.trial import TrialState

from hpo.benchmarks.catalog import expand
from hpo.errors import InputError, at
from hpo.records import ProblemInfo, Trace
from hpo.samplers.method import Benchmark, Method, Outcome, Search, Space
from hpo.samplers.search import BaseSearch
from hpo.samplers.traces import tabulate
from hpo.workload import Direction, Params


@dataclass
class Fixed(Method):
    """The values need not lie in the space. The problem's defaults fill in the rest."""

    name = "fixed"
    reference = True
    params: dict[str, Any]

    def settings(self, budget: int, dim: int | None) -> dict[str, Any]:
        return {"params": dict(self.params)}

    def width(self, budget: int, dim: int | None) -> int:
        return 1

    def check(self, budget: int, space: Space | None, info: ProblemInfo) -> None:
        if not info.benchmark:
            return
        if not self.params:
            raise InputError("a benchmark has no default parameters. Use `fixed`, with `params`")
        with at("params"):
            for benchmark in expand(info.name) or []:
                benchmark.point(self.params)

    def search(self, space: Space | None, direction: Direction, budget: int, seed: int) -> Search:
        return OneTrial(self.params)

    def solve(self, benchmark: Benchmark, budget: int, seed: int, keep_all: bool) -> Trace:
        point = benchmark.point(self.params)
        value = benchmark.evaluate(point)
        trials, counts = tabulate(
            [Outcome(0, TrialState.COMPLETE, value, benchmark.shown(point), {})]
        )
        return Trace(trials, [], counts)


@dataclass
class Untuned(Fixed):
    name = "untuned"
    params: dict[str, Any] = field(default_factory=dict)


class OneTrial(BaseSearch):
    def __init__(self, params: Params) -> None:
        super().__init__({}, budget=1)
        self._params = params

    def propose(self, number: int) -> Params:
        return dict(self._params)

    def drawn_at_random(self, outcome: Outcome, offered: Space) -> set[str]:
        return super().drawn_at_random(outcome, offered) - self._params.keys()
