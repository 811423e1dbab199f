"""Checks of the signals that callers pass in, since the compiled code trusts its input."""

from typing import Any

import numpy as np

from hpo.errors import InputError

from ..data.dataset import Array


def signal(x: Any) -> Array:
    """Check that `x` is one finite, real signal, and return a float64 copy of it."""
    x = np.asarray(x)
    if x.ndim != 1 or not x.size or x.dtype.kind not in "biuf":
        raise InputError(f"expected one signal of real numbers, got {x.dtype} of shape {x.shape}")
    x = x.astype(np.float64)
    if not np.isfinite(x).all():
        raise InputError(f"sample {np.isfinite(x).argmin()} of the signal is not a finite number")
    return x
