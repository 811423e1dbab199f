"""A plug-in optimizer: Jaya (Rao, 2016) moves toward the best point and away from the worst.

hpo check examples/jaya.py:Jaya
hpo run --problem cec2020/d10 --optimizer examples/jaya.py:Jaya,ihba,lshade --budget 15000
"""

from dataclasses import dataclass

import hpo


@dataclass(frozen=True)
class Jaya(hpo.Optimizer):
    def iterate(self, pop, rng):
        r1, r2 = rng.random((2, *pop.x.shape))
        worst = pop.x[pop.f.argmax()]
        tried = yield pop.x + r1 * (pop.best - abs(pop.x)) - r2 * (worst - abs(pop.x))
        pop.keep_better(tried)
