"""Differential evolution, DE/rand/1/bin.

Storn and Price, "Differential Evolution - A Simple and Efficient Heuristic for Global Optimization
over Continuous Spaces", 1997. a, b and c are distinct members other than i.

    (1)  v = x_a + F (x_b - x_c)
    (2)  y_j = v_j with probability CR, and for one random j; else x_ij
    (3)  y replaces x_i if it is at least as good

Readings: a coordinate of v that leaves the box is put halfway between the parent and the bound.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hpo.optimizers.base import Optimizer, Population, Steps
from hpo.optimizers.kernels import Array, compiled, draw_others, helper, keep_better


@dataclass(frozen=True, kw_only=True)
class DE(Optimizer):
    """Differential evolution, rand/1/bin."""

    weight: float = 0.5
    """F."""
    crossover: float = 0.9
    """CR."""
    min_size: ClassVar[int] = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0, 2, "weight")
        self.require(0, 1, "crossover")

    def iterate(self, pop: Population, rng: np.random.Generator) -> Steps:
        u, r = rng.random((len(pop.x), 4)), rng.random(pop.x.shape)
        tried = yield _breed(pop.x, self.weight, self.crossover, u, r)
        keep_better(pop.x, pop.f, tried.x, tried.f, True)  # (3)


@helper
def cross(parent: float, mutant: float, take: bool) -> float:
    """One coordinate of (2), kept inside the cube."""
    mutant = (parent - 1) / 2 if mutant < -1 else mutant
    mutant = (parent + 1) / 2 if mutant > 1 else mutant
    return mutant if take else parent


@compiled
def _breed(x: Array, weight: float, crossover: float, u: Array, r: Array) -> Array:
    n, dim = x.shape
    y, donors = np.empty((n, dim)), np.empty(3, np.int64)
    for i in range(n):
        draw_others(i, n, u[i], donors)
        a, b, c = donors
        forced = int(u[i, 3] * dim)
        for j in range(dim):
            mutant = x[a, j] + weight * (x[b, j] - x[c, j])  # (1)
            y[i, j] = cross(x[i, j], mutant, (r[i, j] < crossover) | (j == forced))  # (2)
    return y
