"""A Gaussian process over the cube, cheap enough to be asked about hundreds of points per trial.

It models scores made from the values, in which outliers, ties and failures need no care. The kernel
is Matérn 3/2 with a length scale per parameter, plus a sum of one-parameter effects that carries
what was learned about a parameter to untried combinations.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.special import ndtr, ndtri

from hpo.optimizers.kernels import Array

# Log-normal priors, as (median, standard deviation of the logarithm).
NOISE, AMPLITUDE = (0.03, 1.5), (1.0, 1.0)
MEAN = 0.8  # far from all trials, expect worse than their average: they were chosen to be good
EFFECTS = 1.0  # the variance of the one-parameter effects together
FREQUENCIES, WEIGHTS = np.pi * np.array([0.25, 0.5, 1]), np.array([0.55, 0.3, 0.15])
JITTER = 1e-6
SPACING = 2  # the power of a candidate's distance from running trials in its worth
CROWD = 4  # with so many running the deviation counts three quarters; with far more, half


class Points(NamedTuple):
    """Rows of the cube, in the form that the kernel compares."""

    numbers: Array
    """The ordered coordinates. Those of unordered parameters are 0."""
    choices: Array
    """The coordinates of the unordered parameters alone."""
    waves: Array

    @classmethod
    def of(cls, x: Array, unordered: NDArray[np.bool_]) -> "Points":
        angles = x[:, ~unordered, None] * FREQUENCIES
        waves = np.concatenate((np.cos(angles), np.sin(angles)), 1) * np.sqrt(WEIGHTS)
        return cls(x * ~unordered, x[:, unordered], waves.reshape(len(x), -1))


def normal_scores(f: Array) -> Array:
    ordered = np.sort(f)
    z = ndtri((ordered.searchsorted(f) + ordered.searchsorted(f, "right")) / (2 * len(f)))
    return _standard(z)


def damped(f: Array) -> Array:
    """Standardised values, with the worst compressed so that no outlier sets the scale."""
    with np.errstate(all="ignore"):
        gaps = f - f.min()
        z = 1 - 1 / (1 + gaps / (3 * np.sort(gaps)[len(f) // 2]))
    return _standard(z) if np.isfinite(z).all() else normal_scores(f)


def _standard(z: Array) -> Array:
    return (z - z.mean()) / (z.std() or 1)


def fit(x: Array, z: Array, unordered: NDArray[np.bool_], length: float) -> Array:
    """The most probable length scales, noise and amplitude. `length` √D is the prior's median."""
    dim, points = x.shape[1], Points.of(x, unordered)
    priors = np.array([*[(length * dim**0.5, 0.5)] * dim, NOISE, AMPLITUDE])
    centre, spread = np.log(priors[:, 0]), priors[:, 1]
    differ, effects = _differ(points, points), _effects(points, points)

    def loss(logs: Array) -> tuple[float, Array]:
        weights, (noise, amplitude) = np.exp(-2 * logs[:dim]), np.exp(logs[dim:])
        r = _distances(points, points, weights, unordered)
        decay = np.exp(-r)
        matern = amplitude * (1 + r) * decay
        root = _inverse_root(matern + effects, noise)
        inverse = root.T @ root
        alpha = inverse @ (z - MEAN)
        pull = inverse - np.outer(alpha, alpha)
        slope, u = 3 * amplitude * decay * pull, points.numbers
        lengths = slope.sum(1) @ u**2 - (u * (slope @ u)).sum(0)
        lengths[unordered] = [np.vdot(slope, gaps) / 2 for gaps in differ]
        gradient = np.r_[weights * lengths, noise * pull.trace() / 2, np.vdot(pull, matern) / 2]
        off = (logs - centre) / spread
        value = (alpha @ (z - MEAN) + off @ off) / 2 - np.log(root.diagonal()).sum()
        return value, gradient + off / spread

    bounds = np.c_[centre - 6, centre + 6]
    options = {"maxiter": 12, "ftol": 1e-3}
    return np.exp(minimize(loss, centre, jac=True, bounds=bounds, options=options).x)


class Surrogate:
    """A fitted Gaussian process. Rows of `x` past `z` are running, and only lower the variance."""

    def __init__(self, x: Array, z: Array, unordered: NDArray[np.bool_], fitted: Array) -> None:
        self._unordered, self._known = unordered, Points.of(x, unordered)
        self._weights, (noise, self._amplitude) = fitted[:-2] ** -2, fitted[-2:]
        self._root = _inverse_root(self._kernel(self._known), noise)
        self._whitened = self._root[: len(z), : len(z)] @ (z - MEAN)
        self._best = z.min()

    def predict(self, x: Array) -> tuple[Array, Array]:
        """The predicted mean and standard deviation at each row."""
        v = self._kernel(Points.of(x, self._unordered)) @ self._root.T
        variance = self._amplitude + EFFECTS - np.einsum("ij,ij->i", v, v)
        mean = MEAN + v[:, : len(self._whitened)] @ self._whitened
        return mean, np.sqrt(np.maximum(variance, JITTER))

    def improvement(self, x: Array) -> Array:
        """The expected improvement on the best trial."""
        return _expected_improvement(self._best, *self.predict(x))

    def _kernel(self, points: Points) -> Array:
        r = _distances(points, self._known, self._weights, self._unordered)
        return self._amplitude * (1 + r) * np.exp(-r) + _effects(points, self._known)


class SpacedSurrogate(Surrogate):
    """A Gaussian process of the results alone, which discounts points near the running rows.

    Keeping many trials apart explores by itself, so the model's uncertainty counts for less.
    """

    def __init__(self, x: Array, z: Array, unordered: NDArray[np.bool_], fitted: Array) -> None:
        super().__init__(x[: len(z)], z, unordered, fitted)
        running = x[len(z) :]
        self._boldness = (1 + CROWD / (CROWD + len(running))) / 2
        # A column for each choice that is in use, so that one product gives all distances.
        choices = [(j, c) for j in np.flatnonzero(unordered) for c in np.unique(running[:, j])]
        self._columns = np.array([column for column, _ in choices], int)
        self._choices = np.array([choice for _, choice in choices])
        numbers, chosen = self._embedded(running)
        lengths = (numbers**2).sum(1) + self._weights[unordered].sum()
        self._running = np.c_[-2 * numbers, -self._weights[self._columns] * chosen, lengths].T

    def improvement(self, x: Array) -> Array:
        """The expected improvement, times a share that falls to 0 at a running trial."""
        mean, deviation = self.predict(x)
        expected = _expected_improvement(self._best, mean, self._boldness * deviation)
        return expected * (1 - np.exp(-self.gaps(x))) ** SPACING

    def gaps(self, x: Array) -> Array:
        """The kernel's distance from each row to the nearest running trial."""
        numbers, chosen = self._embedded(x)
        nearest = (np.hstack((numbers, chosen, np.ones((len(x), 1)))) @ self._running).min(1)
        return np.sqrt(3 * np.maximum(nearest + (numbers**2).sum(1), 0))

    def _embedded(self, x: Array) -> tuple[Array, NDArray[np.bool_]]:
        """The ordered coordinates in length scales, and which of the choices each row makes."""
        numbers = x * (~self._unordered * np.sqrt(self._weights))
        return numbers, x[:, self._columns] == self._choices


def _expected_improvement(best: float, mean: Array, deviation: Array) -> Array:
    u = (best - mean) / deviation
    return deviation * (u * ndtr(u) + np.exp(-(u**2) / 2) / np.sqrt(2 * np.pi))


def _distances(a: Points, b: Points, weights: Array, unordered: NDArray[np.bool_]) -> Array:
    """Weighted pairwise distances, times √3 for Matérn 3/2. Different choices are 1 apart."""
    scaled = a.numbers * weights
    squares = (scaled * a.numbers).sum(1)[:, None] + b.numbers**2 @ weights
    squares -= 2 * scaled @ b.numbers.T
    for weight, gaps in zip(weights[unordered], _differ(a, b), strict=True):
        squares += weight * gaps
    return np.sqrt(3 * np.maximum(squares, 0))


def _effects(a: Points, b: Points) -> Array:
    shared = a.waves @ b.waves.T + sum(~gaps for gaps in _differ(a, b))
    return shared * (EFFECTS / a.numbers.shape[1])


def _differ(a: Points, b: Points) -> NDArray[np.bool_]:
    return a.choices.T[:, :, None] != b.choices.T[:, None]


def _inverse_root(covariance: Array, noise: float) -> Array:
    covariance.flat[:: len(covariance) + 1] += noise + JITTER
    return lapack.dtrtri(lapack.dpotrf(covariance, lower=True)[0], lower=True)[0]
