"""Statistics of signals in time and frequency, along the last axis. All are finite."""

import numpy as np

from ..data.dataset import Array


def ratio(top: Array, bottom: Array) -> Array:
    """Divide `top` by `bottom`, with 0 wherever `bottom` is 0."""
    return np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom != 0)


def moments(x: Array) -> dict[str, Array]:
    mean, square = x.mean(-1), np.square(x).mean(-1)
    centred = x - mean[..., None]
    deviation = np.sqrt(np.square(centred).mean(-1))
    z = ratio(centred, deviation[..., None])
    z2 = z * z
    return {
        "mean": mean,
        "rms": np.sqrt(square),
        "deviation": deviation,
        "skewness": (z2 * z).mean(-1),
        "kurtosis": (z2 * z2).mean(-1) - 3,
    }


def channel_names(names: tuple[str, ...], count: int) -> tuple[str, ...]:
    """A name per channel: the given names if they are all distinct, or else numbered ones."""
    return names if len(set(names)) == count else tuple(f"channel {k}" for k in range(count))
