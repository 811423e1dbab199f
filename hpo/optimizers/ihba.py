"""The improved honey badger algorithm.

"IHBA-optimized DR-SE-NPCNet for robust open-circuit fault diagnosis in three-level NPC inverters
under mixed and noisy conditions", whose equation numbers these are. m is the population's mean, and
a to e are distinct badgers other than i. Each "or" is a fair coin.

    (8)   HBA's digging, or  y = g (1 - tau) + r (m - g)          osprey attack, `oas`
    (9)   HBA's honey move, or  y = x_i + x_a - x_b               secretary bird search, `sbas`
    (10)  y, or  x_a + G (x_b - x_c) + G (x_d - x_e)              mutation, `memdms`
    (11)  the better of y and its mirror image; y wins a tie      `memdms`
    (12)  mirror image = low + high - y

Readings of what the paper leaves open:
- beta, C, the intensity I, the difference in (8) and the coin between (8) and (9) are HBA's.
- Each coin is tossed once per badger; r is drawn per coordinate; both G are one draw.
- All strategies act in every iteration, as no equation has a phase threshold.
- The point from (8) or (9) is not evaluated before (10), so an iteration costs 2N evaluations.
- y is clipped before it is mirrored. Donors come from the population as the iteration found it.
- The survivor of (11) replaces its parent only if better, as in HBA.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from hpo.optimizers.base import Population, Steps, Tried
from hpo.optimizers.hba import HBA
from hpo.optimizers.kernels import Array, column_means, compiled, draw_others


@dataclass(frozen=True, kw_only=True)
class IHBA(HBA):
    """Improved honey badger algorithm."""

    oas: bool = True
    sbas: bool = True
    memdms: bool = True
    mirror: bool = True
    """False keeps the mutation of `memdms` and drops its mirror image."""
    min_size: ClassVar[int] = 6

    def iterate(self, pop: Population, rng: np.random.Generator) -> Steps:
        n, dim = pop.x.shape
        y, dug = self.forage(pop, rng)
        if self.oas or self.sbas:
            u, r = rng.random((n, 3)), rng.random((n, dim))
            _hunt(y, pop.x, pop.best, pop.progress, dug, self.oas, self.sbas, u, r)
        if self.memdms:
            _mutate(y, pop.x, rng.random((n, 7)))
        if self.memdms and self.mirror:
            # The cube is symmetric, so mirroring and clipping commute.
            x, f = yield np.concatenate((y, -y))  # (12)
            pop.keep_better(Tried(x[:n], f[:n]))
            pop.keep_better(Tried(x[n:], f[n:]))  # (11)
        else:
            pop.keep_better((yield y))


@compiled
def _hunt(
    y: Array,
    x: Array,
    g: Array,
    tau: float,
    dug: NDArray[np.bool_],
    oas: bool,
    sbas: bool,
    u: Array,
    r: Array,
) -> None:
    n, dim = x.shape
    mean, donors = column_means(x), np.empty(2, np.int64)
    for i in range(n):
        if u[i, 0] < 0.5 and dug[i] and oas:
            for j in range(dim):
                y[i, j] = g[j] * (1 - tau) + r[i, j] * (mean[j] - g[j])  # (8)
        elif u[i, 0] < 0.5 and not dug[i] and sbas:
            draw_others(i, n, u[i, 1:], donors)
            for j in range(dim):
                y[i, j] = x[i, j] + x[donors[0], j] - x[donors[1], j]  # (9)


@compiled
def _mutate(y: Array, x: Array, u: Array) -> None:
    donors = np.empty(5, np.int64)
    for i in range(len(x)):
        if u[i, 0] < 0.5:
            draw_others(i, len(x), u[i, 2:], donors)
            a, b, c, d, e = donors
            for j in range(x.shape[1]):
                y[i, j] = x[a, j] + u[i, 1] * (x[b, j] - x[c, j] + x[d, j] - x[e, j])  # (10)
