"""The golden eagle optimizer.

Mohammadi-Balani, Nayeri, Azar and Taghizadeh-Yazdi, "Golden Eagle Optimizer: A nature-inspired
metaheuristic algorithm", https://doi.org/10.1016/j.cie.2020.107050. The equation numbers are those
of its restatement in the ECWGEO paper (see ecwgeo.py). p is an eagle's own best point.

    (3)     A = p_prey - x_i                                          attack vector
    (6, 7)  c uniform in [-1, 1]^D, but c_k = -sum_{j != k} A_j c_j / A_k     cruise vector
    (8)     step = |A| (r1 p_a A / |A| + r2 p_c c / |c|)
    (9, 10) p_a = 0.5 + 1.5 tau,  p_c = 1 - 0.5 tau
    (13)    x_i = x_i + step

Readings: prey are assigned by a random permutation. The factor |A| in (8) is not printed, but is in
the authors' program; without it the step would not scale with the box. r1 and r2 are one uniform
number each. k is drawn among the coordinates with A_k != 0. An eagle with A = 0 stays. In one
dimension nothing is perpendicular to A, so there is no cruise.
"""

import math
from dataclasses import dataclass

import numpy as np

from hpo.optimizers.base import Optimizer, Population, Steps, remember, start_remembering
from hpo.optimizers.kernels import Array, Indices, compiled


@dataclass(frozen=True, kw_only=True)
class GEO(Optimizer):
    """Golden eagle optimizer."""

    attack_start: float = 0.5
    attack_end: float = 2.0
    cruise_start: float = 1.0
    cruise_end: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0, math.inf, "attack_start", "attack_end", "cruise_start", "cruise_end")

    def start(self, pop: Population, rng: np.random.Generator) -> Steps:
        yield from start_remembering(pop, rng.uniform(-1, 1, pop.x.shape))

    def iterate(self, pop: Population, rng: np.random.Generator) -> Steps:
        yield from self.fly(pop, rng, weight=1.0)

    def fly(self, pop: Population, rng: np.random.Generator, weight: float) -> Steps:
        """Move every eagle by `weight` times its step."""
        (n, dim), tau = pop.x.shape, pop.progress
        attack = self.attack_start + tau * (self.attack_end - self.attack_start)  # (9)
        cruise = self.cruise_start + tau * (self.cruise_end - self.cruise_start)  # (10)
        prey, u, r = rng.permutation(n), rng.random((n, 3)), rng.random((n, dim))
        tried = yield _fly(pop.x, pop.memory["best_x"], prey, attack, cruise, weight, u, r)
        pop.move_to(tried)
        remember(pop, tried)


@compiled
def _fly(
    x: Array, p: Array, prey: Indices, p_a: float, p_c: float, weight: float, u: Array, r: Array
) -> Array:
    n, dim = x.shape
    y, a, c, moving = np.empty((n, dim)), np.empty(dim), np.empty(dim), np.empty(dim, np.int64)
    for i in range(n):
        radius, count = 0.0, 0
        for j in range(dim):
            a[j] = p[prey[i], j] - x[i, j]  # (3)
            radius += a[j] ** 2
            moving[count] = j
            count += a[j] != 0
        k = moving[int(u[i, 0] * count)]
        # (6, 7), times |A_k|: only the direction counts, and a tiny A_k cannot overflow.
        dot = length = 0.0
        for j in range(dim):
            if j != k:
                dot += a[j] * (2 * r[i, j] - 1)
                c[j] = (2 * r[i, j] - 1) * abs(a[k])
                length += c[j] ** 2
        c[k] = -dot if a[k] > 0 else dot
        length += dot**2
        reach = math.sqrt(radius) / math.sqrt(length) if length > 0 else 0.0
        for j in range(dim):
            step = u[i, 1] * p_a * a[j] + u[i, 2] * p_c * reach * c[j]  # (8)
            y[i, j] = x[i, j] + weight * step  # (13)
    return y
