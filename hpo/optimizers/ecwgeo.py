"""The enhanced, chaos-weighted golden eagle optimizer.

"An Exploration into the Fault Diagnosis of Analog Circuits Using Enhanced Golden Eagle Optimized
1D-Convolutional Neural Network (CNN) with a Time-Frequency Domain Input and Attention Mechanism",
whose equation numbers these are.

    (21)      z = sin(c pi / z)                                   `chaos`
    (22)      x_ij = low + (high - low) (z + 1) / 2               `chaos`: the first population
    (23)      x_i = x_i + z step_i, with GEO's step               `chaos`
    (24, 25)  y = g +- mu (low + r (high - low))                  `predation`
    (26)      mu = 3 exp(-(3.5 tau)^2.5)

Readings of what the paper leaves open, beyond those in geo.py:
- c is not given: 0.7, the usual value. With 0.3 or 0.5 the map settles on a fixed point.
- The printed first z, 0.7, would be followed by sin(pi) = 0, and give every seed one population.
  It is drawn from (0.05, 0.95), and again whenever |z| falls below 1e-12.
- z advances for each coordinate in (22), and once per iteration in (23). It keeps its sign, so half
  of the iterations fly away from the prey.
- (24) follows the move, once per eagle, so an iteration costs 2N evaluations. r and the sign are
  drawn per coordinate. y replaces the position and the memory where it beats each.
"""

import math
from dataclasses import dataclass

import numpy as np

from hpo.optimizers.base import Population, Steps, remember, start_remembering
from hpo.optimizers.geo import GEO
from hpo.optimizers.kernels import Array, compiled


@dataclass(frozen=True, kw_only=True)
class ECWGEO(GEO):
    """Enhanced, chaos-weighted golden eagle optimizer."""

    chaos: bool = True
    predation: bool = True

    def start(self, pop: Population, rng: np.random.Generator) -> Steps:
        if not self.chaos:
            yield from super().start(pop, rng)
            return
        pop.memory["chaos"] = 0.0
        first = [_next_chaos(pop, rng) for _ in range(pop.x.size)]  # (22)
        yield from start_remembering(pop, np.reshape(first, pop.x.shape))

    def iterate(self, pop: Population, rng: np.random.Generator) -> Steps:
        mu = 3 * math.exp(-((3.5 * pop.progress) ** 2.5))  # (26)
        yield from self.fly(pop, rng, _next_chaos(pop, rng) if self.chaos else 1.0)  # (23)
        if self.predation:
            tried = yield _pounce(pop.best, mu, rng.random((*pop.x.shape, 2)))
            pop.keep_better(tried)
            remember(pop, tried)


def _next_chaos(pop: Population, rng: np.random.Generator) -> float:
    z = pop.memory["chaos"]
    if abs(z) < 1e-12:
        z = rng.uniform(0.05, 0.95)
    pop.memory["chaos"] = z = math.sin(0.7 * math.pi / z)  # (21)
    return z


@compiled
def _pounce(g: Array, mu: float, r: Array) -> Array:
    y = np.empty(r.shape[:2])
    for i in range(len(r)):
        for j in range(len(g)):
            direction = 1.0 if r[i, j, 1] >= 0.5 else -1.0  # (25)
            y[i, j] = g[j] + mu * direction * (2 * r[i, j, 0] - 1)  # (24)
    return y
