"""A metaheuristic, guided or not, or `auto`, as a method of an experiment."""

from dataclasses import dataclass
from typing import Any

from hpo.benchmarks.suite import Benchmark
from hpo.history import History
from hpo.optimizers.base import USUAL_DIM, Optimizer
from hpo.optimizers.guided import Auto, Guided, for_budget
from hpo.optimizers.stepper import widest_batch
from hpo.pace import Batch, Pace, Window
from hpo.records import Trace
from hpo.search import cost
from hpo.search.array_loop import minimize
from hpo.search.base import Search
from hpo.search.free_swarm import FreeSwarmSearch
from hpo.search.guided import GuidedSearch
from hpo.search.method import Method
from hpo.search.solve import batch_columns
from hpo.search.swarm import SwarmSearch
from hpo.settings import default_settings
from hpo.trial import Space
from hpo.usercode.loading import Source


@dataclass
class Metaheuristic(Method):
    name: str
    optimizer: Optimizer | Auto
    source: Source | None = None

    def settings(self, budget: int, dim: int | None) -> dict[str, Any]:
        resolved = self.optimizer.resolved_settings(budget, dim)
        if dim is None and "size" in resolved:  # a default follows the space as it is learned
            resolved["size"] = self._algorithm(budget).size
        return resolved

    def defaults(self, budget: int) -> dict[str, Any]:
        return default_settings(self._algorithm(budget))

    def width(self, budget: int, dim: int | None) -> int:
        optimizer = for_budget(self.optimizer, budget)
        if isinstance(optimizer, Guided):
            return min(optimizer.parallel, budget)
        return widest_batch(optimizer, dim or USUAL_DIM, budget)

    def check(self, budget: int, space: Space | None, benchmark: Benchmark | None) -> str | None:
        if isinstance(for_budget(self.optimizer, budget), Guided):
            return cost.GUIDED.check(budget, len(space) if space else USUAL_DIM)
        return super().check(budget, space, benchmark)

    def start(self, history: History, budget: int, seed: int) -> tuple[Search, Pace]:
        optimizer = for_budget(self.optimizer, budget)
        if isinstance(optimizer, Guided):
            return GuidedSearch(optimizer, history, budget, seed), Window(optimizer.parallel)
        search = SwarmSearch(optimizer, history, budget, seed)
        return search, Batch(search.batch_start)

    def start_free(self, history: History, budget: int, seed: int) -> Search:
        if self.has_generations(budget):
            return FreeSwarmSearch(self._algorithm(budget), history, budget, seed)
        return super().start_free(history, budget, seed)

    def has_generations(self, budget: int) -> bool:
        return not isinstance(for_budget(self.optimizer, budget), Guided)

    def has_schedule(self, budget: int, larger: int) -> bool:
        # Any algorithm may read `pop.progress`, and `auto` turns into one above its limit.
        return self.has_generations(budget) or self.has_generations(larger)

    def solve(self, benchmark: Benchmark, budget: int, seed: int, keep_all: bool) -> Trace:
        if benchmark.function is None:
            return super().solve(benchmark, budget, seed, keep_all)
        result = minimize(
            benchmark.function,
            for_budget(self.optimizer, budget),
            budget=budget,
            seed=seed,
            bounds=benchmark.bounds,
            target=benchmark.target(budget),
            keep="all" if keep_all else "auto",
        )
        space = benchmark.space
        trials = batch_columns(space, result.numbers, result.x, result.values)
        return Trace(trials, result.populations, result.counts, space)

    def _algorithm(self, budget: int) -> Optimizer:
        """The algorithm that runs at this budget, without any guidance around it."""
        optimizer = for_budget(self.optimizer, budget)
        return optimizer.algorithm if isinstance(optimizer, Guided) else optimizer
