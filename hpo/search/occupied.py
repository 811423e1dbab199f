"""The points at which trials are running, and how a proposal gets out of their way."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import product

import numpy as np

from hpo.history import Conditions, active
from hpo.optimizers.kernels import Array
from hpo.search.cube import Cube, encode
from hpo.search.grid import axis_values
from hpo.workload import Params

# The sizes of the steps away from an occupied point, in the order in which they are tried.
STEPS = np.geomspace(0.01, 1, 12)
RANDOM_TRIES = 64
MOST_CELLS = 4096  # of a discrete space that is searched in full for a free point


class Occupied:
    """The parameters of the pending trials of one space."""

    def __init__(self, cube: Cube, conditions: Conditions) -> None:
        self._cube, self._conditions = cube, conditions
        self._keys: dict[int, str] = {}
        self._counts: Counter[str] = Counter()
        self._full = False  # no free point was found, and none has been given up since

    def add(self, number: int, params: Params) -> None:
        self._keys[number] = key = self._key(params)
        self._counts[key] += 1

    def remove(self, number: int) -> None:
        if (key := self._keys.pop(number, None)) is None:
            return
        self._counts[key] -= 1
        if not self._counts[key]:
            del self._counts[key]
            self._full = False

    def free_point(self, x: Array, seed: list[int]) -> tuple[Array, Params]:
        """`x` if it is free, or else a free point near it, with the parameters there.

        Only where a discrete space has no free point left is an occupied one given.
        """
        (wanted,) = self._cube.decode(x[None])
        if self._full or self._key(wanted) not in self._counts:
            return x, wanted
        for point in self._alternatives(x, np.random.default_rng(seed)):
            (params,) = self._cube.decode(point[None])
            if self._key(params) not in self._counts:
                return point, params
        self._full = True
        return x, wanted

    def _alternatives(self, x: Array, rng: np.random.Generator) -> Iterator[Array]:
        for step in STEPS:
            yield np.clip(x + step * rng.standard_normal(len(x)), -1, 1)
        yield from rng.uniform(-1, 1, (RANDOM_TRIES, len(x)))
        yield from rng.permutation(self._cells)

    @cached_property
    def _cells(self) -> Array:
        """Every point of a small discrete space. Any other space has none."""
        sizes = [round(2 / gap) if gap else MOST_CELLS + 1 for gap in self._cube.grid]
        if math.prod(sizes) > MOST_CELLS:
            return np.empty((0, len(sizes)))
        axes = [
            [encode(distribution, value) for value in axis_values(distribution, MOST_CELLS)]
            for distribution in self._cube.space.values()
        ]
        return np.array(list(product(*axes)))

    def _key(self, params: Params) -> str:
        # As text, since 1 and True are different choices.
        used = active(params, self._conditions)
        return repr([(name, used[name]) for name in self._cube.space if name in used])
