"""The paper's min-max scaling of each window."""

import numpy as np

from ..data.dataset import Array


def to_unit_range(x: Array) -> Array:
    """Scale each window to [−1, 1], all channels together, so that a dead phase stays small."""
    low, high = x.min((1, 2), keepdims=True), x.max((1, 2), keepdims=True)
    return (2 * x - low - high) / np.where(high > low, high - low, 1)
