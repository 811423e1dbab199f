"""Particle swarm optimization.

Kennedy and Eberhart, "Particle swarm optimization", 1995, with the constants of Clerc and Kennedy's
constriction (2002). p is a particle's own best point, g the swarm's, r1 and r2 are per coordinate.

    (1)  v = w v + c1 r1 (p - x) + c2 r2 (g - x), limited to +-max_speed box widths
    (2)  x = x + v

Readings: one global best, updated after the whole swarm has moved; particles start at rest; a
coordinate that leaves the box stops on the bound and loses its velocity.
"""

import math
from dataclasses import dataclass

import numpy as np

from hpo.optimizers.base import Optimizer, Population, Steps, remember, start_remembering
from hpo.optimizers.kernels import Array, clip, compiled


@dataclass(frozen=True, kw_only=True)
class PSO(Optimizer):
    """Particle swarm optimization."""

    inertia: float = 0.7298
    cognitive: float = 1.49618
    social: float = 1.49618
    max_speed: float = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0, math.inf, "inertia", "cognitive", "social", "max_speed")

    def start(self, pop: Population, rng: np.random.Generator) -> Steps:
        pop.memory["velocity"] = np.zeros(pop.x.shape)
        yield from start_remembering(pop, rng.uniform(-1, 1, pop.x.shape))

    def iterate(self, pop: Population, rng: np.random.Generator) -> Steps:
        v, p = pop.memory["velocity"], pop.memory["best_x"]
        r = rng.random((*pop.x.shape, 2))
        w, c1, c2, limit = self.inertia, self.cognitive, self.social, 2 * self.max_speed
        tried = yield _fly(pop.x, v, p, pop.best, w, c1, c2, limit, r)
        pop.move_to(tried)
        remember(pop, tried)


@compiled
def _fly(
    x: Array, v: Array, p: Array, g: Array, w: float, c1: float, c2: float, limit: float, r: Array
) -> Array:
    y = np.empty(x.shape)
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            pull = c1 * r[i, j, 0] * (p[i, j] - x[i, j]) + c2 * r[i, j, 1] * (g[j] - x[i, j])
            speed = clip(w * v[i, j] + pull, -limit, limit)  # (1)
            y[i, j] = x[i, j] + speed  # (2)
            v[i, j] = speed if abs(y[i, j]) <= 1 else 0.0
    return y
