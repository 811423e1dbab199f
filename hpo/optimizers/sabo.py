"""The subtraction-average-based optimizer.

Trojovský and Dehghani, "Subtraction-Average-Based Optimizer".

    (1)  x_i -_v x_k = sign(f_i - f_k) (x_k - v x_i)
    (2)  y = x_i + (r / N) sum_k (x_i -_v x_k)              r per coordinate

Readings, which follow the authors' program: v is one number per pair, and is 1, 2 or 3 with
probabilities 1/8, 3/4 and 1/8; selection is greedy. One departure: all agents move at once, so that
they can be evaluated in parallel. With `sequential`, each sees the moves before it, as published.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hpo.optimizers.base import Optimizer, Population, Steps
from hpo.optimizers.kernels import Array, compiled, sign


@dataclass(frozen=True, kw_only=True)
class SABO(Optimizer):
    """Subtraction-average-based optimizer."""

    sequential: bool = False
    max_size: ClassVar[int] = 10_000  # an iteration draws N^2 numbers

    def iterate(self, pop: Population, rng: np.random.Generator) -> Steps:
        n, dim = pop.x.shape
        u, r = rng.random((n, n)), rng.random((n, dim))
        if not self.sequential:
            pop.keep_better((yield _subtract(pop.x, pop.f, 0, n, u, r)))
            return
        for i in range(n):
            pop.keep_better((yield _subtract(pop.x, pop.f, i, i + 1, u, r)), rows=i)


@compiled
def _subtract(x: Array, f: Array, first: int, stop: int, u: Array, r: Array) -> Array:
    n, dim = x.shape
    y, signs = np.empty((stop - first, dim)), np.empty(n)
    for i in range(first, stop):
        own = 0.0  # the weight of x_i in the sum
        for k in range(n):
            signs[k] = sign(f[i], f[k])
            own += signs[k] * (1 + (u[i, k] >= 1 / 8) + (u[i, k] >= 7 / 8))
        for j in range(dim):
            total = -own * x[i, j]
            for k in range(n):
                total += signs[k] * x[k, j]  # (1)
            y[i - first, j] = x[i, j] + r[i, j] * total / n  # (2)
    return y
