"""A Monte Carlo simulator of the four-op-amp biquad high-pass filter, with ideal op-amps.

Every op-amp has its + input grounded. From − input to output they join n1 → bp, n2 → lp,
n3 → inv and n4 → out.
"""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from ..data.dataset import Array

Tolerances = Literal["gaussian", "uniform"]

# Name: (nominal ohms or farads, one node, the other node)
PARTS = {
    "R1": (6.2e3, "n1", "bp"),
    "R2": (6.2e3, "inv", "n1"),
    "R3": (6.2e3, "in", "n1"),
    "R4": (1.6e3, "bp", "n2"),
    "R5": (5.1e3, "lp", "n3"),
    "R6": (5.1e3, "n3", "inv"),
    "R7": (10e3, "bp", "n4"),
    "R8": (10e3, "in", "n4"),
    "R9": (10e3, "inv", "n4"),
    "R10": (10e3, "n4", "out"),
    "C1": (5e-9, "n1", "bp"),
    "C2": (5e-9, "n2", "lp"),
}
TOLERANCE = {"R": 0.05, "C": 0.10}
FAULTS: dict[str, dict[str, float]] = {
    "F0 healthy": {},
    "F1 C1 low": {"C1": 3e-9},
    "F2 C2 low": {"C2": 3e-9},
    "F3 R1 high": {"R1": 7.44e3},
    "F4 R2 high": {"R2": 7.44e3},
    "F5 R3 high": {"R3": 7.44e3},
    "F6 R4 high": {"R4": 1.92e3},
}
# The pulse starts between two samples, so that none lies on an edge.
VOLTS, START, WIDTH = 5.0, 0.5e-6, 10e-6


def draw(
    fault: Mapping[str, float], runs: int, law: Tolerances, rng: np.random.Generator
) -> dict[str, Array]:
    """Draw each part's value for each run, within its tolerance.

    A Gaussian tolerance is 3σ. The faulty part varies too.
    """
    shape = (runs, len(PARTS))
    deviations = rng.uniform(-1, 1, shape) if law == "uniform" else rng.normal(0, 1 / 3, shape)
    return {
        name: fault.get(name, nominal) * (1 + TOLERANCE[name[0]] * deviation)
        for (name, (nominal, *_)), deviation in zip(PARTS.items(), deviations.T, strict=True)
    }


def pulse_response(values: Mapping[str, Array], times: Array) -> Array:
    """The filter's output voltage after one input pulse, as (runs, times).

    It is computed in closed form from H(s) = −g + (b1·s + b0) / (s² + a1·s + a0).
    """
    r1, r2, r3, r4, r5, r6, r7, r8, r9, r10, c1, c2 = (values[name][:, None] for name in PARTS)
    k, g = r6 / (r5 * r4 * c2), r10 / r8
    a1, a0 = 1 / (r1 * c1), k / (r2 * c1)
    b1, b0 = r10 / (r7 * r3 * c1), r10 * k / (r9 * r3 * c1)
    root = np.sqrt(a1**2 / 4 - a0 + 0j)
    poles = -a1 / 2 + root, -a1 / 2 - root

    def step(t: Array) -> Array:
        modes = [(b1 * p + b0) / (p * (p - q)) * np.exp(p * t) for p, q in (poles, poles[::-1])]
        return np.where(t >= 0, b0 / a0 - g + (modes[0] + modes[1]).real, 0)

    return VOLTS * (step(times - START) - step(times - START - WIDTH))
