"""Any Optuna sampler as a method of an experiment."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optuna.distributions import CategoricalDistribution
from optuna.samplers import BaseSampler, CmaEsSampler, GPSampler, TPESampler

from hpo.benchmarks.suite import Benchmark
from hpo.errors import InputError
from hpo.history import History
from hpo.optimizers.base import USUAL_DIM
from hpo.pace import DEFAULT_PARALLEL, Batch, Pace, Window
from hpo.search import optuna_settings
from hpo.search.base import Search
from hpo.search.method import Method
from hpo.search.optuna_search import CmaEsSearch, OptunaSearch, default_popsize, quiet
from hpo.trial import Space
from hpo.usercode.loading import Source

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
        given = optuna_settings.checked(sampler, settings, base, windowed)
        method = cls(name, sampler, given, source)
        optuna_settings.try_out(lambda: method._construct(seed=0))
        return method

    def settings(self, budget: int, dim: int | None) -> dict[str, Any]:
        return self.defaults(budget) | self.given

    def defaults(self, budget: int) -> dict[str, Any]:
        return sampler_defaults(self.sampler)

    def width(self, budget: int, dim: int | None) -> int:
        settings = self.settings(budget, dim)
        window = settings.get("parallel") or settings.get("popsize")
        return min(budget, window or default_popsize(dim or USUAL_DIM))

    def check(self, budget: int, space: Space | None, benchmark: Benchmark | None) -> str | None:
        searched = [d for d in (space or {}).values() if not d.single()]
        only_choices = space and all(isinstance(d, CategoricalDistribution) for d in searched)
        if issubclass(self.sampler, CmaEsSampler) and only_choices:
            raise InputError("CMA-ES searches numbers only, and this space has none")
        cost, why = next(_COSTS[kind] for kind in self.sampler.__mro__ if kind in _COSTS)
        hours = cost(budget, len(space) if space else USUAL_DIM) / HOUR
        if hours < 1:
            return None
        duration = f"{hours:.1f} hours" if hours < 48 else f"{hours / 24:,.0f} days"
        return (
            f"at {budget:,} evaluations the sampler alone may take {duration} per study, since "
            f"{self.sampler.__name__} {why}. Consider a smaller budget, or another optimizer"
        )

    def start(self, history: History, budget: int, seed: int) -> tuple[Search, Pace]:
        settings, sampler = self.settings(budget, None), self._construct(seed)
        startup = settings.get("n_startup_trials", 1)
        if issubclass(self.sampler, CmaEsSampler):
            search = CmaEsSearch(sampler, history, budget, startup, settings.get("popsize"))
            return search, Batch(search.batch_start)
        if "independent_sampler" not in optuna_settings.parameters(self.sampler):
            startup = None
        return OptunaSearch(sampler, history, budget, startup), Window(settings["parallel"])

    def _construct(self, seed: int) -> BaseSampler:
        arguments = {key: value for key, value in self.given.items() if key != "parallel"}
        if "seed" in inspect.signature(self.sampler).parameters:
            arguments["seed"] = seed
        with quiet():
            return self.sampler(**arguments)


def sampler_defaults(sampler: type[BaseSampler]) -> dict[str, Any]:
    """The default settings of a sampler in an experiment."""
    own = optuna_settings.defaults(sampler)
    return own if issubclass(sampler, CmaEsSampler) else {"parallel": DEFAULT_PARALLEL, **own}
