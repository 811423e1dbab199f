"""An averaged simulator of a battery charger and the temperatures of its six MOSFETs.

The charger is a diode bridge, a boost stage and an LLC stage. The paper gives the voltages and the
current of 4 A. Every other value is assumed.
"""

import math

import numpy as np

from hpo.caches import njit

from ..data.dataset import Array
from .features import CHANNELS, CURRENT

MOSFETS = ("S0", "S0*", "S1", "S1*", "S2", "S2*")  # parallel pairs: boost, and the LLC's two arms
# The paper's Table 2 lists S1 + S2 as both 11 and 13; the combination that it lacks is 13 here.
OPEN = {
    **{code: (name,) for code, name in enumerate(MOSFETS, 1)},
    7: ("S0", "S0*"),
    8: ("S1", "S1*"),
    9: ("S2", "S2*"),
    10: ("S1", "S2*"),
    11: ("S1", "S2"),
    12: ("S1*", "S2"),
    13: ("S1*", "S2*"),
}
CLASSES = (
    "normal",
    *(f"{' + '.join(names)} open" for names in OPEN.values()),
    "Db open",
    "D3 or D4 open",
    "D3 + D4 open",
    "D3 or D4 shorted",
    "D3 + D4 shorted",
    *(f"phase {phase} lost" for phase in "ABC"),
    "primary short",
    "ageing",
)
NO_BOOST, NO_ARM_1, NO_ARM_2, DB_OPEN, HALF_WAVE, NO_OUTPUT = 7, 8, 9, 14, 15, 16
ONE_SHORT, TWO_SHORT, PHASE_A, PRIMARY_SHORT, AGEING = 17, 18, 19, 22, 23

DT, RATE, LENGTH = 5e-6, 20_000.0, 400
STEPS = 10  # per sample
BEFORE, AFTER, STEADY = 4000, 6000, 2000  # samples before the fault, after it, and to average over
THERMAL_RATE, THERMAL_TIME, RISE = 20.0, 10.0, 10.0  # Hz, s, K
BUS, CLAMP, SWITCHING = 700.0, 750.0, 1e-5  # volts, and the boost stage's period
# Boost inductor and its resistance, bus capacitor, the LLC's equivalent L and R, output capacitor.
PARTS = np.array([2e-3, 0.3, 940e-6, 0.1e-3, 0.5, 2.2e-3])
FORWARD, REVERSE = 0.5, 50.0  # ohms to the battery; a limiter holds back current from it
WINDING = (1e-3, 0.2)  # what a shorted output diode puts across the output, in henries and ohms
MAGNETISING, DRIVE = 0.2, 0.1  # shares of an arm's loss that remain without load, and undriven
HOTTEST = 8.0  # times the healthy loss; protection allows no more
NOISE = (0.02, 0.1, 0.5)  # amperes, kelvins, volts
TRACED = ("iA", "iB", "iC", "io", "uA", "uo", "v_r", "i_b", "v_b", "i_r", "D", "M")


@njit()
def run(code: int, grid: float, output: float, angle: float, parts: Array, aged: Array) -> Array:
    """Simulate one run of the state `code`, and return the signals in `TRACED`.

    At sample `BEFORE` the fault sets in; if it is ageing, `parts` become `aged`. `grid` is the
    phase voltage's RMS, `output` the charging voltage, and `angle` the grid's phase.
    """
    trace, u = np.zeros((len(TRACED), BEFORE + AFTER)), np.empty(3)
    battery, v_o, v_b, i_r, i_short = output - FORWARD * CURRENT, output, BUS, CURRENT, 0.0
    i_b = bus_sum = output * CURRENT / (2.34 * grid)
    gain_sum = (output + parts[4] * CURRENT) / BUS
    vector, tick = math.sqrt(2) * grid * np.exp(1j * angle), np.exp(2j * np.pi * 50 * DT)
    turn = np.exp(-2j * np.pi / 3)
    for n in range((BEFORE + AFTER) * STEPS):
        fault = code if n >= BEFORE * STEPS else 0
        p = aged if fault == AGEING else parts
        u[0], u[1], u[2] = vector.real, (vector * turn).real, (vector * turn * turn).real
        vector *= tick
        top = bottom = int(fault == PHASE_A)
        for k in range(3):
            if fault != PHASE_A + k:
                top, bottom = k if u[k] > u[top] else top, k if u[k] < u[bottom] else bottom
        v_r = u[top] - u[bottom]
        i_o = (v_o - battery) / (FORWARD if v_o > battery else REVERSE)

        bus_sum = min(max(bus_sum + 2 * (BUS - v_b) * DT, 0.0), 10.0)
        wanted = min(max(0.05 * (BUS - v_b) + bus_sum, 0.0), 10.0)
        duty = min(max(1 - (v_r - 20 * (wanted - i_b)) / v_b, 0.0), 0.9) if wanted else 0.0
        gain = gain_sum = min(max(gain_sum + 300 / BUS * (CURRENT - i_o) * DT, 0.0), 0.457)
        if fault in (NO_BOOST, PRIMARY_SHORT):
            duty = 1.0 if fault == PRIMARY_SHORT else 0.0
        if fault in (NO_ARM_1, NO_ARM_2, ONE_SHORT, TWO_SHORT):
            gain = 0.0
        if n % STEPS == 0:
            column = trace[:, n // STEPS]
            column[top] += i_b
            column[bottom] -= i_b
            for k, value in enumerate((i_o, u[0], v_o, v_r, i_b, v_b, i_r, duty, gain)):
                column[3 + k] = value

        beyond = CLAMP if fault == DB_OPEN else v_b
        # Even if the current falls to 0 in each period, its pulses have this mean.
        pulses = v_r * duty * SWITCHING / (2 * p[0]) * duty / max(duty, 1 - v_r / beyond, 1e-9)
        i_b = max(i_b + (v_r - p[1] * i_b - (1 - duty) * beyond) * DT / p[0], pulses)
        resistance = p[4] * (4 if fault == HALF_WAVE else 1)
        i_r = max(i_r + (gain * v_b - v_o - resistance * i_r) * DT / p[3], 0.0)
        if fault in (NO_OUTPUT, ONE_SHORT, TWO_SHORT):
            i_r = 0.0
        if fault in (ONE_SHORT, TWO_SHORT):  # two windings in parallel halve L and R
            i_short += ((fault - NO_OUTPUT) * v_o - WINDING[1] * i_short) * DT / WINDING[0]
        v_b += ((1 - duty) * i_b * (fault != DB_OPEN) - gain * i_r) * DT / p[2]
        v_o += (i_r - i_o - i_short) * DT / p[5]
    return trace


def losses(code: int, trace: Array, resistance: float = 1.0) -> Array:
    """Each MOSFET's steady loss after the fault, as a multiple of its loss before."""
    if code == PRIMARY_SHORT:  # the protection trips
        return np.zeros(len(MOSFETS))
    signal = dict(zip(TRACED, trace, strict=True))
    conducted = np.array([signal["D"] * signal["i_b"] ** 2, signal["i_r"] ** 2])
    boost, llc = conducted[:, -STEADY:].mean(1) / conducted[:, BEFORE - STEADY : BEFORE].mean(1)
    llc = (1 - MAGNETISING) * llc + MAGNETISING if signal["M"][-1] else DRIVE
    working = np.array([name not in OPEN.get(code, ()) for name in MOSFETS]).reshape(3, 2)
    # A MOSFET alone carries twice the current.
    each = np.array([[boost], [llc], [llc]]) * np.where(working.all(1, keepdims=True), 1, 4)
    return np.minimum(resistance * each * working, HOTTEST).ravel()


def temperatures(ambient: float, rises: Array, loss: Array) -> Array:
    """The MOSFETs' temperatures after the fault, in °C.

    Each is a first-order response from its healthy rise above the ambient to `loss` times that
    rise.
    """
    left = np.exp(-np.arange(LENGTH) / THERMAL_RATE / THERMAL_TIME)
    return ambient + rises[:, None] * (loss[:, None] + (1 - loss[:, None]) * left)


def records(code: int, count: int) -> Array:
    """Simulate `count` noisy records of `CHANNELS`, each starting at the instant of the fault.

    Currents and voltages cover 20 ms. In that time a temperature hardly moves, so those cover 20 s.
    """
    made = np.empty((count, len(CHANNELS), LENGTH), np.float32)
    for number, record in enumerate(made):
        rng = np.random.default_rng([code, number])
        grid, output, angle = (
            rng.uniform(187, 264),
            rng.uniform(198, 286),
            rng.uniform(0, 2 * np.pi),
        )
        parts = PARTS * rng.uniform(0.95, 1.05, len(PARTS))
        r, c = (rng.uniform(1.5, 2), rng.uniform(0.6, 0.8)) if code == AGEING else (1.0, 1.0)
        trace = run(code, grid, output, angle, parts, parts * [1, r, c, 1, r, c])
        rises = RISE * rng.uniform(0.9, 1.1, len(MOSFETS))
        heat = temperatures(rng.uniform(20, 40), rises, losses(code, trace, r))
        fast = trace[:, BEFORE : BEFORE + LENGTH]
        clean = np.vstack([fast[:4], heat, fast[4:6]])
        record[:] = rng.normal(clean, np.repeat(NOISE, (4, 6, 2))[:, None])
    return made
