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
from hpo.optimizers.kernels import Array, clip, compiled, draw_others, helper, keep_better


@dataclass(frozen=True, kw_only=True)
class DE(Optimizer):
    """Differential evolution, rand/1/bin."""

    weight: float = 0.5
    """The differential weight, F."""
    crossover: float = 0.9
    """The crossover probability, CR."""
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
def pull_inside(mutant: float, parent: float) -> float:
    """Put a coordinate that left the cube halfway between its parent and the bound."""
    return (parent + clip(mutant)) / 2 if abs(mutant) > 1 else mutant


@compiled
def _breed(x: Array, weight: float, crossover: float, u: Array, r: Array) -> Array:
    n, dim = x.shape
    y, donors = np.empty((n, dim)), np.empty(3, np.int64)
    for i in range(n):
        draw_others(i, n, u[i], donors)
        a, b, c = donors
        forced = int(u[i, 3] * dim)
        for j in range(dim):
            mutant = pull_inside(x[a, j] + weight * (x[b, j] - x[c, j]), x[i, j])  # (1)
            y[i, j] = mutant if (r[i, j] < crossover) | (j == forced) else x[i, j]  # (2)
    return y
