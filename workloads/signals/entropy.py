"""Sample entropy, permutation entropy and Lempel-Ziv complexity. All are finite for any signal."""

from math import factorial, log
from typing import Any

import numpy as np
from numba import uint64

from hpo.caches import njit
from hpo.errors import InputError, whole

from ..data.dataset import Array
from .checks import signal

LANES = 32  # comparisons are made in whole blocks of this many, so that no scalar tail is left


def sample_entropy(x: Any, order: int = 2, r: float = 0.2, tolerance: float | None = None) -> float:
    """The sample entropy of a signal, which measures how irregular it is.

    It is −log of the share of matches of `order` samples that still match one sample later.

    Samples match if they differ by less than `r` standard deviations, or than `tolerance` if
    given. A constant or too short signal gives 0. Without any match, the result is the most that
    this length can show: the logarithm of the number of pairs.
    """
    x, order = signal(x), whole("order", order, 1, 16)
    if not (r if tolerance is None else tolerance) >= 0:
        raise InputError("r and tolerance must be at least 0")
    templates = len(x) - order
    if templates < 2:
        return 0.0
    rank = np.empty(len(x), np.uint16 if len(x) < 2**16 - LANES else np.uint32)
    width, relative = (r, True) if tolerance is None else (tolerance, False)
    # The length of a tuple is part of its type, so the loop over lags unrolls.
    short, long = _matches(x, x.argsort(), rank, float(width), relative, (0,) * order)
    return log(short / long) if long else log(templates * (templates - 1) / 2)


@njit()
def _matches(
    x: Array, by_value: Array, rank: Array, r: float, relative: bool, lags: tuple[int, ...]
) -> tuple[int, int]:
    """Count the pairs of templates that match over `len(lags)` samples, and over one more.

    In order of value, a sample's matches are a range of ranks. So each template is compared only
    with those whose first sample matches, and by small integers, many to an instruction.
    """
    n, order, small = len(x), len(lags), rank.dtype.type
    values = np.empty(n)
    for p in range(n):
        values[p], rank[uint64(by_value[p])] = x[uint64(by_value[p])], p
    if values[0] == values[-1]:
        return 1, 1
    if relative:
        r *= x.std()
    if r == 0:
        return 0, 0

    # The sample of rank p matches ranks low[p] to high[p] - 1. Merged without branches.
    low, high = np.zeros(n + 1, rank.dtype), np.empty(n, rank.dtype)
    p = q = 0
    while q < n:
        close = values[uint64(q)] - values[uint64(p)] < r
        high[uint64(p)], low[uint64(q)] = q, p
        q += close
        p += not close
    high[p:] = n

    # The ranks of the samples that follow each one; n, which matches nothing, if no template.
    ahead = np.full((order, n + LANES), n, rank.dtype)
    for i in range(n - order):
        for lag in range(order):
            ahead[lag, rank[i]] = rank[uint64(i + lag + 1)]
    short = long = 0
    starts, widths = np.empty(order, rank.dtype), np.empty(order, rank.dtype)
    for p in range(n):
        if ahead[0, p] == n:
            continue
        for lag in range(order):
            starts[lag] = low[ahead[lag, p]]
            widths[lag] = high[ahead[lag, p]] - starts[lag]
        others = small(high[p] - p - 1)
        few, fewer, place = small(0), small(0), small(0)
        for j in range((others + LANES - 1) // LANES * LANES):
            k, same = uint64(p + 1 + j), place < others
            if order == 1:
                same &= ahead[0, k] != small(n)
            for lag in range(order - 1):
                same &= small(ahead[lag, k] - starts[lag]) < widths[lag]
            few = small(few + same)
            same &= small(ahead[order - 1, k] - starts[order - 1]) < widths[order - 1]
            fewer, place = small(fewer + same), small(place + 1)
        short += few
        long += fewer
    return short, long


def permutation_entropy(x: Any, order: int = 3, delay: int = 1) -> float:
    """The entropy of the orderings of `order` samples: 0 if monotonic, near 1 for white noise."""
    x, order, delay = signal(x), whole("order", order, 2, 10), whole("delay", delay)
    size = len(x) - (order - 1) * delay
    if size < 1:
        return 0.0
    columns = [x[k * delay :][:size] for k in range(order)]
    codes = np.zeros(size, np.int32)
    for k, column in enumerate(columns):  # Lehmer's code; of equal samples the earlier is lower
        codes *= order - k
        for later in columns[k + 1 :]:
            codes += later < column
    counts = np.bincount(codes)
    shares = counts[counts > 0] / size
    return abs(float(shares @ np.log(shares))) / log(factorial(order))


def lempel_ziv(x: Any) -> float:
    """Lempel and Ziv's 1976 complexity of the signs about the median: near 1 for white noise."""
    x = signal(x)
    return _phrases((x > np.median(x)).astype(np.intp)) * np.log2(len(x)) / len(x)


@njit()
def _phrases(bits: Array) -> int:
    """Count the phrases in the Lempel-Ziv parsing of `bits`.

    It takes linear time: a suffix automaton of the past tells if the current phrase has occurred.
    """
    n = len(bits)
    follow = np.full((2 * n + 1, 2), -1, np.int32)
    link, longest = np.full(2 * n + 1, -1, np.int32), np.zeros(2 * n + 1, np.int32)
    states, last, phrases, state, length = 1, 0, 0, 0, 0
    for bit in bits:
        state, length = follow[state, bit], length + 1
        if state < 0:
            phrases, state, length = phrases + 1, 0, 0
        p, last, states = last, states, states + 1
        longest[last], link[last] = longest[p] + 1, 0
        while p >= 0 and follow[p, bit] < 0:
            follow[p, bit], p = last, link[p]
        if p < 0:
            continue
        q = link[last] = follow[p, bit]
        if longest[p] + 1 < longest[q]:
            clone, states = states, states + 1
            follow[clone, 0], follow[clone, 1] = follow[q, 0], follow[q, 1]
            link[clone], longest[clone] = link[q], longest[p] + 1
            link[q] = link[last] = clone
            while p >= 0 and follow[p, bit] == q:
                follow[p, bit], p = clone, link[p]
            if state == q and length <= longest[clone]:
                state = clone
    return phrases + (length > 0)
