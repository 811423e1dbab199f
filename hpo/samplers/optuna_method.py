"""Any Optuna sampler as a method of an experiment."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optuna.samplers import BaseSampler, CmaEsSampler, GPSampler, TPESampler

from hpo.errors import InputError
from hpo.loading import Source
from hpo.optimizers.base import PARALLEL, USUAL_DIM
from hpo.records import ProblemInfo, Trace
from hpo.samplers import constructors
from hpo.samplers.method import Benchmark, Method, Search, Space
from hpo.samplers.optuna_search import (
    GenerationSearch,
    WindowSearch,
    count_numeric,
    default_popsize,
)
from hpo.samplers.solving import solve_by_trials
from hpo.workload import Direction

# Roughly the CPU seconds that a sampler spends on a study of n trials in d dimensions, and why.
# Fitted to single asks after up to 8,000 trials (GP: 1,000). The last entry is CMA-ES's.
_COSTS: dict[type, tuple[Callable[[int, int], float], str]] = {
    GPSampler: (
        lambda n, d: 0.1 * n + 5e-6 * n**3 / 3,
        "fits a Gaussian process to all earlier trials for each new one",
    ),
    TPESampler: (
        lambda n, d: (4e-6 + 8e-7 * d) * n**2 / 2,
        "models all earlier trials for each new one",
    ),
    BaseSampler: (
        lambda n, d: 1e-3 * n + 7e-7 * n**2 / 2,
        "runs in an Optuna study, which holds every trial and is read for each new one",
    ),
}
HOUR = 3600
# A benchmark experiment has hundreds of studies, whose evaluations cost next to nothing.
MAX_SECONDS = {"benchmark": HOUR, "other": 24 * HOUR}


@dataclass
class OptunaMethod(Method):
    name: str
    sampler: type[BaseSampler]
    given: dict[str, Any]
    """The constructor's arguments, and `parallel`."""
    source: Source | None = None

    @classmethod
    def of(
        cls,
        name: str,
        sampler: type[BaseSampler],
        settings: Mapping[str, Any],
        base: Path,
        source: Source | None = None,
    ) -> "OptunaMethod":
        """Check the settings, and that the sampler can be constructed from them."""
        if "seed" in settings:
            raise InputError("seed: a sampler's seed is the study's. Set `seeds` instead")
        windowed = not issubclass(sampler, CmaEsSampler)
        method = cls(name, sampler, constructors.checked(sampler, settings, base, windowed), source)
        constructors.try_out(lambda: method._construct(seed=0))
        return method

    def settings(self, budget: int, dim: int | None) -> dict[str, Any]:
        return defaults(self.sampler) | self.given

    def width(self, budget: int, dim: int | None) -> int:
        settings = self.settings(budget, dim)
        window = settings.get("parallel") or settings.get("popsize")
        return min(budget, window or default_popsize(dim or USUAL_DIM))

    def check(self, budget: int, space: Space | None, info: ProblemInfo) -> None:
        if issubclass(self.sampler, CmaEsSampler) and space and not count_numeric(space):
            raise InputError("CMA-ES searches numbers only, and this space has none")
        cost, why = next(_COSTS[kind] for kind in self.sampler.__mro__ if kind in _COSTS)
        dim = len(space) if space else USUAL_DIM
        limit = MAX_SECONDS["benchmark" if info.benchmark else "other"]
        if (seconds := cost(budget, dim)) > limit:
            rounds = (digit * 10**power for power in range(9) for digit in (1, 2, 5))
            most = max(n for n in rounds if cost(n, dim) <= limit)
            raise InputError(
                f"{budget:,} evaluations would take roughly {_duration(seconds)} per study, since "
                f"{self.sampler.__name__} {why}. Use a budget of {most:,} or less, or another "
                "optimizer"
            )

    def search(self, space: Space | None, direction: Direction, budget: int, seed: int) -> Search:
        settings = self.settings(budget, None)
        common = (lambda: self._construct(seed), space, direction, budget)
        startup = settings.get("n_startup_trials", 1)
        if issubclass(self.sampler, CmaEsSampler):
            return GenerationSearch(*common, settings.get("popsize"), startup)
        falls_back = "independent_sampler" in constructors.parameters(self.sampler)
        return WindowSearch(*common, settings["parallel"], startup if falls_back else None)

    def solve(self, benchmark: Benchmark, budget: int, seed: int, keep_all: bool) -> Trace:
        return solve_by_trials(self, benchmark, budget, seed, keep_all)

    def _construct(self, seed: int) -> BaseSampler:
        arguments = {key: value for key, value in self.given.items() if key != "parallel"}
        if "seed" in inspect.signature(self.sampler).parameters:
            arguments["seed"] = seed
        return self.sampler(**arguments)


def defaults(sampler: type[BaseSampler]) -> dict[str, Any]:
    plain = constructors.defaults(sampler)
    return plain if issubclass(sampler, CmaEsSampler) else {"parallel": PARALLEL, **plain}


def _duration(seconds: float) -> str:
    hours = seconds / HOUR
    return f"{hours:.1f} hours" if hours < 48 else f"{hours / 24:,.0f} days"
