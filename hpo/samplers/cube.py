"""Between a search space and the cube [-1, 1]^D, with one coordinate per parameter."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from hpo.optimizers.box import to_bounds, to_cube
from hpo.optimizers.guide import Domain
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

    @property
    def domain(self) -> Domain:
        kinds = [isinstance(d, CategoricalDistribution) for d in self.space.values()]
        return Domain(np.array(self.grid), np.array(kinds, bool), self.snap)

    def snap(self, x: Array) -> Array:
        """Each discrete coordinate moved to that of its value."""
        x = np.where(self._low < self._high, x, 0)
        columns, log, least, most, step = self._discrete
        if not len(columns):
            return x
        low, half = self._low[columns], (self._high - self._low)[columns] / 2
        numbers = low + (x[:, columns] + 1) * half
        np.exp(numbers, out=numbers, where=log)
        numbers = np.minimum(
            least + np.maximum(np.floor((numbers - least) / step + 0.5), 0) * step, most
        )
        np.log(numbers, out=numbers, where=log)
        x[:, columns] = (numbers - low) / half - 1
        return x

    @cached_property
    def _discrete(self) -> list[NDArray[Any]]:
        spans = [(j, axis.span) for j, axis in enumerate(self.axes) if axis.span.step]
        rows = [(j, span.log, span.low, span.high, span.step) for j, span in spans]
        kinds = (int, bool, float, float, float)
        return [np.array([row[k] for row in rows], kind) for k, kind in enumerate(kinds)]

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
            self.span: FloatDistribution | IntDistribution
            self.span = IntDistribution(0, len(distribution.choices) - 1)
        else:
            assert isinstance(distribution, FloatDistribution | IntDistribution)
            self.span = distribution
        span, step = self.span, self.span.step or 0
        self.low, self.high = self._scaled(span.low - step / 2), self._scaled(span.high + step / 2)
        self.grid = 2 * step / (span.high - span.low + step) if step else 0.0

    def value(self, position: float) -> Any:
        """The parameter at a position from `low` to `high`."""
        span = self.span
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
        found = self.coordinate(value)
        return proposed if math.isnan(found) else found

    def coordinate(self, value: Any) -> float:
        try:
            position = self._scaled(self.distribution.to_internal_repr(value))
        except ValueError:  # not one of the choices, or not a number that the scale can hold
            return math.nan
        return to_cube(np.array(position), np.array(self.low), np.array(self.high)).item()

    def _scaled(self, number: float) -> float:
        return math.log(number) if self.span.log else float(number)
