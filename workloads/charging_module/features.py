"""The charging module's features: sample entropies of six IMFs of each normalised channel.

The paper calls this method SN-EMD-SSEE.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..data.dataset import Array
from ..signals.decomposition import Method, decompose
from ..signals.entropy import sample_entropy
from ..signals.statistics import ratio
from ..signals.wavelets import wavelet_packets

Kind = Literal["extended", "paper", "wavelet"]

# The two voltages serve only to normalise the input currents.
CHANNELS = ("iA", "iB", "iC", "io", "T0", "T0*", "T1", "T1*", "T2", "T2*", "uA", "uo")
CURRENT = 4.0  # amperes: the charging current's set point
IMFS, TOLERANCE, LEVELS = 6, 0.1, 3


def normalised(window: Array) -> Array:
    """Normalise a window by its operating point (Eqs. 1 to 3). Its rows follow `CHANNELS`.

    Eq. 1 takes the output's voltage at the start and the set point of its current, since several
    faults drive both to 0.
    """
    grid, output = np.sqrt(np.square(window[10]).mean()), window[11, 0]
    pairs = window[4:10].reshape(3, 2, -1)
    heat = ratio(pairs, pairs.mean(1, keepdims=True)).reshape(6, -1)
    return np.vstack([window[:3] * ratio(3 * grid, output * CURRENT), window[3] / CURRENT, heat])


@dataclass(frozen=True)
class StateFeatures:
    """The extractor that turns windows into the charging module's features.

    Channels named as in `CHANNELS` are normalised first. Any others are taken as they are.
    """

    channels: tuple[str, ...]
    kind: Kind = "extended"
    decomposition: Method = "emd"

    def __call__(self, windows: Array) -> Array:
        return np.array([self._features(window).ravel() for window in windows.astype(float)])

    def _features(self, window: Array) -> Array:
        signals = levels = window
        if self._known:
            window = window[[self.channels.index(name) for name in CHANNELS]]
            signals = normalised(window)
            # Divided by their mean, two temperatures hide what they do together.
            levels = np.vstack([signals[:4], window[4:10]])
        if self.kind == "wavelet":
            energy = np.square(wavelet_packets(signals, LEVELS)).sum(-1)
            found = np.log(ratio(energy, energy.sum(1, keepdims=True)) + 1e-12)
        else:
            modes = (decompose(signal, IMFS, self.decomposition)[:-1] for signal in signals)
            found = np.array([[sample_entropy(imf, 2, TOLERANCE) for imf in m] for m in modes])
        if self.kind == "paper":
            return found
        # Entropies are blind to size, sign and trend.
        time = np.linspace(-0.5, 0.5, levels.shape[1])
        slope = (levels * time).sum(1) / (time @ time)
        return np.column_stack([found, levels.mean(1), slope, levels.std(1)])

    @property
    def _known(self) -> bool:
        return set(self.channels) == set(CHANNELS)

    @property
    def names(self) -> list[str]:
        kinds = [f"IMF{k + 1} entropy" for k in range(IMFS)]
        if self.kind == "wavelet":
            kinds = [f"band {k + 1} energy" for k in range(2**LEVELS)]
        if self.kind != "paper":
            kinds += ["mean", "slope", "deviation"]
        channels = CHANNELS[:10] if self._known else self.channels
        return [f"{channel} {kind}" for channel in channels for kind in kinds]
