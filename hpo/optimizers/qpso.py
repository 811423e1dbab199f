"""Quantum-behaved particle swarm optimization.

Sun, Feng and Xu, "Particle swarm optimization with particles having quantum behavior", 2004. p is a
particle's own best point, m the mean of all p, and g the best point.

    (1)  a = phi p + (1 - phi) g                            attractor, phi uniform
    (2)  x = a +- beta |m - x| ln(1 / u)                    u uniform in (0, 1]

Readings, which follow common implementations and not the authors' own: phi, u and the sign are
drawn per coordinate; beta falls linearly from 1 to 0.5; m and g are fixed for the iteration.
"""

import math
from dataclasses import dataclass

import numpy as np

from hpo.optimizers.base import Optimizer, Population, Steps, remember, start_remembering
from hpo.optimizers.kernels import Array, column_means, compiled


@dataclass(frozen=True, kw_only=True)
class QPSO(Optimizer):
    """Quantum-behaved particle swarm optimization."""

    beta_start: float = 1.0
    beta_end: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0, math.inf, "beta_start", "beta_end")

    def start(self, pop: Population, rng: np.random.Generator) -> Steps:
        yield from start_remembering(pop, rng.uniform(-1, 1, pop.x.shape))

    def iterate(self, pop: Population, rng: np.random.Generator) -> Steps:
        beta = self.beta_start + pop.progress * (self.beta_end - self.beta_start)
        r = rng.random((*pop.x.shape, 3))
        tried = yield _jump(pop.x, pop.memory["best_x"], pop.best, beta, r)
        pop.move_to(tried)
        remember(pop, tried)


@compiled
def _jump(x: Array, p: Array, g: Array, beta: float, r: Array) -> Array:
    y, mean = np.empty(x.shape), column_means(p)
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            attractor = r[i, j, 0] * p[i, j] + (1 - r[i, j, 0]) * g[j]  # (1)
            length = -beta * abs(mean[j] - x[i, j]) * math.log(1 - r[i, j, 1])
            y[i, j] = attractor + math.copysign(length, r[i, j, 2] - 0.5)  # (2)
    return y
