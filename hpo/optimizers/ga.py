"""A real-coded genetic algorithm.

The diagnosis papers compare with a GA without defining it. This one has the usual operators for
real variables: see Deb and Agrawal, "Simulated Binary Crossover for Continuous Search Space", 1995.

    (1)  parents a and b: each the better of two random members
    (2)  beta = (2 u)^(1 / (eta_c + 1)) if u < 1/2, else (2 - 2 u)^(-1 / (eta_c + 1))
    (3)  y = (a + b) / 2 +- beta (a - b) / 2                 simulated binary crossover
    (4)  y = y +- (high - low) (1 - u^(1 / (eta_m + 1)))     polynomial mutation
    (5)  the best N of parents and children survive; parents win ties

Readings: one child per pair. With probability `crossover`, (3) is applied to each coordinate on a
fair coin; the others are a's. Each coordinate mutates with probability `mutations` / D. Children
are clipped.
"""

import math
from dataclasses import dataclass

import numpy as np

from hpo.optimizers.base import Optimizer, Population, Steps
from hpo.optimizers.kernels import Array, compiled, helper


@dataclass(frozen=True, kw_only=True)
class GA(Optimizer):
    """Real-coded genetic algorithm."""

    crossover: float = 0.9
    mutations: float = 1.0
    """The mean number of mutated coordinates in a child."""
    eta_crossover: float = 15.0
    eta_mutation: float = 20.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0, 1, "crossover")
        self.require(0, math.inf, "mutations", "eta_crossover", "eta_mutation")

    def iterate(self, pop: Population, rng: np.random.Generator) -> Steps:
        n, dim = pop.x.shape
        u, r = rng.random((n, 5)), rng.random((n, dim, 4))
        rates, etas = (
            (self.crossover, self.mutations / dim),
            (self.eta_crossover, self.eta_mutation),
        )
        tried = yield _breed(pop.x, pop.f, *rates, *etas, u, r)
        x, f = np.concatenate((pop.x, tried.x)), np.concatenate((pop.f, tried.f))
        survivors = f.argsort(kind="stable")[:n]  # (5)
        pop.x, pop.f = x.take(survivors, axis=0), f[survivors]


@helper
def _tournament(f: Array, u: float, v: float) -> int:
    first, second = int(u * len(f)), int(v * len(f))
    return second if f[second] < f[first] else first  # (1)


@compiled
def _breed(
    x: Array, f: Array, p_c: float, p_m: float, eta_c: float, eta_m: float, u: Array, r: Array
) -> Array:
    """The children. Each coordinate's r decides crossing, u of (2), mutating and u of (4)."""
    y = np.empty(x.shape)
    for i in range(x.shape[0]):
        mother, father = _tournament(f, u[i, 0], u[i, 1]), _tournament(f, u[i, 2], u[i, 3])
        for j in range(x.shape[1]):
            a, b, v = x[mother, j], x[father, j], r[i, j, 1]
            y[i, j] = a
            if u[i, 4] < p_c and r[i, j, 0] < 0.5:
                beta = (2 * v if v < 0.5 else 1 / (2 - 2 * v)) ** (1 / (eta_c + 1))  # (2)
                y[i, j] = (a + b + math.copysign(beta, r[i, j, 0] - 0.25) * (a - b)) / 2  # (3)
            if r[i, j, 2] < p_m:
                side = 2 * r[i, j, 3] - 1
                y[i, j] += math.copysign(2 * (1 - abs(side) ** (1 / (eta_m + 1))), side)  # (4)
    return y
