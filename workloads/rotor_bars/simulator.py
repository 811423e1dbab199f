"""A simulator of a 7.5 kW induction motor with broken rotor bars, under direct torque control.

Broken bars raise the rotor's resistance along one axis. Vectors are complex, peak-valued and in
the stator's frame. The ratings are the paper's; circuit values and the controller are assumed.
"""

import math

import numpy as np

from hpo.caches import njit

from ..data.dataset import Array

CLASSES = ("healthy", "1 broken bar", "2 broken bars", "3 broken bars")
CHANNELS = ("Va", "Vb", "Vc", "Ia", "Ib", "Ic", "torque", "speed")
BARS, POLE_PAIRS = 28, 2
STATOR, ROTOR = 0.74, 1.2  # ohms
MUTUAL, SELF = 0.124, 0.127  # henries
INERTIA, FRICTION, LINK = 0.1, 0.005, 650.0
TORQUE, SPEED, FLUX = 49.0, 147.0, 0.98  # at full load, in N·m, rad/s and Wb
DT, SETTLING, DURATION = 25e-6, 1.0, 4.0
NOISE = np.array([1, 1, 1, 0.05, 0.05, 0.05, 0.2, 0.02])  # in the channels' units


def asymmetry(broken: int) -> float:
    """The relative rise of the rotor's resistance along the axis of the broken bars."""
    return 2 * broken / (BARS - 3 * broken)


@njit()
def run(
    delta: float,
    load: float,
    set_speed: float,
    angle: float,
    warmth: float,
    seconds: float,
    steps: int,
    supply: float = 0.0,
) -> Array:
    """Simulate the motor, and return the signals in `CHANNELS` as means over `steps` steps.

    `load` is in N·m, `angle` is the rotor's at the start, and `warmth` multiplies the resistances.
    With a `supply` above 0, a 50 Hz sine of that peak replaces the drive, and the speed is held.
    """
    trace = np.zeros((len(CHANNELS), round(seconds / DT) // steps))
    vectors = np.array([np.exp(1j * np.pi / 3 * k) for k in range(6)])
    determinant = SELF**2 - MUTUAL**2
    stator, rotor, axis = complex(FLUX), complex(FLUX * MUTUAL / SELF), np.exp(2j * angle)
    speed, integral, sector, push, ahead = set_speed, load + FRICTION * set_speed, 0, 0, 1
    for sample in range(trace.shape[1]):
        voltage, current, torques, speeds = 0j, 0j, 0.0, 0.0
        for n in range(sample * steps, (sample + 1) * steps):
            i_s = (SELF * stator - MUTUAL * rotor) * (1 / determinant)
            i_r = (SELF * rotor - MUTUAL * stator) * (1 / determinant)
            torque = 1.5 * POLE_PAIRS * (stator.conjugate() * i_s).imag
            if supply:
                u = supply * np.exp(1j * np.pi * (100 * DT * (n + 0.5) + 0.5))
            else:
                integral = min(max(integral + 20 * (set_speed - speed) * DT, -100.0), 100.0)
                error = min(max(2 * (set_speed - speed) + integral, -100.0), 100.0) - torque
                if abs(error) > 1:
                    push = 1 if error > 0 else -1
                elif error * push < 0:
                    push = 0
                size = stator.real**2 + stator.imag**2
                if not (FLUX - 0.01) ** 2 <= size <= (FLUX + 0.01) ** 2:
                    ahead = 1 if size < FLUX**2 else 2
                seen = stator * vectors[sector].conjugate()  # within 30° of its sector's middle?
                if abs(seen.imag) * math.sqrt(3) > seen.real:
                    sector = (sector + (1 if seen.imag > 0 else 5)) % 6
                u = abs(push) * 2 / 3 * LINK * vectors[(sector + push * ahead) % 6]
                speed += (torque - load - FRICTION * speed) * (DT / INERTIA)
            turn = POLE_PAIRS * speed * DT  # a hundredth of a radian: a series gives exp(j·turn)
            rotation = complex(1 - turn**2 / 2 + turn**4 / 24, turn - turn**3 * (1 / 6))
            drop = (1 + delta / 2) * i_r + delta / 2 * axis * i_r.conjugate()
            stator += (u - STATOR * warmth * i_s) * DT
            rotor = (rotor - ROTOR * warmth * DT * drop) * rotation
            axis *= rotation * rotation
            voltage, current = voltage + u, current + i_s
            torques, speeds = torques + torque, speeds + speed
        for k in range(3):
            trace[k, sample] = (voltage * vectors[-2 * k]).real / steps
            trace[3 + k, sample] = (current * vectors[-2 * k]).real / steps
        trace[6, sample], trace[7, sample] = torques / steps, speeds / steps
    return trace


def record(broken: int, percent: int, rng: np.random.Generator, rate: float) -> Array:
    """Simulate one noisy run, after it has settled. Even a healthy rotor is slightly asymmetric."""
    trace = run(
        asymmetry(broken) + rng.uniform(0, 0.01),
        TORQUE * max(percent + rng.uniform(-2, 2), 0) / 100,
        SPEED * rng.uniform(0.99, 1.01),
        rng.uniform(0, 2 * np.pi),
        rng.uniform(0.95, 1.05),
        SETTLING + DURATION,
        round(1 / rate / DT),
        0.0,
    )[:, round(SETTLING * rate) :]
    return rng.normal(trace, NOISE[:, None]).astype(np.float32)


def records(case: tuple[int, int], count: int, rate: float) -> Array:
    """Simulate `count` runs of `case`, a number of broken bars and a load in percent."""
    return np.array([record(*case, np.random.default_rng([*case, k]), rate) for k in range(count)])
