"""Estimates of what an optimizer itself spends on a study of n trials in d dimensions.

They are fitted on one machine, to single asks after up to 8,000 trials (GP: 1,000) and to the
table of benchmarks/dimension_cost.py.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from rich.filesize import decimal

from hpo.errors import InputError

HOUR = 3600
MUCH_MEMORY = 8e9  # bytes
LONGEST_PROPOSAL = 600  # seconds, for a study's first trials


@dataclass(frozen=True)
class Cost:
    seconds: Callable[[int, int], float]
    memory: Callable[[int, int], float]
    """In bytes."""
    cause: str
    advice: str = "Consider a smaller budget, fewer parameters, or another optimizer"

    def check(self, budget: int, dim: int) -> str | None:
        """Refuse a study that could hardly begin. Gives a warning if it is merely costly."""
        if budget > 1 and (first := self.seconds(1, dim)) > LONGEST_PROPOSAL:
            raise InputError(
                f"with {dim:,} parameters the optimizer alone may take {_duration(first)} "
                f"for each trial, since {self.cause}. {self.advice}"
            )
        seconds, memory = self.seconds(budget, dim), self.memory(budget, dim)
        needs = [_duration(seconds)] if seconds >= HOUR else []
        if memory >= MUCH_MEMORY:
            needs.insert(0, f"{decimal(int(memory), precision=0)} of memory")
        if not needs:
            return None
        return (
            f"at {budget:,} evaluations of {dim:,} parameters the optimizer alone may take "
            f"{' and '.join(needs)} per study, since {self.cause}. {self.advice}"
        )


def _duration(seconds: float) -> str:
    if seconds < HOUR:
        return f"{seconds / 60:.0f} minutes"
    return (
        f"{seconds / HOUR:.1f} hours" if seconds < 48 * HOUR else f"{seconds / HOUR / 24:,.0f} days"
    )


def _in_optuna(n: int, d: int) -> float:
    return 1e-3 * n + 7e-7 * n**2 / 2 + 5e-5 * n * d


def _draws(d: int) -> float:
    """How often CMA-ES draws a point until one lies within the bounds. It gives up after 10 d."""
    return min(math.exp(0.006 * d), 10 * d)


TRIAL_BY_TRIAL = Cost(
    lambda n, d: 2e-6 * n * d,
    lambda n, d: 85 * n * d,
    "every trial's parameters are kept",
    "Consider a smaller budget, or fewer parameters",
)
GUIDED = Cost(
    lambda n, d: 1.9e-4 * n * d,
    lambda n, d: 4e4 * d + 160 * n * d,
    "a model rates hundreds of candidates for each trial",
    "Consider a metaheuristic without a model, such as lshade",
)
GP = Cost(
    lambda n, d: 0.1 * n + 5e-6 * n**3 / 3 + 1.5e-5 * n**2 * d,
    lambda n, d: 1.5e4 * n * d,
    "it fits a Gaussian process to all earlier trials for each new one",
)
TPE = Cost(
    lambda n, d: (4e-6 + 8e-7 * d) * n**2 / 2 + 1.7e-4 * n * d,
    lambda n, d: 1e3 * n * d,
    "it models all earlier trials for each new one",
)
CMA_ES = Cost(
    lambda n, d: _in_optuna(n, d) + n * 4.5e-11 * d**3 * (10 + _draws(d)),
    lambda n, d: (55 + 25 * n) * d**2,
    "each trial multiplies and keeps matrices with a row and a column per parameter",
    "Consider lshade, or cmaes(use_separable_cma=true)",
)
SEPARABLE_CMA_ES = Cost(
    lambda n, d: _in_optuna(n, d) + n * 2.5e-8 * d * _draws(d),
    lambda n, d: 350 * n * d,
    "it draws each trial again and again, until all its parameters lie within their ranges",
)
ANY_SAMPLER = Cost(
    _in_optuna,
    lambda n, d: 350 * n * d,
    "it runs in an Optuna study, which holds every trial and is read for each new one",
)
