"""Mapping between the cube and real bounds. Every driver uses it, so their trials are equal."""

import numpy as np

from hpo.optimizers.kernels import Array, compiled


@compiled
def to_bounds(x: Array, low: Array, high: Array) -> Array:
    """Rows of the cube as points in [low, high]. The faces map exactly to the bounds."""
    points = np.empty(x.shape)
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            a, b = low[j], high[j]
            point = (0.5 * a + 0.5 * b) + (0.5 * b - 0.5 * a) * x[i, j]
            point = a if (x[i, j] <= -1) | (point < a) else point
            points[i, j] = b if (x[i, j] >= 1) | (point > b) else point
    return points


def to_cube(points: Array, low: Array, high: Array) -> Array:
    """The inverse of `to_bounds`, up to rounding. Points outside the bounds land on a face."""
    half = 0.5 * high - 0.5 * low
    return np.clip((points - (0.5 * low + 0.5 * high)) / np.where(half > 0, half, np.inf), -1, 1)
