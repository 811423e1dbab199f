"""General features of multi-channel windows from rotating machines and converters."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from ..data.dataset import Array
from .statistics import moments, ratio

BANDS = 6  # octaves, down from half the sampling rate
HARMONICS = (2, 3, 5, 7)
FINER = 4  # zero padding: a line between two bins then loses under 1% of its height


@dataclass(frozen=True)
class WindowFeatures:
    """An extractor of general time and frequency features from each channel of a window.

    They are moments, octave bands, the strongest spectral line with its harmonics and sidebands,
    and that line's size and phase against the next channel's.

    Nothing assumes a supply frequency, which under torque control moves with the load.
    """

    channels: tuple[str, ...]
    rate: float = 1.0

    def __call__(self, windows: Array) -> Array:
        return np.array([np.column_stack(list(self._each(w).values())).ravel() for w in windows])

    @property
    def names(self) -> list[str]:
        kinds = self._each(np.zeros((len(self.channels), 8)))
        return [f"{channel} {kind}" for channel in self.channels for kind in kinds]

    def _each(self, window: Array) -> dict[str, Array]:
        x = window.astype(float)
        count, length = x.shape
        found = moments(x)
        x -= found["mean"][:, None]
        found["crest factor"] = ratio(np.abs(x).max(1), found["deviation"])

        taper = np.hanning(length + 2)[1:-1]
        taper *= 2 / taper.sum()
        size = fft.next_fast_len(FINER * length, real=True)
        spectrum = fft.rfft(x * taper, size)
        height = np.abs(spectrum)
        power, last = np.square(height), height.shape[1] - 1
        for k in range(BANDS):
            band = power[:, (last >> k + 1) + 1 if k < BANDS - 1 else 0 : (last >> k) + 1]
            found[f"octave {BANDS - k} share"] = ratio(band.sum(1), power.sum(1))

        rows, peak = np.arange(count), height.argmax(1)
        line = height[rows, peak]
        found["line frequency"] = peak * self.rate / size
        found["line amplitude"] = line
        found["line to mean"] = ratio(line, np.abs(found["mean"]))
        for k in HARMONICS:
            near = (k * peak[:, None] + np.arange(-k, k + 1)).clip(0, last)
            inside = k * peak <= last
            found[f"harmonic {k}"] = ratio(height[rows[:, None], near].max(1), line) * inside

        sidebands = [_modulation(row, at, size, length) for row, at in zip(x, peak, strict=True)]
        depth, beat, swing = np.transpose(sidebands)
        found["modulation depth"] = depth
        found["modulation frequency"] = beat * self.rate
        found["phase swing"] = swing

        if count > 1:
            following = spectrum[np.roll(rows, -1), peak]
            cross = following * spectrum[rows, peak].conj()
            found["amplitude of next"] = ratio(np.abs(following), line)
            found["cosine to next"] = ratio(cross.real, np.abs(cross))
            found["sine to next"] = ratio(cross.imag, np.abs(cross))
        return found


def _modulation(x: Array, peak: int, size: int, length: int) -> tuple[float, float, float]:
    """The depth, frequency (per sample) and phase swing of the strongest beat on a line.

    Sidebands at f ± b are a beat at b. Demodulating finds them even where they lie within the
    line's own skirt.
    """
    period = round(size / max(peak, 1))
    cycles = length // period
    if cycles < 4:
        return 0.0, 0.0, 0.0
    mixed = x * np.exp(-2j * np.pi * peak / size * np.arange(length))
    # Means over one period, twice: that removes the harmonics and the line's mirror image.
    total = np.concatenate([[0], mixed.cumsum()])
    smooth = total[period:] - total[:-period]
    phasor = smooth[: (cycles - 1) * period].reshape(-1, period).mean(1)
    level = np.abs(phasor).mean()
    if level == 0:
        return 0.0, 0.0, 0.0
    parts = np.array([np.abs(phasor) / level, np.unwrap(np.angle(phasor))])
    time = np.linspace(-1, 1, len(phasor))
    parts -= parts.mean(1, keepdims=True) + np.outer(parts @ time / (time @ time), time)
    taper, padded = np.hanning(len(phasor) + 2)[1:-1], FINER * len(phasor)
    beats = np.abs(fft.rfft(parts * taper, padded)) * 2 / taper.sum()
    at = beats[0].argmax()
    return beats[0, at], at / padded / period, beats[1, at]
