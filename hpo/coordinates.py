"""How one parameter lies along its coordinate of the cube [-1, 1]^D.

A parameter is laid out evenly, after any logarithm. A discrete one reaches half a step past its
ends, so that they are as likely as the rest. Choices lie like the integers 0, 1, ... in order.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

Numeric = FloatDistribution | IntDistribution


def span_of(distribution: BaseDistribution) -> Numeric:
    """The numbers that stand for a parameter's values."""
    if isinstance(distribution, CategoricalDistribution):
        return IntDistribution(0, len(distribution.choices) - 1)
    assert isinstance(distribution, Numeric)
    return distribution


def ends_of(span: Numeric) -> tuple[float, float]:
    """The positions that the coordinates -1 and 1 stand for."""
    margin = (span.step or 0) / 2
    return scaled(span, span.low - margin), scaled(span, span.high + margin)


def scaled(span: Numeric, number: float) -> float:
    return math.log(number) if span.log else float(number)


def value_at(
    distribution: BaseDistribution, span: Numeric, ends: tuple[float, float], position: float
) -> Any:
    """A parameter's value at a position between its `ends`."""
    if position <= ends[0] or position >= ends[1]:
        number = span.low if position <= ends[0] else span.high
    else:
        number = math.exp(position) if span.log else position
        if span.step:
            number = span.low + math.floor((number - span.low) / span.step + 0.5) * span.step
        number = min(max(number, span.low), span.high)
    return number if span is distribution else distribution.to_external_repr(number)


def values_at(distribution: BaseDistribution, coordinates: NDArray[np.float64]) -> NDArray[Any]:
    """A parameter's values at many coordinates, for readers of results, who load no compiler."""
    span = span_of(distribution)
    low, high = ends = ends_of(span)
    positions = (0.5 * low + 0.5 * high) + (0.5 * high - 0.5 * low) * coordinates
    positions[coordinates <= -1], positions[coordinates >= 1] = low, high
    if not (span.log or span.step):
        return positions
    values = (value_at(distribution, span, ends, position) for position in positions.tolist())
    return np.fromiter(values, float if isinstance(span, FloatDistribution) else object)
