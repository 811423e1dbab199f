"""Code that cuts recordings into windows, in the same way for training and prediction."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.lib.stride_tricks import as_strided

from hpo.errors import InputError

from .dataset import Array, Index


def windows(recording: Array, window: int, stride: int) -> Array:
    """A view of (channels, length) as (windows, channels, window)."""
    (channels, length), (across, along) = recording.shape, recording.strides
    shape = (length - window) // stride + 1, channels, window
    return as_strided(
        recording, shape, (min(stride, length) * along, across, along), writeable=False
    )


@dataclass(frozen=True)
class SignalPreprocessor:
    """The first stage of a signal model, which cuts windows and extracts their features."""

    count: int
    """The number of channels."""
    window: int
    stride: int
    extractor: Callable[[Array], Array] | None = None
    names: tuple[str, ...] = ()
    chosen: tuple[int | str, ...] | None = None
    rates: tuple[float, ...] = ()

    examples: ClassVar[str] = "windows"

    @property
    def layout(self) -> dict[str, Any]:
        return {
            "count": self.count,
            "window": self.window,
            "names": list(self.names),
            "chosen": list(self.chosen or ()),
            "rates": list(self.rates),
        }

    def __call__(self, raw: Any) -> tuple[Array, Index]:
        """Return the model's inputs, and the recording that each of them came from.

        `raw` is (recordings, channels, length), or a list of (channels, length).
        """
        cut = [self._windows(recording) for recording in raw]
        if not cut:
            raise InputError("no recordings were given")
        x = np.concatenate(cut)
        items = np.repeat(np.arange(len(cut)), [len(part) for part in cut])
        return (x if self.extractor is None else self.extractor(x)), items

    def _windows(self, raw: Any) -> Array:
        recording = np.atleast_2d(np.asarray(raw, np.float32))
        if recording.shape[:-1] != (self.count,) or recording.shape[1] < self.window:
            raise InputError(
                f"the model takes recordings of {self.count} channels by at least {self.window} "
                f"samples, got {' by '.join(map(str, recording.shape))}"
            )
        if not np.isfinite(recording).all():
            raise InputError("a recording has missing or infinite values")
        return windows(recording, self.window, self.stride)
