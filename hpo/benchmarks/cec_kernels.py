"""CEC2020's formulas, compiled.

Points are the columns of z, so each innermost loop runs across the batch and becomes vector
instructions. Nothing is summed across points or reordered, so a value never depends on its batch.
Each basic function adds its values at the columns of z, which are already scaled, to `out`.
"""

import math

import numpy as np

from hpo.optimizers.kernels import Array, Indices, compiled, helper

FORMULAS = "sphere rastrigin griewank ackley rosenbrock grierosen schaffer happycat hgbat schwefel"
CODES = {name: code for code, name in enumerate([*FORMULAS.split(), "funnels", "ripples"])}
CHUNK = 128  # points at a time, so that they stay in the processor's first cache
# Taylor's series of sin(pi t) / t in t^2: exact to rounding for |t| <= 1/2.
SINE = tuple((-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(11))


@helper
def _versine(turns: float) -> float:
    """1 - cos(2 pi turns) = 2 sin(pi turns)^2. Unlike the C library's cosine, it vectorises."""
    t = turns - np.rint(turns)
    c, s = SINE, t * t
    high = c[5] + s * (c[6] + s * (c[7] + s * (c[8] + s * (c[9] + s * c[10]))))
    sine = t * (c[0] + s * (c[1] + s * (c[2] + s * (c[3] + s * (c[4] + s * high)))))
    return 2 * sine * sine


@helper
def _valley(a: float, b: float) -> float:
    """Rosenbrock's term, with its minimum moved to 0."""
    gap = (a + 1) * (a + 1) - (b + 1)
    return 100 * gap * gap + a * a


@helper
def _sphere(z: Array, out: Array) -> None:
    for i in range(len(z)):
        for k in range(len(out)):
            out[k] += z[i, k] * z[i, k]


@helper
def _ripples(z: Array, out: Array) -> None:
    for i in range(len(z)):
        for k in range(len(out)):
            out[k] += 10 * _versine(z[i, k])


@helper
def _griewank(z: Array, out: Array) -> None:
    squares, product = np.zeros(len(out)), np.ones(len(out))
    _sphere(z, squares)
    for i in range(len(z)):
        scale = 0.5 / (math.pi * math.sqrt(i + 1))
        for k in range(len(out)):
            product[k] *= 1 - _versine(z[i, k] * scale)
    for k in range(len(out)):
        out[k] += 1 + squares[k] / 4000 - product[k]


@helper
def _ackley(z: Array, out: Array) -> None:
    squares, ripples = np.zeros(len(out)), np.zeros(len(out))
    _sphere(z, squares)
    _ripples(z, ripples)
    for k in range(len(out)):
        well = 20 - 20 * math.exp(-0.2 * math.sqrt(squares[k] / len(z)))
        out[k] += well + math.e - math.exp(1 - ripples[k] / (10 * len(z)))


@helper
def _rosenbrock(z: Array, out: Array) -> None:
    for i in range(len(z) - 1):
        for k in range(len(out)):
            out[k] += _valley(z[i, k], z[i + 1, k])


@helper
def _grierosen(z: Array, out: Array) -> None:
    for i in range(len(z)):
        after = (i + 1) % len(z)
        for k in range(len(out)):
            t = _valley(z[i, k], z[after, k])
            out[k] += t * t / 4000 + _versine(t * (0.5 / math.pi))


@helper
def _schaffer(z: Array, out: Array) -> None:
    for i in range(len(z)):
        after = (i + 1) % len(z)
        for k in range(len(out)):
            q = z[i, k] * z[i, k] + z[after, k] * z[after, k]
            damping = 1 + 0.001 * q
            out[k] += 0.5 + (_versine(math.sqrt(q) / math.pi) - 1) / (2 * damping * damping)


@helper
def _cat_or_bat(z: Array, out: Array, cat: bool) -> None:
    n = len(z)
    for k in range(len(out)):
        r = t = 0.0
        for i in range(n):
            r, t = r + (z[i, k] - 1) * (z[i, k] - 1), t + (z[i, k] - 1)
        ridge = math.sqrt(abs(r - n)) if cat else abs(r * r - t * t)
        out[k] += math.sqrt(ridge) + (r / 2 + t) / n + 0.5


@helper
def _schwefel(z: Array, out: Array) -> None:
    penalty = 1e-4 / len(z)
    for i in range(len(z)):
        for k in range(len(out)):
            u = z[i, k] + 420.9687462275036
            a = abs(u)
            folded = a if a <= 500 else 500 - (a - 500 * np.floor(a / 500))
            sine = 1 - _versine(math.sqrt(abs(folded)) * (0.5 / math.pi) - 0.25)
            beyond = a - 500 if a > 500 else 0.0
            wave = (folded if u > 0 else -folded) * sine
            out[k] += 418.9828872724338 - wave + beyond * beyond * penalty


@helper
def _funnels(z: Array, out: Array) -> None:
    """The two quadratic terms of Lunacek's function."""
    n = len(z)
    depth = 1 - 1 / (2 * math.sqrt(n + 20) - 8.2)
    apart = 2.5 + math.sqrt((2.5 * 2.5 - 1) / depth)
    for k in range(len(out)):
        near = far = 0.0
        for i in range(n):
            near, far = near + z[i, k] * z[i, k], far + (z[i, k] + apart) * (z[i, k] + apart)
        out[k] += min(near, n + depth * far)


@helper
def _basic(code: int, z: Array, out: Array) -> None:
    if code in (0, 1):
        _sphere(z, out)
    if code in (1, 11):
        _ripples(z, out)
    elif code == 2:
        _griewank(z, out)
    elif code == 3:
        _ackley(z, out)
    elif code == 4:
        _rosenbrock(z, out)
    elif code == 5:
        _grierosen(z, out)
    elif code == 6:
        _schaffer(z, out)
    elif code in (7, 8):
        _cat_or_bat(z, out, code == 7)
    elif code == 9:
        _schwefel(z, out)
    elif code == 10:
        _funnels(z, out)


@helper
def _transform(matrix: Array, d: Array) -> Array:
    z = np.zeros((len(matrix), d.shape[1]))
    for i in range(len(matrix)):
        for j in range(len(d)):
            entry = matrix[i, j]
            if entry != 0:
                for k in range(d.shape[1]):
                    z[i, k] += entry * d[j, k]
    return z


@compiled
def evaluate(
    x: Array, shifts: Array, matrices: Array, heights: Array, blocks: Indices, bias: float
) -> Array:
    """Blend components, each the sum of its blocks' formulas on `matrices[c] (x - shifts[c])`.

    A row of `blocks` is a component, a formula's code, and the first and stop rows that it reads.
    """
    values, dim, components = np.empty(len(x)), x.shape[1], len(shifts)
    for first in range(0, len(x), CHUNK):
        m = min(CHUNK, len(x) - first)
        d, g, distance = np.empty((dim, m)), np.zeros((components, m)), np.zeros((components, m))
        for c in range(components):
            for k in range(m):
                for j in range(dim):
                    d[j, k] = x[first + k, j] - shifts[c, j]
            _sphere(d, distance[c])
            z = _transform(matrices[c], d)
            for b in range(len(blocks)):
                if blocks[b, 0] == c:
                    _basic(blocks[b, 1], z[blocks[b, 2] : blocks[b, 3]], g[c])
        for k in range(m):
            blend = g[0, k] if components == 1 else _blend(g, distance, heights, k, dim)
            values[first + k] = blend + bias
    return values


@helper
def _blend(g: Array, distance: Array, heights: Array, k: int, dim: int) -> float:
    """Point k's weighted mean of the components."""
    weighted = weights = plain = 0.0
    for c in range(len(g)):
        value, d, sigma = heights[c] * g[c, k] + 100 * c, distance[c, k], 10.0 * (c + 1)
        weight = 1e99 if d == 0 else math.exp(-d / (2 * dim * sigma * sigma)) / math.sqrt(d)
        weighted, weights, plain = weighted + weight * value, weights + weight, plain + value
    return weighted / weights if weights > 0 else plain / len(g)
