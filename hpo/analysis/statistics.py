"""Ranks, paired tests and intervals over plain arrays. A loss is a value where lower is better."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from math import ceil, comb, log2
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Floats = NDArray[np.float64]

ALPHA = 0.05
_EXACT_UP_TO = 50
_INTERVAL_FROM = 5  # a bootstrap of fewer values says little more than their range
_HUGE = 1e300  # stands in for infinity where values are interpolated


def _rounded(values: Floats, bits: int = 44) -> Floats:
    """The values without their last bits, so that 0.1 + 0.2 ties with 0.3."""
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.round(mantissa * 2.0**bits), exponent - bits)


def ranks(losses: Floats) -> Floats:
    """Ranks along the first axis. 1 is best, and ties share the mean of their ranks."""
    return stats.rankdata(_rounded(losses), axis=0)


def advantages(losses: Floats) -> Floats:
    """[a, b, unit]: by how much a is better than b. Two infinite losses tie."""
    rounded = _rounded(losses)
    with np.errstate(invalid="ignore", over="ignore"):
        return np.where(rounded[:, None] == rounded, 0.0, losses - losses[:, None])


def signed_rank(differences: Floats) -> tuple[Floats, Floats, Floats]:
    """Wilcoxon's R+, R- and two-sided p for each row. Zeros are ranked, then split evenly."""
    order = stats.rankdata(_rounded(np.abs(differences), bits=30), axis=1)
    signed = order * np.sign(differences)
    total, net = order.sum(axis=1), signed.sum(axis=1)
    return (total + net) / 2, (total - net) / 2, np.array([_p_value(row) for row in signed])


def _p_value(signed: Floats) -> float:
    doubled = np.rint(2 * signed[signed != 0]).astype(int)
    if len(doubled) > _EXACT_UP_TO:
        return float(stats.wilcoxon(signed, zero_method="pratt", method="asymptotic").pvalue)
    smaller = min(doubled[doubled > 0].sum(), -doubled[doubled < 0].sum())
    return min(1.0, 2 * _null_distribution(tuple(np.sort(np.abs(doubled)).tolist()))[smaller])


@lru_cache(maxsize=256)
def _null_distribution(weights: tuple[int, ...]) -> Floats:
    """The cumulative distribution of a sum in which each weight counts with probability 1/2.

    Ties are the rule among accuracies and solved functions. SciPy is exact with ties only by
    listing every pattern of signs, which is too slow for thousands of tests.
    """
    chance = np.zeros(sum(weights) + 1)
    chance[0] = 0.5 ** len(weights)
    for weight in weights:
        chance[weight:] += chance[:-weight].copy()
    return chance.cumsum()


def holm(p: Floats) -> Floats:
    """Holm's step-down adjustment of a family of p-values."""
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1.0)


def units_needed(optimizers: int) -> int:
    """The fewest seeds with which even a clean sweep can be significant after Holm's correction."""
    return ceil(1 + log2(max(comb(optimizers, 2), 1) / ALPHA))


@dataclass(frozen=True)
class Pairs:
    """Every optimizer (row) against every other (column)."""

    p: Floats
    """Wilcoxon's signed-rank test, with Holm's correction over all pairs."""
    effect: Floats
    """The rank-biserial correlation: 1 if the row always wins, -1 if it always loses."""

    @classmethod
    def test(cls, advantage: Floats) -> "Pairs":
        size = len(advantage)
        p, effect = np.ones((size, size)), np.zeros((size, size))
        if size > 1:
            a, b = np.triu_indices(size, 1)
            plus, minus, raw = signed_rank(advantage[a, b])
            p[a, b] = p[b, a] = holm(raw)
            effect[a, b] = (plus - minus) / (plus + minus)
        return cls(p, effect - effect.T)

    @property
    def better(self) -> NDArray[np.bool_]:
        return (self.p <= ALPHA) & (self.effect > 0)


def friedman(losses: Floats) -> tuple[float, float] | None:
    """Friedman's statistic, corrected for ties, and p. None where the test is not defined."""
    order = ranks(losses)
    if len(order) < 3 or (order == order[0]).all():
        return None
    result = stats.friedmanchisquare(*order)
    return float(result.statistic), float(result.pvalue)


def critical_difference(optimizers: int, units: int) -> float:
    """Nemenyi's smallest significant difference between two mean ranks."""
    q = stats.studentized_range.ppf(1 - ALPHA, optimizers, np.inf)
    return float(q * np.sqrt(optimizers * (optimizers + 1) / (12 * units)))


def quantiles(values: Floats, q: float | list[float], axis: int = -1) -> Floats:
    """Like `np.quantile`, but infinite values give infinite quantiles, not NaN."""
    return _restored(np.quantile(np.clip(values, -_HUGE, _HUGE), q, axis=axis))


def interval(values: Floats, statistic: Callable[..., Any]) -> Floats:
    """[low or high, row]: the 95% percentile bootstrap interval of each row's statistic."""
    if values.shape[-1] < _INTERVAL_FROM:
        return np.full((2, *values.shape[:-1]), np.nan)
    with np.errstate(over="ignore"):
        result = stats.bootstrap(
            (np.clip(values, -_HUGE, _HUGE),),
            statistic,
            axis=-1,
            n_resamples=2000,
            batch=500,
            confidence_level=1 - ALPHA,
            method="percentile",
            rng=0,
        )
    return _restored(np.array(result.confidence_interval))


def _restored(values: Floats) -> Floats:
    return np.where(np.abs(values) > _HUGE * 1e-10, np.copysign(np.inf, values), values)
