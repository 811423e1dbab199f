"""Beetle antennae search.

Jiang and Li, "BAS: Beetle Antennae Search Algorithm for Optimization Problems", as used in
"Open-Circuit Fault Diagnosis of Three-Phase PWM Rectifier Using Beetle Antennae Search Algorithm
Optimized Deep Belief Network", whose equation numbers these are.

    (17)  b = v / |v|, v uniform in [-1, 1]^D
    (19)  left, right = x +- d0 b / 2
    (20)  x = x - delta b sign(f(left) - f(right))

Readings of what the paper leaves open:
- delta starts at the box's width, and d0 = delta / 5. It shrinks by Jiang and Li's 0.95 an
  iteration, but no faster than to 1e-4 of its start over the budget, or a long search would stall.
- Both `rands` in (17) are one draw. x and the antennae are clipped to the box.
- x itself is never evaluated, since no equation uses its value. The population is therefore the
  antennae, and the result is the best of them. x is `memory["centre"]`.
- Along an integer coordinate, d0 and delta are at least one grid step. Otherwise the antennae
  would be equal, and the beetle could not reach the next value.
- If other points were evaluated than those asked for, x and b are taken from them.
- Several `beetles` search independently, which gives two parallel evaluations each.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from hpo.optimizers.base import Optimizer, Population, Steps
from hpo.optimizers.kernels import Array, clip, compiled, sign


@dataclass(frozen=True, kw_only=True)
class BAS(Optimizer):
    """Beetle antennae search."""

    size: int | None = field(default=None, init=False, repr=False)
    beetles: int = 1
    step: float = 1.0
    """The first delta, in box widths."""
    decay: float = 0.95
    """The factor on delta in each iteration."""
    shrink: float = 1e-4
    """The least that the last delta may be, over the first."""
    antennae: float = 0.2
    """d0 over delta."""

    def __post_init__(self) -> None:
        self.require_count("beetles", 1)
        self.require(0, math.inf, "step", "antennae")
        self.require(0, 1, "decay", "shrink")

    def default_size(self, budget: int, dim: int) -> int:
        return 2 * self.beetles

    def start(self, pop: Population, rng: np.random.Generator) -> Steps:
        pop.memory["centre"] = rng.uniform(-1, 1, (self.beetles, len(pop.best)))
        pop.memory["decayed"] = 1.0
        yield from self.iterate(pop, rng)

    def iterate(self, pop: Population, rng: np.random.Generator) -> Steps:
        x, decayed = pop.memory["centre"], pop.memory["decayed"]
        delta = 2 * self.step * max(decayed, self.shrink**pop.progress)
        pop.memory["decayed"] = decayed * self.decay
        b = rng.random(x.shape)
        asked = _feel(x, b, self.antennae * delta, pop.grid)
        pop.x, pop.f = yield asked
        _walk(x, b, delta, pop.grid, asked, pop.x, pop.f)


@compiled
def _feel(x: Array, b: Array, d0: float, grid: Array) -> Array:
    """Each beetle's left and right antenna. Turns the uniform numbers in b into directions."""
    n, dim = x.shape
    y = np.empty((2 * n, dim))
    for i in range(n):
        length = 1e-300
        for j in range(dim):
            length += (2 * b[i, j] - 1) ** 2
        for j in range(dim):
            b[i, j] = (2 * b[i, j] - 1) / math.sqrt(length)  # (17)
            reach = max(d0, grid[j]) * b[i, j] / 2
            y[2 * i, j], y[2 * i + 1, j] = clip(x[i, j] + reach), clip(x[i, j] - reach)  # (19)
    return y


@compiled
def _walk(x: Array, b: Array, delta: float, grid: Array, asked: Array, y: Array, f: Array) -> None:
    for i in range(x.shape[0]):
        left, right, length, replaced = 2 * i, 2 * i + 1, 1e-300, False
        for j in range(x.shape[1]):
            length += (y[left, j] - y[right, j]) ** 2
            replaced |= y[left, j] != asked[left, j] or y[right, j] != asked[right, j]
        for j in range(x.shape[1]):
            if replaced:
                x[i, j] = (y[left, j] + y[right, j]) / 2
                b[i, j] = (y[left, j] - y[right, j]) / math.sqrt(length)
            stride = max(delta, grid[j]) * b[i, j]
            x[i, j] = clip(x[i, j] - stride * sign(f[left], f[right]))  # (20)
