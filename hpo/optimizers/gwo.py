"""The grey wolf optimizer.

Mirjalili, Mirjalili and Lewis, "Grey Wolf Optimizer", 2014. z is each of the three leaders.

    (1)  a = 2 - 2 tau,  A = a (2 r1 - 1),  C = 2 r2       per leader and coordinate
    (2)  y_z = z - A |C z - x|
    (3)  x = the mean of the three y_z

Readings, which follow the authors' program: leaders persist between iterations; a wolf overwrites
the first leader that it beats, unless it ties with one above; the displaced leader is dropped, not
moved down. Every move is taken. One departure: the first leaders are the three best of the first
population, where that program can leave one at the origin.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hpo.optimizers.base import Optimizer, Population, Steps
from hpo.optimizers.kernels import Array, compiled


@dataclass(frozen=True, kw_only=True)
class GWO(Optimizer):
    """Grey wolf optimizer."""

    min_size: ClassVar[int] = 3

    def start(self, pop: Population, rng: np.random.Generator) -> Steps:
        yield rng.uniform(-1, 1, pop.x.shape)
        top = pop.f.argsort(kind="stable")[:3]
        pop.memory.update(leaders_x=pop.x[top], leaders_f=pop.f[top])

    def iterate(self, pop: Population, rng: np.random.Generator) -> Steps:
        leaders = pop.memory["leaders_x"]
        r = rng.random((*pop.x.shape, 3, 2))
        tried = yield _hunt(pop.x, leaders, 2 - 2 * pop.progress, r)
        pop.move_to(tried)
        _challenge(leaders, pop.memory["leaders_f"], tried.x, tried.f)


@compiled
def _hunt(x: Array, leaders: Array, a: float, r: Array) -> Array:
    y = np.empty(x.shape)
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            total = 0.0
            for k in range(3):
                z, stride, c = leaders[k, j], a * (2 * r[i, j, k, 0] - 1), 2 * r[i, j, k, 1]  # (1)
                total += z - stride * abs(c * z - x[i, j])  # (2)
            y[i, j] = total / 3  # (3)
    return y


@compiled
def _challenge(leaders_x: Array, leaders_f: Array, x: Array, f: Array) -> None:
    for i in range(len(f)):
        k = 0
        while k < 3 and f[i] > leaders_f[k]:
            k += 1
        if k < 3 and f[i] < leaders_f[k]:
            leaders_f[k] = f[i]
            for j in range(x.shape[1]):
                leaders_x[k, j] = x[i, j]
