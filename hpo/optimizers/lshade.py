"""L-SHADE: success-history based adaptive differential evolution with a shrinking population.

Tanabe and Fukunaga, "Improving the Search Performance of SHADE Using Linear Population Size
Reduction", 2014. Each individual draws one slot of the histories M_CR and M_F.

    (1)  CR = normal(M_CR, 0.1) held in [0, 1], or 0 once that slot has ended
    (2)  F = Cauchy(M_F, 0.1), drawn again until positive, at most 1
    (3)  v = x_i + F (x_pbest - x_i) + F (x_a - x_b)       b may also come from the archive
    (4)  DE's crossover, bound rule and selection; a strictly beaten parent joins the archive
    (5)  the next slot = sum w s^2 / sum w s, over successful F or CR, with w the gain in value;
         a slot of M_CR ends for good if every successful CR was 0
    (6)  N = round(N_first + (4 - N_first) tau), by dropping the worst

Readings: pbest is one of the best max(2, round(p N)). (2) is drawn in one go from the truncated
distribution. A full archive overwrites a random member, and shrinks by dropping its last ones. A
gain over a failed trial is infinite, and is left out of (5). The population is kept sorted. N_first
is the paper's 18 D where the budget allows, and at most 1.5 sqrt(budget).
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hpo.optimizers.base import Optimizer, Population, Steps
from hpo.optimizers.de import pull_inside
from hpo.optimizers.kernels import Array, clip, compiled

ENDED = -1.0


@dataclass(frozen=True, kw_only=True)
class LSHADE(Optimizer):
    """L-SHADE: adaptive differential evolution with a shrinking population."""

    history: int = 6
    pbest: float = 0.11
    archive: float = 2.6
    """The archive's capacity, as a multiple of the population's size."""
    redraw: bool = False
    """Draw a coordinate that leaves the box afresh, as minionpy does, and not as the paper does."""
    min_size: ClassVar[int] = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_count("history", 1)
        self.require(0, 1, "pbest")
        self.require(0, 100, "archive")

    def default_size(self, budget: int, dim: int) -> int:
        return min(18 * dim, round(1.5 * math.sqrt(budget)))

    def start(self, pop: Population, rng: np.random.Generator) -> Steps:
        n, dim = pop.x.shape
        yield rng.uniform(-1, 1, (n, dim))
        pop.x, pop.f = _best(pop.x, pop.f, n)
        pop.memory.update(
            history=np.full((self.history, 2), 0.5),  # M_CR, M_F
            slot=0,
            archive=np.zeros((int(self.archive * n + 0.5), dim)),
            archived=0,
            first_size=n,
        )

    def iterate(self, pop: Population, rng: np.random.Generator) -> Steps:
        x, f, memory = pop.x, pop.f, pop.memory
        history, archive, archived = memory["history"], memory["archive"], memory["archived"]
        n, dim = x.shape
        r, normal = rng.random((n, dim + 7)), rng.standard_normal(len(x))
        rates = np.empty((n, 2))  # CR, F
        y = _breed(x, archive, archived, history, self.pbest, self.redraw, r, normal, rates)
        if self.redraw:
            y = np.where(abs(y) > 1, rng.uniform(-1, 1, y.shape), y)
        y, fy = yield y

        memory["slot"] = _adapt(history, memory["slot"], rates, f, fy)
        archived = _select(x, f, y, fy, archive, archived, r)
        first = memory["first_size"]
        size = int(first + (self.min_size - first) * pop.progress + 0.5)  # (6)
        size = min(size, n)  # progress falls back when a study is extended
        pop.x, pop.f = _best(x, f, size)
        if size < n:
            memory["archive"] = archive = archive[: int(self.archive * size + 0.5)]
        memory["archived"] = min(archived, len(archive))


@compiled
def _breed(
    x: Array,
    archive: Array,
    archived: int,
    history: Array,
    p: float,
    redraw: bool,
    r: Array,
    normal: Array,
    rates: Array,
) -> Array:
    """Trial vectors. A row of r: D for crossover, slot, F, pbest, a, b, forced j, archive row."""
    n, dim = x.shape
    y, lowest = np.empty((n, dim)), np.empty(len(history))
    for slot in range(len(history)):
        lowest[slot] = math.atan(-history[slot, 1] / 0.1)  # the angle at which F is 0
    for i in range(n):
        slot = int(r[i, dim] * len(history))
        mean_cr, mean_f = history[slot, 0], history[slot, 1]
        rates[i, 0] = 0.0 if mean_cr == ENDED else clip(mean_cr + 0.1 * normal[i], 0.0, 1.0)  # (1)
        angle = math.pi / 2 - r[i, dim + 1] * (math.pi / 2 - lowest[slot])
        rates[i, 1] = min(mean_f + 0.1 * math.tan(angle), 1.0)  # (2)
    top = max(2, int(p * n + 0.5))
    for i in range(n):
        best, forced = int(r[i, dim + 2] * top), int(r[i, dim + 5] * dim)
        a, b = int(r[i, dim + 3] * (n - 1)), int(r[i, dim + 4] * (n + archived - 2))
        a += a >= i
        b += b >= min(i, a)
        b += b >= max(i, a)
        cr, weight = rates[i, 0], rates[i, 1]
        for j in range(dim):
            other = x[b, j] if b < n else archive[b - n, j]
            mutant = x[i, j] + weight * (x[best, j] - x[i, j] + x[a, j] - other)  # (3)
            mutant = mutant if redraw else pull_inside(mutant, x[i, j])
            y[i, j] = mutant if (r[i, j] < cr) | (j == forced) else x[i, j]  # (4)
    return y


@compiled
def _adapt(history: Array, slot: int, rates: Array, f: Array, fy: Array) -> int:
    """Write (5) into `slot`, if there was a success, and give the next slot."""
    cr1 = cr2 = f1 = f2 = 0.0
    for i in range(len(f)):
        gain = f[i] - fy[i]
        gain = gain if (gain > 0) & (gain < 1e300) else 0.0
        cr1, cr2 = cr1 + gain * rates[i, 0], cr2 + gain * rates[i, 0] ** 2
        f1, f2 = f1 + gain * rates[i, 1], f2 + gain * rates[i, 1] ** 2
    if f1 == 0:
        return slot
    history[slot, 0] = ENDED if history[slot, 0] == ENDED or cr1 == 0 else cr2 / cr1
    history[slot, 1] = f2 / f1
    return (slot + 1) % len(history)


@compiled
def _select(
    x: Array, f: Array, y: Array, fy: Array, archive: Array, archived: int, r: Array
) -> int:
    """The selection of (4), in place. Gives the new length of the archive."""
    for i in range(len(f)):
        if fy[i] < f[i] and len(archive):
            place = archived if archived < len(archive) else int(r[i, -1] * archived)
            archived = max(archived, place + 1)
            for j in range(x.shape[1]):
                archive[place, j] = x[i, j]
        if fy[i] <= f[i]:
            f[i] = fy[i]
            for j in range(x.shape[1]):
                x[i, j] = y[i, j]
    return archived


@compiled
def _best(x: Array, f: Array, size: int) -> tuple[Array, Array]:
    """The best rows in order. An insertion sort, because most rows keep their places."""
    order, values = np.empty(len(f), np.int64), np.empty(len(f))
    for i in range(len(f)):
        k = i
        while k > 0 and values[k - 1] > f[i]:
            order[k], values[k] = order[k - 1], values[k - 1]
            k -= 1
        order[k], values[k] = i, f[i]
    rows = np.empty((size, x.shape[1]))
    for k in range(size):
        for j in range(x.shape[1]):
            rows[k, j] = x[order[k], j]
    return rows, values[:size]
