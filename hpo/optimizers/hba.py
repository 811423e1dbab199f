"""The honey badger algorithm.

Hashim, Houssein, Hussain, Mabrouk and Al-Atabany, "Honey Badger Algorithm: New metaheuristic
algorithm for solving optimization problems", 2022. g is the best point, d = g - x_i, F = +-1.

    (1)  I = r |x_i - x_{i+1}|^2 / (4 pi |x_i - g|^2)                       smell intensity
    (2)  alpha = C exp(-tau)                                                density factor
    (3)  y = g + F beta I g + F r1 alpha d |cos(2 pi r2) (1 - cos(2 pi r3))|     digging
    (4)  y = g + F r4 alpha d                                               following the honeyguide

Readings: each badger draws one F, one r and one fair coin between (3) and (4), but r1 to r4 per
coordinate. The last badger's neighbour is the first. Machine epsilon is added to each difference in
(1), so the badger that holds g digs to a corner. g is fixed for the iteration. Selection is greedy.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hpo.optimizers.base import Optimizer, Population, Steps
from hpo.optimizers.kernels import Array, compiled

EPS = 2.0**-52


@dataclass(frozen=True, kw_only=True)
class HBA(Optimizer):
    """Honey badger algorithm."""

    beta: float = 6.0
    density: float = 2.0
    """The paper's C."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0, math.inf, "beta", "density")

    def iterate(self, pop: Population, rng: np.random.Generator) -> Steps:
        y, _ = self.forage(pop, rng)
        tried = yield y
        pop.keep_better(tried)

    def forage(self, pop: Population, rng: np.random.Generator) -> tuple[Array, NDArray[np.bool_]]:
        """Each badger's candidate, and whether it dug."""
        n, dim = pop.x.shape
        alpha = self.density * math.exp(-pop.progress)  # (2)
        u, r = rng.random((n, 3)), rng.random((n, dim, 3))
        return _forage(pop.x, pop.best, alpha, self.beta, u, r), u[:, 2] < 0.5


@compiled
def _forage(x: Array, g: Array, alpha: float, beta: float, u: Array, r: Array) -> Array:
    n, dim = x.shape
    y = np.empty((n, dim))
    for i in range(n):
        flag = 1.0 if u[i, 1] < 0.5 else -1.0
        if u[i, 2] >= 0.5:
            for j in range(dim):
                y[i, j] = g[j] + flag * r[i, j, 0] * alpha * (g[j] - x[i, j])  # (4)
            continue
        source = distance = 0.0
        for j in range(dim):
            source += (x[i, j] - x[(i + 1) % n, j] + EPS) ** 2
            distance += (x[i, j] - g[j] + EPS) ** 2
        intensity = u[i, 0] * source / (4 * math.pi * max(distance, EPS**4))  # (1)
        for j in range(dim):
            turn2, turn3 = 2 * math.pi * r[i, j, 1], 2 * math.pi * r[i, j, 2]
            dig = (
                r[i, j, 0] * alpha * (g[j] - x[i, j]) * abs(math.cos(turn2) * (1 - math.cos(turn3)))
            )
            y[i, j] = g[j] + flag * (beta * intensity * g[j] + dig)  # (3)
    return y
