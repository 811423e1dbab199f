"""A metaheuristic as a method of an experiment."""

from dataclasses import dataclass
from typing import Any

from hpo.benchmarks.competition import Competition
from hpo.loading import Source
from hpo.optimizers.base import USUAL_DIM, Optimizer
from hpo.optimizers.guided import Auto, Guided, check_budget
from hpo.optimizers.loop import minimize
from hpo.optimizers.stepper import widest_batch
from hpo.records import ProblemInfo, Snapshot, Trace
from hpo.samplers.guided_search import GuidedSearch
from hpo.samplers.method import Benchmark, Method, Search, Space
from hpo.samplers.replay import Replay
from hpo.samplers.search import BaseSearch
from hpo.samplers.solving import batch_columns, solve_by_trials
from hpo.workload import Direction, Params


@dataclass
class Metaheuristic(Method):
    name: str
    optimizer: Optimizer
    source: Source | None = None

    @staticmethod
    def of(name: str, optimizer: Optimizer, source: Source | None = None) -> "Metaheuristic":
        kind = _Guided if isinstance(optimizer, Guided) else Metaheuristic
        return kind(name, optimizer, source)

    @property
    def algorithm(self) -> Optimizer:
        return self.optimizer

    def settings(self, budget: int, dim: int | None) -> dict[str, Any]:
        resolved = self.optimizer.resolved_settings(budget, dim)
        if dim is None and "size" in resolved:  # a default follows the space as it is learned
            resolved["size"] = self.algorithm.size
        return resolved

    def width(self, budget: int, dim: int | None) -> int:
        return widest_batch(self.optimizer, dim or USUAL_DIM, budget)

    def check(self, budget: int, space: Space | None, info: ProblemInfo) -> None:
        check_budget(self.optimizer, budget)

    def search(self, space: Space | None, direction: Direction, budget: int, seed: int) -> Search:
        return BatchSearch(self.optimizer, space, direction, budget, seed)

    def solve(self, benchmark: Benchmark, budget: int, seed: int, keep_all: bool) -> Trace:
        if not isinstance(benchmark, Competition):
            return solve_by_trials(self, benchmark, budget, seed, keep_all)
        result = minimize(
            benchmark.function,
            self.optimizer,
            budget=budget,
            seed=seed,
            target=benchmark.target(budget),
            keep="all" if keep_all else "auto",
        )
        trials = batch_columns(benchmark.space, result.numbers, result.x, result.values)
        return Trace(trials, result.populations, result.counts)


class _Guided(Metaheuristic):
    optimizer: Guided

    @property
    def algorithm(self) -> Optimizer:
        return self.optimizer.algorithm

    def width(self, budget: int, dim: int | None) -> int:
        return min(self.optimizer.parallel, budget)

    def search(self, space: Space | None, direction: Direction, budget: int, seed: int) -> Search:
        return GuidedSearch(self.optimizer, space, direction, budget, seed)


@dataclass
class Automatic(Method):
    name = "auto"
    auto: Auto

    def settings(self, budget: int, dim: int | None) -> dict[str, Any]:
        chosen = self.auto.choose(budget)
        if isinstance(chosen, Guided):
            return {"method": "model", "parallel": chosen.parallel}
        return {"method": type(chosen).__name__.lower(), **self._for(budget).settings(budget, dim)}

    def width(self, budget: int, dim: int | None) -> int:
        return self._for(budget).width(budget, dim)

    def check(self, budget: int, space: Space | None, info: ProblemInfo) -> None:
        """It has a choice for every budget."""

    def search(self, space: Space | None, direction: Direction, budget: int, seed: int) -> Search:
        return self._for(budget).search(space, direction, budget, seed)

    def solve(self, benchmark: Benchmark, budget: int, seed: int, keep_all: bool) -> Trace:
        return self._for(budget).solve(benchmark, budget, seed, keep_all)

    def _for(self, budget: int) -> Metaheuristic:
        return Metaheuristic.of(self.name, self.auto.choose(budget))


class BatchSearch(BaseSearch):
    """Hands out one batch, and the next when all of it has been told."""

    def __init__(
        self,
        optimizer: Optimizer,
        space: Space | None,
        direction: Direction,
        budget: int,
        seed: int,
    ) -> None:
        super().__init__(space, budget)
        self._optimizer, self._direction, self._seed = optimizer, direction, seed
        self._declared = self.space
        self._replay: Replay | None = None
        self._populations: list[Snapshot] = []
        self._read = 0  # outcomes whose parameters are in the space

    def propose(self, number: int) -> Params | None:
        self._catch_up()
        if self._replay is None:  # no parameter is known yet, so trials run one by one
            return {} if number == len(self.outcomes) else None
        return dict(self._replay.params(number)) if number in self._replay.batch else None

    def trace(self) -> Trace:
        self._catch_up()
        trace = super().trace()
        trace.populations = list(self._populations)
        trace.counts.iterations = self._replay.stepper.iterations if self._replay else 0
        return trace

    def _catch_up(self) -> None:
        """Step past every complete batch. A space that has grown replays the study in it."""
        told = len(self.outcomes)
        if self._replay and (self._replay.stepper.done or told < self._replay.batch.stop):
            return
        for outcome in self.outcomes[self._read :]:
            self.learn(outcome)
        self._read = told
        if not self.space:
            return
        if self._replay is None or self._replay.cube.space is not self.space:
            self._populations = []
            self._replay = Replay(
                self._optimizer,
                self.space,
                self._declared,
                self._direction,
                self.budget,
                self._seed,
                forkable=False,
            )
        replay = self._replay
        while (batch := replay.batch) and batch.stop <= told:
            if replay.advance(self.outcomes[batch.start : batch.stop]):
                self._populations.append(replay.stepper.snapshot())
