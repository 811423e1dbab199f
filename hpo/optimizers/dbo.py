"""The dung beetle optimizer.

Xue and Shen, "Dung beetle optimizer: a new meta-heuristic algorithm for global optimization", as
used by Li et al., "State Identification of Charging Module Based on SN-EMD-SSEE and DBO-HKELM",
https://doi.org/10.1002/eng2.70039, whose equation numbers these are. p is a beetle's own best point
and q that of one iteration earlier; w and b are the worst and best of the last evaluated points.

    (22)   y = p + 0.3 |p - w| + 0.1 a q                            rollers, 9 iterations in 10
    (23)   y = p + tan(theta) |p - q|                               rollers, otherwise
    (24a)  y = b + r1 (p - L) + r2 (p - U), held in [L, U]          breeders;  L, U = b (1 -+ R)
    (24b)  y = p + n (p - L') + r (p - U')                          foragers;  L', U' = g (1 -+ R)
    (24c)  y = g + 0.5 n (|p - b| + |p - g|)                        thieves;   R = 1 - tau

Li et al. leave constants, regions, groups and selection open. We follow Xue and Shen's program:
- Roles go by index: 6, 6, 7 and 11 of 30 beetles, and in that proportion for other sizes.
- Rollers are evaluated first, and count towards b. Memories and g change only at the end.
- One draw decides between (22) and (23) for all rollers. a is -1 one time in ten, else 1.
- theta is a whole number of degrees from 1 to 180, with no exception at 90 or 180.
- The absolute value in (23) and the 0.5 in (24c) are not printed by Li et al.
- r is per coordinate. n is normal: one number for a forager, one per coordinate for a thief.
- The regions are clipped to the box. Where b < 0, L exceeds U and the breeder lands on U.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hpo.optimizers.base import Optimizer, Population, Steps, Tried, remember, start_remembering
from hpo.optimizers.kernels import Array, clip, compiled


@dataclass(frozen=True, kw_only=True)
class DBO(Optimizer):
    """Dung beetle optimizer."""

    min_size: ClassVar[int] = 4

    def start(self, pop: Population, rng: np.random.Generator) -> Steps:
        yield from start_remembering(pop, rng.uniform(-1, 1, pop.x.shape))
        pop.memory["previous"] = pop.x.copy()

    def iterate(self, pop: Population, rng: np.random.Generator) -> Steps:
        n, dim = pop.x.shape
        rollers, breeders, foragers = ((n * cut + 15) // 30 for cut in (6, 12, 19))  # ends
        p, q, g, spread = pop.memory["best_x"], pop.memory["previous"], pop.best, 1 - pop.progress

        worst = pop.x[pop.f.argmax()]
        tried = yield _roll(p, q, worst, rng.random() < 0.9, rng.random(rollers))
        pop.x[:rollers], pop.f[:rollers] = tried

        b, shape = pop.x[pop.f.argmin()], (n - rollers, dim)
        r, normal = rng.random((*shape, 2)), rng.standard_normal(shape)
        ends = breeders - rollers, foragers - rollers
        tried = yield _breed_forage_steal(p[rollers:], b, g, spread, *ends, r, normal)
        pop.x[rollers:], pop.f[rollers:] = tried

        pop.memory["previous"] = p.copy()
        remember(pop, Tried(pop.x, pop.f))


@compiled
def _roll(p: Array, q: Array, w: Array, rolling: bool, u: Array) -> Array:
    y = np.empty((len(u), len(w)))
    for i in range(len(u)):
        a = 1.0 if u[i] < 0.9 else -1.0
        slope = 0.0 if rolling else math.tan((1 + int(180 * u[i])) * math.pi / 180)
        for j in range(len(w)):
            if rolling:
                y[i, j] = p[i, j] + 0.3 * abs(p[i, j] - w[j]) + 0.1 * a * q[i, j]  # (22)
            else:
                y[i, j] = p[i, j] + slope * abs(p[i, j] - q[i, j])  # (23)
    return y


@compiled
def _breed_forage_steal(
    p: Array, b: Array, g: Array, spread: float, breeders: int, foragers: int, r: Array, n: Array
) -> Array:
    y = np.empty(p.shape)
    for i in range(len(p)):
        for j in range(len(g)):
            own, centre = p[i, j], b[j] if i < breeders else g[j]
            low, high = clip(centre * (1 - spread)), clip(centre * (1 + spread))
            if i < breeders:
                brood = b[j] + r[i, j, 0] * (own - low) + r[i, j, 1] * (own - high)  # (24a)
                y[i, j] = min(max(brood, low), high)
            elif i < foragers:
                y[i, j] = own + n[i, 0] * (own - low) + r[i, j, 0] * (own - high)  # (24b)
            else:
                y[i, j] = g[j] + 0.5 * n[i, j] * (abs(own - b[j]) + abs(own - g[j]))  # (24c)
    return y
