"""The wavelet packet transform, which the charging-module paper uses as a baseline."""

from typing import Any

import numpy as np

from hpo.errors import InputError, whole

from ..data.dataset import Array

_ROOT = np.sqrt(3)
# Daubechies, 4 taps.
LOW = np.array([1 + _ROOT, 3 + _ROOT, 3 - _ROOT, 1 - _ROOT]) / (4 * np.sqrt(2))
HIGH = LOW[::-1] * [1, -1, 1, -1]


def wavelet_packets(x: Any, levels: int = 3) -> Array:
    """Transform signals (..., time) into wavelet packet coefficients (..., 2**levels, time).

    The bands are in order from low to high.

    The transform is periodic and keeps the energy. Zeros fill up a length that is no multiple of
    2**levels.
    """
    x, bands = np.asarray(x, float), 2 ** whole("levels", levels, 1, 16)
    if not (x.ndim and x.size and np.isfinite(x).all()):
        raise InputError("expected signals of finite numbers")
    nodes = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % bands)])[..., None, :]
    for _ in range(levels):
        taps = np.stack([np.roll(nodes, -k, -1)[..., ::2] for k in range(len(LOW))], -1)
        halves = np.stack([taps @ LOW, taps @ HIGH], -2)
        # Every second band was mirrored when it was thinned out.
        halves[..., 1::2, :, :] = halves[..., 1::2, ::-1, :]
        nodes = halves.reshape(*x.shape[:-1], -1, halves.shape[-1])
    return nodes
