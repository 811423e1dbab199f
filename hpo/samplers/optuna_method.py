"""Any Optuna sampler as a method of an experiment."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optuna.samplers import BaseSampler, CmaEsSampler, GPSampler, TPESampler

from hpo.errors import InputError, at, unknown
from hpo.loading import Source
from hpo.optimizers.base import USUAL_DIM
from hpo.records import ProblemInfo, Trace
from hpo.samplers.method import Benchmark, Method, Search, Space
from hpo.samplers.optuna_search import (
    GenerationSearch,
    WindowSearch,
    count_numeric,
    default_popsize,
    quiet,
)
from hpo.samplers.solving import solve_by_trials
from hpo.settings import convert
from hpo.workload import Direction

PARALLEL = 4
# Optuna's annotations are text that cannot be evaluated outside a type checker.
_HINTS: dict[str, Any] = {
    text: hint
    for kind in (int, float, bool, str)
    for text, hint in [(kind.__name__, kind), (f"{kind.__name__} | None", kind | None)]
}
# Still accepted, but deprecated by Optuna or without effect here, so not listed.
_UNLISTED = {
    *("consider_prior", "prior_weight", "consider_magic_clip", "consider_endpoints"),
    *("sigma0", "restart_strategy", "inc_popsize", "consider_pruned_trials"),
    "warn_independent_sampling",
}
_OBJECTS = re.compile("Callable|Base(Sampler|Crossover|Mutation)|FrozenTrial")
_LEAST = {"parallel": 1, "n_startup_trials": 0, "n_ei_candidates": 1, "popsize": 2}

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
        parameters = _parameters(sampler)
        hints = {key: _hint(parameter) for key, parameter in parameters.items()}
        if not issubclass(sampler, CmaEsSampler):
            hints["parallel"] = int
        kinds = [p.kind for p in inspect.signature(sampler).parameters.values()]
        given = {}
        for key, value in settings.items():
            if key == "seed":
                raise InputError("seed: a sampler's seed is the study's. Set `seeds` instead")
            if key not in hints and inspect.Parameter.VAR_KEYWORD not in kinds:
                raise unknown("key", key, [key for key in hints if key not in _UNLISTED])
            with at(key):
                if key in parameters and _OBJECTS.search(str(parameters[key].annotation)):
                    raise InputError("takes a Python object. Set it in a subclass: file.py:Class")
                given[key] = value = convert(value, hints.get(key, Any), base)
                if key in _LEAST and isinstance(value, int) and value < _LEAST[key]:
                    raise InputError(f"must be {_LEAST[key]} or more; got {value}")
        method = cls(name, sampler, given, source)
        try:
            with quiet():
                method._construct(seed=0)
        except Exception as error:
            raise InputError(f"cannot be constructed: {error}") from error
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
        falls_back = "independent_sampler" in _parameters(self.sampler)
        return WindowSearch(*common, settings["parallel"], startup if falls_back else None)

    def solve(self, benchmark: Benchmark, budget: int, seed: int, keep_all: bool) -> Trace:
        return solve_by_trials(self, benchmark, budget, seed, keep_all)

    def _construct(self, seed: int) -> BaseSampler:
        arguments = {key: value for key, value in self.given.items() if key != "parallel"}
        if "seed" in inspect.signature(self.sampler).parameters:
            arguments["seed"] = seed
        return self.sampler(**arguments)


def defaults(sampler: type[BaseSampler]) -> dict[str, Any]:
    """The settings that an experiment file can spell, with their defaults."""
    plain = {
        key: parameter.default
        for key, parameter in _parameters(sampler).items()
        if key not in _UNLISTED
        and isinstance(parameter.default, int | float | str | None)
        and (parameter.default is not None or _hint(parameter) is not Any)
    }
    return plain if issubclass(sampler, CmaEsSampler) else {"parallel": PARALLEL, **plain}


def _parameters(sampler: type[BaseSampler]) -> dict[str, inspect.Parameter]:
    return {
        key: parameter
        for key, parameter in inspect.signature(sampler).parameters.items()
        if key != "seed" and parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    }


def _hint(parameter: inspect.Parameter) -> Any:
    annotation = parameter.annotation
    return annotation if annotation in _HINTS.values() else _HINTS.get(str(annotation), Any)


def _duration(seconds: float) -> str:
    hours = seconds / HOUR
    return f"{hours:.1f} hours" if hours < 48 else f"{hours / 24:,.0f} days"
