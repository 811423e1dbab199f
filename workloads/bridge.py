"""A compiled time step of a three-phase bridge that feeds a three-wire R-L branch.

A leg has two pole voltages: `v_out` while its current flows out of the bridge (i > 0) and `v_in`
while it flows in, with `v_out <= v_in`. They differ only where a switch is open, so that a diode
must take the current. Between them the leg blocks. Solving for that gives true zero-current
intervals, where choosing a voltage by the sign of the current would chatter.
"""

import math

import numpy as np
from numpy.typing import NDArray

from hpo.caches import njit

Phases = NDArray[np.float64]


@njit()
def branch(resistance: float, inductance: float, dt: float) -> tuple[float, float]:
    """The coefficients `a` and `b` of the exact step i' = a·i + b·v at a constant voltage v."""
    a = math.exp(-resistance * dt / inductance)
    return a, (1 - a) / resistance


@njit(inline="always")
def step(i: Phases, v_out: Phases, v_in: Phases, e: Phases, a: float, b: float) -> None:
    """Advance the three currents `i` in place, against the source voltages `e`.

    With x = b·(star voltage), a new current is max(0, low − x) + min(0, high − x). Their sum
    falls with x and is linear between the six corners, so its zero is found exactly.
    """
    low = (
        a * i[0] + b * (v_out[0] - e[0]),
        a * i[1] + b * (v_out[1] - e[1]),
        a * i[2] + b * (v_out[2] - e[2]),
    )
    high = (
        a * i[0] + b * (v_in[0] - e[0]),
        a * i[1] + b * (v_in[1] - e[1]),
        a * i[2] + b * (v_in[2] - e[2]),
    )
    left, right, above, below = -math.inf, math.inf, 0.0, 0.0
    for corner in low + high:
        total = 0.0
        for k in range(3):
            total += max(0.0, low[k] - corner) + min(0.0, high[k] - corner)
        if total >= 0 and corner > left:
            left, above = corner, total
        if total <= 0 and corner < right:
            right, below = corner, total
    x = left if above == 0 else left + (right - left) * above / (above - below)
    for k in range(3):
        i[k] = max(0.0, low[k] - x) + min(0.0, high[k] - x)
