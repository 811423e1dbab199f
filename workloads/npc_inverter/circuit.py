"""A switching-level model of the three-level NPC inverter with open switches, compiled.

Open-loop carrier PWM drives a star-connected R-L load. A leg is commanded to P (S1 and S2 on),
O (S2, S3) or N (S3, S4). An open switch loses its gate; its diode still conducts.
"""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from hpo.caches import njit

from .. import bridge
from ..data.dataset import Array

DT, CARRIER = 2e-6, 5e3  # seconds, hertz
BALANCING = 1e3  # ohms across the neutral point
SWITCHES = tuple(f"S{phase}{number}" for phase in "abc" for number in (1, 2, 3, 4))


class Circuit(NamedTuple):
    """The inverter's circuit values and operating point, in SI units.

    The paper's parameter table was not available, so these values are assumed.
    """

    voltage: float = 200.0
    modulation: float = 0.8
    frequency: float = 50.0
    resistance: float = 10.0
    inductance: float = 5e-3
    capacitance: float = 2.2e-3
    phase: float = 0.0
    """Of phase a's reference at time 0."""


def _pairs(*numbers: tuple[int, int]) -> list[str]:
    return [f"S{phase}{a}+S{phase}{b}" for phase in "abc" for a, b in numbers]


# S1 conducts only through S2, and S4 through S3. So S1+S2 gives the currents of S2 alone, and
# S3+S4 those of S3: the default classes leave these six same-half pairs out.
DISTINCT = ("healthy", *SWITCHES, *_pairs((1, 4), (2, 3)))
MODES = (
    *DISTINCT,
    *_pairs((1, 2), (3, 4)),
    *(f"{a}+{b}" for a, b in combinations(SWITCHES, 2) if a[1] != b[1]),
)


def currents(circuit: Circuit, mode: str, settle: float, samples: int, rate: float) -> Array:
    """Simulate the three phase currents, as (3, samples), from `settle` seconds after the start.

    The circuit starts at rest.
    """
    working = np.array([switch not in mode.split("+") for switch in SWITCHES]).reshape(3, 4)
    values = Circuit(*map(float, circuit))
    return _run(*values, working, round(settle / DT), samples, round(1 / (rate * DT)))


@njit(error_model="numpy")
def _run(
    voltage: float,
    modulation: float,
    frequency: float,
    resistance: float,
    inductance: float,
    capacitance: float,
    phase: float,
    working: Array,
    skip: int,
    samples: int,
    every: int,
) -> Array:
    a, b = bridge.branch(resistance, inductance, DT)
    # Per phase and command (N, O, P): the level reached by current that flows out, and in.
    level_out, level_in = np.empty((2, 3, 3), np.int64)
    for k in range(3):
        for command in range(3):
            s1, s2 = working[k, 0] and command == 2, working[k, 1] and command >= 1
            s3, s4 = working[k, 2] and command <= 1, working[k, 3] and command == 0
            level_out[k, command] = 2 if s1 and s2 else 1 if s2 else 0
            level_in[k, command] = 0 if s3 and s4 else 1 if s3 else 2

    period, angle = round(1 / (CARRIER * DT)), 2 * math.pi * frequency * DT
    carrier = 1 - np.abs(2 * (np.arange(period) + 0.5) / period - 1)
    # Phasors of the references at the middle of a step, turned on by one product per step.
    reference = modulation * np.exp(1j * (phase + angle / 2 - 2 * math.pi / 3 * np.arange(3)))
    turn = complex(math.cos(angle), math.sin(angle))
    i, v_out, v_in, e, levels = np.zeros((5, 3))
    out, imbalance = np.empty((3, samples)), 0.0  # upper minus lower capacitor voltage
    tick, due = 0, skip
    for sample in range(samples):
        for _ in range(due):
            levels[0], levels[2] = (imbalance - voltage) / 2, (imbalance + voltage) / 2
            neutral = 0.0
            for k in range(3):
                wanted = reference[k].imag
                reference[k] *= turn
                command = int(wanted > carrier[tick]) + int(wanted > carrier[tick] - 1)
                leaving, entering = level_out[k, command], level_in[k, command]
                v_out[k], v_in[k] = levels[leaving], levels[entering]
                if (leaving if i[k] > 0 else entering) == 1:
                    neutral += i[k]
            bridge.step(i, v_out, v_in, e, a, b)
            imbalance += (neutral - imbalance / BALANCING) * (DT / capacitance)
            tick = tick + 1 if tick + 1 < period else 0
        out[:, sample], due = i, every
    return out
