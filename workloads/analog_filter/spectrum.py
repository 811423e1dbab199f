"""The feature extractor that makes ATFCNN's time-frequency input."""

import numpy as np

from ..data.dataset import Array


def spliced(x: Array) -> Array:
    """Each channel's samples, followed by the magnitudes of its Fourier transform."""
    length = x.shape[-1]
    spectrum = np.abs(np.fft.rfft(x.astype(float), norm="ortho"))[..., : length // 2]
    return np.concatenate([x, spectrum], axis=-1, dtype=np.float32)
