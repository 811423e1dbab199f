"""The inverter's simulated data set, with one window of the three phase currents per run."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..data.dataset import Array
from .circuit import CARRIER, MODES, Circuit, currents

Condition = Literal["nominal", "load", "modulation", "voltage", "frequency"]

SEED = 20_251
SETTLE = 0.06  # seconds discarded; under a fault the neutral point drifts on after them
SPREAD = 0.03  # voltage, load and capacitance differ by up to this share from run to run
# What a mixed condition changes, and its four levels. The loads are 25, 50, 75 and 100%.
LEVELS = {
    "load": ("resistance", (40.0, 20.0, 40 / 3, 10.0)),
    "modulation": ("modulation", (0.6, 0.7, 0.8, 0.9)),
    "voltage": ("voltage", (160.0, 560 / 3, 640 / 3, 240.0)),
    "frequency": ("frequency", (30.0, 40.0, 50.0, 60.0)),
}


@dataclass(frozen=True)
class Recorder:
    """A callable that simulates all runs of a fault mode, as (runs, 3, samples) in amperes."""

    runs: int
    samples: int
    rate: float
    condition: Condition = "nominal"
    snr: float | None = None

    def __call__(self, mode: str) -> Array:
        windows = [self._window(mode, run) for run in range(self.runs)]
        return np.array(windows, np.float32)

    def circuit(self, run: int) -> Circuit:
        """The circuit of a run, before its random deviations.

        Runs take the levels of a mixed condition in turn.
        """
        if self.condition == "nominal":
            return Circuit()
        name, levels = LEVELS[self.condition]
        return Circuit(**{name: levels[run % len(levels)]})

    def _window(self, mode: str, run: int) -> Array:
        rng = np.random.default_rng([SEED, MODES.index(mode), run])
        circuit = self.circuit(run)
        varied = {
            name: getattr(circuit, name) * rng.uniform(1 - SPREAD, 1 + SPREAD)
            for name in ("voltage", "resistance", "inductance", "capacitance")
        }
        circuit = circuit._replace(**varied, phase=rng.uniform(0, 2 * np.pi))
        start = SETTLE + rng.uniform(0, 1 / CARRIER)  # sampling is not tied to the carrier
        x = currents(circuit, mode, start, self.samples, self.rate)
        if self.snr is not None:
            x += rng.normal(0, np.sqrt(np.mean(x**2) / 10 ** (self.snr / 10)), x.shape)
        return x
