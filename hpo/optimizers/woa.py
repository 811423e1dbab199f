"""The whale optimization algorithm.

Mirjalili and Lewis, "The Whale Optimization Algorithm", 2016. g is the best point.

    (1)  a = 2 - 2 tau,  A = a (2 r1 - 1),  C = 2 r2,  l = 1 - (2 + tau) r3
    (2)  x = g - A |C g - x|                         encircling: heads, and |A| < 1
    (3)  x = z - A |C z - x|                         searching: heads, and |A| >= 1
    (4)  x = g + |g - x| exp(l) cos(2 pi l)          spiral: tails

Readings, which follow the authors' program: A, C, l and the coin are one number per whale; the
lower end of l falls from -1 to -2; the random whale z is drawn again for each coordinate; whales
move in turn, so z may already have moved, and is not yet clipped. Every move is taken.
"""

import math
from dataclasses import dataclass

import numpy as np

from hpo.optimizers.base import Optimizer, Population, Steps
from hpo.optimizers.kernels import Array, compiled


@dataclass(frozen=True, kw_only=True)
class WOA(Optimizer):
    """Whale optimization algorithm."""

    def iterate(self, pop: Population, rng: np.random.Generator) -> Steps:
        x = pop.x.copy()
        _swim(x, pop.best, pop.progress, rng.random((len(x), 4)), rng.random(x.shape))
        pop.move_to((yield x))


@compiled
def _swim(x: Array, g: Array, tau: float, u: Array, r: Array) -> None:
    n, dim = x.shape
    for i in range(n):
        a, c, turn = (2 - 2 * tau) * (2 * u[i, 0] - 1), 2 * u[i, 1], 1 - (2 + tau) * u[i, 2]  # (1)
        if u[i, 3] < 0.5:
            for j in range(dim):
                z = g[j] if abs(a) < 1 else x[int(r[i, j] * n), j]
                x[i, j] = z - a * abs(c * z - x[i, j])  # (2, 3)
        else:
            spiral = math.exp(turn) * math.cos(2 * math.pi * turn)
            for j in range(dim):
                x[i, j] = g[j] + abs(g[j] - x[i, j]) * spiral  # (4)
