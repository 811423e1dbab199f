"""References: one trial with given parameters, shown beside the searches."""

from dataclasses import dataclass, field
from typing import Any

from hpo.benchmarks.suite import Benchmark
from hpo.errors import InputError, at
from hpo.history import History
from hpo.pace import Free, Pace
from hpo.records import Trace
from hpo.search.base import Search
from hpo.search.method import Method
from hpo.trial import Space, Trial
from hpo.trial_table import tabulate
from hpo.workload import Params


@dataclass
class Fixed(Method):
    """No search: one trial with the given parameters.

    The values need not lie in the space. The problem's defaults fill in the rest.
    """

    name = "fixed"
    reference = True
    params: dict[str, Any]

    def settings(self, budget: int, dim: int | None) -> dict[str, Any]:
        return {"params": dict(self.params)}

    def width(self, budget: int, dim: int | None) -> int:
        return 1

    def check(self, budget: int, space: Space | None, benchmark: Benchmark | None) -> None:
        if not benchmark:
            return
        if not self.params:
            raise InputError("a benchmark has no default parameters. Use `fixed`, with `params`")
        with at("params"):
            benchmark.point(self.params)

    def start(self, history: History, budget: int, seed: int) -> tuple[Search, Pace]:
        return ConstantSearch(self.params, history, budget), Free()

    def solve(self, benchmark: Benchmark, budget: int, seed: int, keep_all: bool) -> Trace:
        point = benchmark.point(self.params)
        values = (benchmark.evaluate(point),)
        return tabulate([Trial(0, benchmark.shown(point), {}, "COMPLETE", values)])


@dataclass
class Untuned(Fixed):
    """No search: one trial with the workload's default parameters."""

    name = "untuned"
    params: dict[str, Any] = field(default_factory=dict)


class ConstantSearch(Search):
    """Proposes the same parameters for every trial."""

    def __init__(self, params: Params, history: History, budget: int) -> None:
        super().__init__(history, budget)
        self._params = params

    def propose(self, number: int) -> Params:
        return dict(self._params)

    def left_to_chance(self, trial: Trial, proposal: Trial) -> set[str]:
        return set()  # whatever a worker draws beside them is meant to be random
