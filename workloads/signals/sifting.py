"""The compiled core of EMD: extrema, mirrored ends, cubic envelopes and the stopping rule.

The end treatment, the splines and the rule are those of PyEMD's defaults.
"""

import numpy as np
from numba import uint64

from hpo.caches import njit

from ..data.dataset import Array

MOST_SIFTS = 999
PAD = 2  # extrema mirrored beyond each end
UPPER, LOWER = 0, 1

# Unsigned indices spare numba its test for negative ones, which would stop vectorisation.
_compiled = njit(error_model="numpy", fastmath={"contract"})


@_compiled
def sift(h: Array, siftings: int) -> tuple[bool, bool]:
    """Turn `h` into its first IMF in place: by the stopping rule, or by that many `siftings`.

    Returns whether the sifting ended on a trend, and whether the result still oscillates.
    """
    n = len(h)
    t, z = np.empty((2, n + 4 * PAD)), np.empty((2, n + 4 * PAD))
    spline, mean = np.empty((4, n + 4 * PAD)), np.empty(n)
    at, marks = np.empty((2, n + 1), np.uint32), np.zeros(n, np.uint8)
    peaks, troughs = _extrema(h, at)
    for done in range(1, (siftings or MOST_SIFTS) + 1):
        if peaks + troughs < 3:
            return True, False
        first, last = _knots(h, at, peaks, troughs, t, z)
        mean[:] = 0.0
        around_zero = siftings == 0
        for side in range(2):
            times, values = t[side, first[side] : last[side]], z[side, first[side] : last[side]]
            _fit_spline(times, values, spline)
            _add_half(times, values, spline, marks, mean)
            if around_zero:
                around_zero = _on_side(values, 1.0 - 2 * side)
        for i in range(n):
            h[i] -= mean[i]
        if done == siftings:
            break
        peaks, troughs = _extrema(h, at)
        if around_zero and abs(peaks + troughs - _crossings(h)) < 2 and _converged(h, mean):
            break
    return False, peaks + troughs > 2


@_compiled
def _extrema(h: Array, at: Array) -> tuple[int, int]:
    """Put the positions of maxima and minima into `at`, and count them."""
    flat = False
    for i in range(len(h) - 1):
        flat |= h[i] == h[i + 1]
    peaks = troughs = 0
    if len(h) < 3:
        return 0, 0
    if not flat:  # without branches: in noise, the processor would guess them wrong
        rose = h[1] > h[0]
        for i in range(1, len(h) - 1):
            rises = h[uint64(i + 1)] > h[uint64(i)]
            at[UPPER, uint64(peaks)] = at[LOWER, uint64(troughs)] = i
            peaks += rose > rises
            troughs += rose < rises
            rose = rises
        return peaks, troughs
    start, slope = 0, 0.0
    for i in range(len(h) - 1):
        change = h[i + 1] - h[i]
        if change != 0:
            at[UPPER, peaks] = at[LOWER, troughs] = np.rint((start + i) / 2)  # a plateau's middle
            peaks += slope > 0 > change
            troughs += slope < 0 < change
            start, slope = i + 1, change
    return peaks, troughs


@_compiled
def _knots(
    h: Array, at: Array, peaks: int, troughs: int, t: Array, z: Array
) -> tuple[tuple[int, int], tuple[int, int]]:
    """Fill `t` and `z` with each envelope's knots. Returns where they start and where they stop."""
    counts = peaks, troughs
    for side in range(2):
        for j in range(counts[side]):
            position = at[side, uint64(j)]
            t[side, uint64(PAD + j)], z[side, uint64(PAD + j)] = position, h[position]
    before = _mirror(t, z, (PAD, PAD), counts, 1, 0.0, h[0])
    after = _mirror(t, z, (PAD + peaks - 1, PAD + troughs - 1), counts, -1, len(h) - 1.0, h[-1])
    return (PAD - before[0], PAD - before[1]), (PAD + peaks + after[0], PAD + troughs + after[1])


@_compiled
def _mirror(
    t: Array,
    z: Array,
    outermost: tuple[int, int],
    counts: tuple[int, int],
    inward: int,
    edge: float,
    value: float,
) -> tuple[int, int]:
    """Extend both envelopes beyond one end by mirroring, and return how many knots each gained.

    The mirror stands at the outermost extremum if the images then reach the edge, else at the
    edge. An end that overshoots the next extremum of its kind becomes a knot itself.
    """
    near = int(inward * t[UPPER, outermost[UPPER]] > inward * t[LOWER, outermost[LOWER]])
    far = 1 - near
    a, b = outermost[near], outermost[far]
    overshoots = (1 - 2 * near) * (value - z[far, b]) <= 0
    axis = t[near, a]
    deepest_near = t[near, a + inward * min(PAD, counts[near] - 1)]
    deepest_far = t[far, b + inward * (min(PAD, counts[far]) - 1)]
    reaches = max(
        inward * (2 * axis - deepest_near - edge), inward * (2 * axis - deepest_far - edge)
    )
    at_edge = overshoots or reaches > 0
    if at_edge:
        axis = edge
    upper = lower = 0
    for side in range(2):
        start, added = outermost[side], 0
        if overshoots and side == far:
            t[side, start - inward], z[side, start - inward], added = edge, value, 1
        for j in range(int(side == near and not at_edge), counts[side]):
            if added == PAD:
                break
            added += 1
            t[side, start - inward * added] = 2 * axis - t[side, start + inward * j]
            z[side, start - inward * added] = z[side, start + inward * j]
        upper, lower = lower, added
    return upper, lower


@_compiled
def _fit_spline(t: Array, z: Array, spline: Array) -> None:
    """Fit a cubic spline to the knots, and fill `spline` with each piece's terms in u, u² and u³.

    The spline is not-a-knot, or natural if there are only three knots.
    """
    last = len(t) - 1
    slope, square, cube, secant = spline[0], spline[1], spline[2], spline[3]
    for j in range(last):
        secant[j] = (z[j + 1] - z[j]) / (t[j + 1] - t[j])
    h0, h1, g0, g1 = t[1] - t[0], t[2] - t[1], t[last] - t[last - 1], t[last - 1] - t[last - 2]
    s0, s1, e0, e1 = secant[0], secant[1], secant[last - 1], secant[last - 2]
    if last == 2:
        top, bottom = (2.0, 1.0, 3 * s0), (2.0, 1.0, 3 * e0)
    else:
        top = h1, h0 + h1, ((3 * h0 + 2 * h1) * h1 * s0 + h0 * h0 * s1) / (h0 + h1)
        bottom = g1, g0 + g1, ((3 * g0 + 2 * g1) * g1 * e0 + g0 * g0 * e1) / (g0 + g1)

    # Elimination for the slopes. A pivot is a ratio of leading minors; by that recurrence, no
    # division waits for the one before.
    older, minor, above = 1.0, top[0], top[1]
    ratio = cube
    ratio[0] = above / minor
    slope[0] = right = top[2] / minor
    for j in range(1, last):
        k, previous = uint64(j), uint64(j - 1)
        before, after = t[k] - t[previous], t[uint64(j + 1)] - t[k]
        older, minor = minor, 2 * (before + after) * minor - after * above * older
        inverse = older / minor
        ratio[k], above = before * inverse, before
        known = 3 * (after * secant[previous] + before * secant[k])
        slope[k] = right = known * inverse - after * inverse * right
        if j % 16 == 0:  # before the minors overflow
            older, minor = inverse, 1.0
    right = (bottom[2] - bottom[1] * right) / (bottom[0] - bottom[1] * ratio[last - 1])
    slope[last] = right
    for j in range(last - 1, -1, -1):
        slope[uint64(j)] = right = slope[uint64(j)] - ratio[uint64(j)] * right
    for j in range(last):
        inverse = 1 / (t[j + 1] - t[j])
        bend = slope[j] + slope[j + 1] - 2 * secant[j]
        square[j], cube[j] = (secant[j] - slope[j] - bend) * inverse, bend * inverse * inverse


@_compiled
def _add_half(t: Array, z: Array, spline: Array, marks: Array, mean: Array) -> None:
    """Add half the envelope to `mean`. `marks` is all zeros, before and after."""
    n, slope, square, cube = len(mean), spline[0], spline[1], spline[2]
    if len(t) * 16 < n:  # long pieces: a vectorised loop for each
        for j in range(len(t) - 1):
            start, stop = max(int(t[j]), 0), n if j == len(t) - 2 else min(int(t[j + 1]), n)
            a, b, c, d, offset = z[j], slope[j], square[j], cube[j], start - t[j]
            for i in range(stop - start):
                u = offset + np.int32(i)
                mean[uint64(start + i)] += 0.5 * (a + u * (b + u * (c + u * d)))
        return
    piece = uint64(0)
    for j in range(1, len(t) - 1):
        if t[j] <= 0:
            piece = uint64(j)
        elif t[j] < n:
            marks[uint64(int(t[j]))] = 1
    for i in range(n):
        piece += marks[i]
        u = i - t[piece]
        mean[i] += 0.5 * (z[piece] + u * (slope[piece] + u * (square[piece] + u * cube[piece])))
    marks[:] = 0


@_compiled
def _on_side(values: Array, sign: float) -> bool:
    wrong = False
    for j in range(len(values)):
        wrong |= sign * values[j] < 0
    return not wrong


@_compiled
def _crossings(h: Array) -> int:
    """Count the zero crossings of `h`, which are its changes of sign and its runs of zeros."""
    total = int(h[0] == 0)
    for i in range(len(h) - 1):
        total += (h[i] * h[i + 1] < 0) | ((h[i] != 0) & (h[i + 1] == 0))
    return total


@_compiled
def _converged(h: Array, mean: Array) -> bool:
    """Whether the last sifting, which took `mean` away, changed little by any of three tests."""
    energy = old_energy = change = relative = 0.0
    low, high = np.inf, -np.inf
    for i in range(len(h)):
        old = h[i] + mean[i]
        energy += h[i] ** 2
        old_energy += old**2
        change += mean[i] ** 2
        relative += (mean[i] / h[i]) ** 2
        low, high = min(low, old), max(high, old)
    return energy >= 1e-10 and (
        change < max(1e-3 * (high - low), 0.2 * old_energy) or relative < 0.2
    )
