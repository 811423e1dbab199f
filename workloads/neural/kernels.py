"""Compiled loops that fuse several element-wise layers into one pass over memory.

Arrays are float32 and (time, columns), with a column per example and channel, so that the inner
loop is long whatever the channel count. An array of no rows stands for one that is not wanted.
"""

from typing import Any

import numpy as np

from hpo.caches import njit

from ..data.dataset import Array

ZERO = np.float32(0)
compiled = njit(error_model="numpy")


@compiled
def _per_column(values: Array, columns: int) -> Array:
    out = np.empty((columns // len(values), len(values)), np.float32)
    for example in range(len(out)):  # numba's broadcasting divides for every element
        for channel in range(len(values)):
            out[example, channel] = values[channel]
    return out.ravel()


@compiled
def _larger(a: Any, b: Any) -> Any:
    """The larger of `a` and `b`, in one vector instruction unlike `max`. A NaN in `a` is kept."""
    return b if a < b else a


@compiled
def moments(u: Array, channels: int) -> tuple[Array, Array]:
    """The mean and the biased variance of each channel."""
    steps, columns = u.shape
    first, second = np.zeros(columns), np.zeros(columns)
    for t in range(steps):
        for i in range(columns):
            value = np.float64(u[t, i])
            first[i] += value
            second[i] += value * value
    count = u.size // channels
    mean = first.reshape(-1, channels).sum(0) / count
    return mean, np.maximum(second.reshape(-1, channels).sum(0) / count - mean * mean, 0)


@compiled
def norm_relu(u: Array, mean: Array, gain: Array, shift: Array, h: Array, pooled: Array) -> None:
    """Fill `h` with relu((u − mean)·gain + shift), and `pooled` with its mean over time."""
    steps, columns = u.shape
    m, a, b = _per_column(mean, columns), _per_column(gain, columns), _per_column(shift, columns)
    pooled[:] = 0
    spare = np.empty(columns, np.float32)
    for t in range(steps):
        row = h[t] if len(h) else spare
        for i in range(columns):
            row[i] = _larger((u[t, i] - m[i]) * a[i] + b[i], ZERO)
            pooled[i] += row[i]
    pooled /= steps


@compiled
def norm_relu_back(
    u: Array,
    mean: Array,
    inverse: Array,
    gain: Array,
    shift: Array,
    dh: Array,
    dpooled: Array,
    du: Array,
) -> tuple[Array, Array]:
    """The backward pass of `norm_relu`, where `inverse` is 1/σ.

    It fills `du`, and returns the gradients of the weight and the bias.
    """
    steps, columns = u.shape
    m, a, b = _per_column(mean, columns), _per_column(gain, columns), _per_column(shift, columns)
    each = dpooled / np.float32(steps)
    none = np.zeros(columns, np.float32)
    plain, weighted = none.copy(), none.copy()
    for t in range(steps):
        row = dh[t] if len(dh) else none
        for i in range(columns):
            centred, arriving = u[t, i] - m[i], row[i] + each[i]
            g = arriving if centred * a[i] + b[i] > 0 else ZERO
            plain[i] += g
            weighted[i] += g * centred
    dbias = plain.reshape(-1, len(mean)).sum(0)
    dweight = (weighted.reshape(-1, len(mean)).sum(0) * inverse).astype(np.float32)
    count = u.size // len(mean)
    offset = _per_column(dbias / count, columns)
    slope = _per_column(dweight * inverse / count, columns)
    for t in range(steps):
        row = dh[t] if len(dh) else none
        for i in range(columns):
            centred, arriving = u[t, i] - m[i], row[i] + each[i]
            g = arriving if centred * a[i] + b[i] > 0 else ZERO
            du[t, i] = a[i] * (g - offset[i] - centred * slope[i])
    return dweight, dbias


@compiled
def relu_pool(u: Array, bias: Array, p: Array, mean: Array, peak: Array) -> Array:
    """Fill `p` with relu(u + bias) max-pooled in pairs, and `mean` and `peak` with those over time.

    Returns the time of each peak.
    """
    steps, columns = p.shape
    b, when = _per_column(bias, columns), np.zeros(columns, np.float32)
    mean[:] = 0
    peak[:] = 0
    for t in range(steps):
        even, odd, row, now = u[2 * t], u[2 * t + 1], p[t], np.float32(t)
        for i in range(columns):
            row[i] = _larger(_larger(even[i], odd[i]) + b[i], ZERO)
        for i in range(columns):
            when[i] = _larger(when[i], now * np.float32(row[i] > peak[i]))
        for i in range(columns):
            mean[i] += row[i]
            peak[i] = _larger(row[i], peak[i])
    mean *= np.float32(1 / steps)
    return when


@compiled
def relu_pool_back(
    u: Array, p: Array, when: Array, dp: Array, dmean: Array, dpeak: Array, du: Array
) -> Array:
    """The backward pass of `relu_pool`. It fills `du`, and returns its sum over time."""
    steps, columns = p.shape
    each = dmean / np.float32(steps)
    g, total = np.empty_like(each), np.zeros_like(each)
    for t in range(steps):
        for i in range(columns):
            arriving = dp[t, i] + each[i] + dpeak[i] * np.float32(when[i] == np.float32(t))
            g[i] = arriving if p[t, i] > 0 else ZERO
            total[i] += g[i]
        for i in range(columns):
            du[2 * t, i] = g[i] * np.float32(u[2 * t, i] >= u[2 * t + 1, i])
        for i in range(columns):
            du[2 * t + 1, i] = g[i] - du[2 * t, i]
    du[2 * steps :] = 0
    return total


@compiled
def gate_drop(p: Array, gate: Array, draws: Array, least: int, out: Array) -> None:
    """Fill `out` with `p` times `gate` where `draws >= least`, and with zeros elsewhere.

    `p` is (time, batch, channels), and `out` is (batch, time, channels).
    """
    batch, steps, channels = out.shape
    for b in range(batch):
        for t in range(steps):
            for c in range(channels):
                kept = np.float32(draws[b, t, c] >= np.uint16(least))
                out[b, t, c] = p[t, b, c] * gate[b, c] * kept


@compiled
def gate_drop_back(
    p: Array, gate: Array, draws: Array, least: int, dout: Array, dp: Array
) -> Array:
    """The backward pass of `gate_drop`. It fills `dp`, and returns the gradient of the gate."""
    batch, steps, channels = dout.shape
    dgate = np.zeros_like(gate)
    for b in range(batch):
        for t in range(steps):
            for c in range(channels):
                g = dout[b, t, c] * np.float32(draws[b, t, c] >= np.uint16(least))
                dp[t, b, c] = g * gate[b, c]
                dgate[b, c] += g * p[t, b, c]
    return dgate
