"""Between a search space and the cube [-1, 1]^D, with one coordinate per parameter."""

import math
from typing import Any

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from hpo.optimizers.box import to_bounds, to_cube
from hpo.optimizers.kernels import Array
from hpo.samplers.method import Space
from hpo.workload import Params


class Cube:
    def __init__(self, space: Space) -> None:
        self.space = space
        self.axes = [Axis(distribution) for distribution in space.values()]
        self.grid = [axis.grid for axis in self.axes]
        self._low = np.array([axis.low for axis in self.axes])
        self._high = np.array([axis.high for axis in self.axes])

    def decode(self, x: Array) -> list[Params]:
        """The parameters at each row of `x`."""
        return [
            {name: axis.value(r) for name, axis, r in zip(self.space, self.axes, row, strict=True)}
            for row in to_bounds(x, self._low, self._high).tolist()
        ]


class Axis:
    """One parameter, laid out evenly from `low` to `high` after any logarithm.

    A discrete parameter reaches half a step past its ends, so that they are as likely as the rest.
    Choices are laid out like the integers 0, 1, ..., in the order given.
    """

    def __init__(self, distribution: BaseDistribution) -> None:
        self.distribution = distribution
        if isinstance(distribution, CategoricalDistribution):
            self._range: FloatDistribution | IntDistribution
            self._range = IntDistribution(0, len(distribution.choices) - 1)
        else:
            assert isinstance(distribution, FloatDistribution | IntDistribution)
            self._range = distribution
        span, step = self._range, self._range.step or 0
        self.low, self.high = self._scaled(span.low - step / 2), self._scaled(span.high + step / 2)
        self.grid = 2 * step / (span.high - span.low + step) if step else 0.0

    def value(self, position: float) -> Any:
        """The parameter at a position from `low` to `high`."""
        span = self._range
        if position <= self.low or position >= self.high:
            number = span.low if position <= self.low else span.high
        else:
            number = math.exp(position) if span.log else position
            if span.step:
                number = span.low + math.floor((number - span.low) / span.step + 0.5) * span.step
            number = min(max(number, span.low), span.high)
        return number if span is self.distribution else self.distribution.to_external_repr(number)

    def decode(self, coordinate: float) -> Any:
        x, low, high = np.array([[coordinate]]), np.array([self.low]), np.array([self.high])
        return self.value(to_bounds(x, low, high).item())

    def encode(self, value: Any, proposed: float) -> float:
        """The coordinate of `value`: `proposed` if that decodes to it, or if nothing does."""
        if self.decode(proposed) == value:
            return proposed
        try:
            position = self._scaled(self.distribution.to_internal_repr(value))
        except ValueError:  # not one of the choices, or not a number that the scale can hold
            return proposed
        return to_cube(np.array(position), np.array(self.low), np.array(self.high)).item()

    def _scaled(self, number: float) -> float:
        return math.log(number) if self._range.log else float(number)
