"""A switching-level simulator of a two-level rectifier in closed loop.

A 25 Hz signal is injected into its d-axis current.

The circuit's values are the paper's Table 1. The controller's gains are assumed.
"""

import math

import numpy as np

from hpo.caches import njit

from ..bridge import branch, step
from ..data.dataset import Array

CLASSES = ("healthy", *(f"VT{k} open" for k in range(1, 7)))  # upper, then lower, of a, b and c
PEAK, OMEGA = 220 * math.sqrt(2), 2 * math.pi * 50
RESISTANCE, INDUCTANCE, CAPACITANCE, BUS = 0.5, 1e-3, 4e-3, 600.0
INJECTION = 5.0  # amperes, at half the grid's frequency
PERIOD, STEPS, SAMPLES = 1e-4, 50, 10  # the carrier's period, and the steps and samples in it
RATE, DURATION = SAMPLES / PERIOD, 0.1
NOISE = 0.1  # amperes


@njit()
def run(fault: int, peak: float, load: float, phase: float, periods: int) -> tuple[Array, Array]:
    """Simulate the rectifier from rest. `load` is in ohms; `phase` is the injection's at the start.

    Returns the three grid currents (into the rectifier), the bridge's DC current and the bus
    voltage, as means over each 10 µs; and each period's duty cycles.
    """
    dt = PERIOD / STEPS
    a, b = branch(RESISTANCE, INDUCTANCE, dt)
    trace, duties = np.zeros((5, periods * SAMPLES)), np.empty((periods, 3))
    i, old, e, v_out, v_in, u = np.zeros((6, 3))
    turns = np.array([np.exp(-2j * np.pi / 3 * k) for k in range(3)])
    tick, weight = np.exp(1j * OMEGA * dt), SAMPLES / STEPS
    bus, bus_sum, d_sum, q_sum = BUS, BUS**2 / load / (1.5 * peak), 0.0, 0.0
    for period in range(periods):
        angle = OMEGA * period * PERIOD
        current = -2 / 3 * (i[0] + i[1] * turns[2] + i[2] * turns[1]) * np.exp(-1j * angle)
        # The voltage loop is slow, or it would cancel the injection.
        bus_sum += 4 * (BUS - bus) * PERIOD
        wanted = 0.2 * (BUS - bus) + bus_sum + INJECTION * math.sin(angle / 2 + phase)
        error = wanted - current
        d_sum = min(max(d_sum + 1500 * error.real * PERIOD, -100.0), 100.0)
        q_sum = min(max(q_sum + 1500 * error.imag * PERIOD, -100.0), 100.0)
        command = peak - 1j * OMEGA * INDUCTANCE * current - 3 * error - complex(d_sum, q_sum)
        command *= np.exp(1j * (angle + OMEGA * PERIOD / 2))
        for k in range(3):
            u[k] = (command * turns[k]).real
        common = (max(u[0], u[1], u[2]) + min(u[0], u[1], u[2])) / 2
        for k in range(3):
            duties[period, k] = min(max(0.5 + (u[k] - common) / bus, 0.0), 1.0)

        grid = peak * np.exp(1j * (angle + OMEGA * dt / 2))
        for s in range(STEPS):
            for k in range(3):
                # The share of this step inside the centred pulse: edges fall between the steps.
                half = duties[period, k] * STEPS / 2
                on = max(min(s + 1, STEPS / 2 + half) - max(s, STEPS / 2 - half), 0.0)
                v_out[k] = 0.0 if fault == 2 * k + 1 else bus * on
                v_in[k] = bus if fault == 2 * k + 2 else bus * on
                e[k], old[k] = (grid * turns[k]).real, i[k]
            step(i, v_out, v_in, e, a, b)
            sample, dc = period * SAMPLES + s * SAMPLES // STEPS, 0.0
            for k in range(3):
                mean = (old[k] + i[k]) / 2
                dc -= mean * (v_out[k] if mean > 0 else v_in[k]) / bus
                trace[k, sample] -= mean * weight
            bus += (dc - bus / load) * dt / CAPACITANCE
            trace[3, sample] += dc * weight
            trace[4, sample] += bus * weight
            grid *= tick
    return trace, duties


def records(fault: int, count: int, load: float | None, locked: bool, triggered: bool) -> Array:
    """Simulate `count` noisy records of the DC current, once the controller has settled."""
    made, cycle, kept = [], round(1 / 25 / PERIOD), round(DURATION / PERIOD)
    for number in range(count):
        rng = np.random.default_rng([fault, number])
        peak, phase, delay = rng.uniform(0.97, 1.03), rng.uniform(0, 2 * np.pi), rng.integers(cycle)
        settling = cycle * (3 if load is None else 12) + (0 if triggered else delay)
        if locked:
            phase = 0.0
        trace, _ = run(fault, PEAK * peak, load or np.inf, phase, settling + kept)
        made.append(rng.normal(trace[3, -kept * SAMPLES :], NOISE))
    return np.array(made, np.float32)[:, None]
