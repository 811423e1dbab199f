"""Empirical mode decomposition and its noise-assisted forms."""

from math import factorial
from typing import Any, Literal, get_args

import numpy as np

from hpo.errors import InputError, unknown, whole

from ..data.dataset import Array
from .checks import signal
from .entropy import permutation_entropy
from .sifting import sift

Method = Literal["emd", "meemd", "eemd", "ceemdan"]

SMALL = 0.01  # below this range, the stopping rule's absolute thresholds would decide everything
ENSEMBLE_SIFTINGS = 10  # a fixed number keeps the members of an ensemble in the same bands


def emd(x: Any, max_imfs: int | None = None, siftings: int | None = None) -> Array:
    """Decompose `x` into intrinsic mode functions (IMFs) by empirical mode decomposition.

    The rows are the IMFs from fast to slow, then the residue. They sum to `x`.

    Sifting stops by PyEMD's default rule, or after `siftings` rounds (its `FIXE`). A signal
    without oscillation gives the residue alone.
    """
    x = signal(x)
    most = np.inf if max_imfs is None else whole("max_imfs", max_imfs)
    rounds = 0 if siftings is None else whole("siftings", siftings)
    spread = np.ptp(x)
    unit = spread if 0 < spread < SMALL or spread > 1e100 else 1.0
    rest, imfs = x / unit, list[Array]()
    ended = False
    while not ended:
        imf = rest.copy()
        trend, oscillates = sift(imf, rounds)
        rest -= imf
        ended = trend or len(imfs) + 1 == most or np.ptp(rest) < 1e-3 or np.abs(rest).sum() < 5e-3
        if oscillates or not ended:
            imfs.append(imf * unit)
    return _with_residue(x, imfs)


def meemd(
    x: Any,
    max_imfs: int | None = None,
    pairs: int = 10,
    noise: float = 0.2,
    threshold: float = 0.6,
    seed: Any = 0,
) -> Array:
    """Decompose `x` by modified ensemble EMD.

    The rows are the components from fast to slow, then the residue. They sum to `x`.

    `pairs` of opposite white noises, of `noise` times the signal's deviation, are added, and the
    copies' IMFs are averaged one order at a time. While such an average has a permutation entropy
    above `threshold` it is abnormal, and is split off. Plain EMD decomposes what is left.
    """
    x = signal(x)
    most = np.inf if max_imfs is None else whole("max_imfs", max_imfs)
    if not (0 <= noise < np.inf and 0 <= threshold <= 1):
        raise InputError("noise must be at least 0, and threshold from 0 to 1")
    white = noise * np.random.default_rng(seed).standard_normal((whole("pairs", pairs), len(x)))
    rest, unit = _standardised(x)
    if not unit:
        return x[None]
    copies, parts = np.vstack([rest + white, rest - white]), list[Array]()
    # Patterns of 6 samples, or fewer if the signal is too short to show them all.
    order = max(k for k in range(3, 7) if k == 3 or 2 * factorial(k) <= len(x))
    while len(parts) < min(most, np.log2(len(x))):
        average = np.zeros(len(x))
        for copy in copies:
            imf = copy.copy()
            if sift(imf, ENSEMBLE_SIFTINGS)[1]:
                copy -= imf
                average += imf / len(copies)
        if permutation_entropy(average, order) <= threshold:
            break
        parts.append(average)
        rest -= average
    if len(parts) < most:
        left = None if max_imfs is None else max_imfs - len(parts)
        parts.extend(emd(rest, left, ENSEMBLE_SIFTINGS)[:-1])
    return _with_residue(x, [part * unit for part in parts])


def decompose(x: Any, imfs: int, method: Method = "emd", pairs: int = 10, seed: int = 0) -> Array:
    """Decompose `x` into exactly `imfs` IMFs and the residue, whatever the signal's unit.

    Missing IMFs are zeros.

    EEMD and CEEMDAN are PyEMD's, with twice `pairs` members, and far slower than the others.
    """
    x = signal(x)
    if method not in get_args(Method):
        raise unknown("decomposition", method, get_args(Method))
    rows = np.zeros((whole("imfs", imfs) + 1, len(x)))
    scaled, unit = _standardised(x)
    if unit and len(x) > 4:  # three extrema need five samples
        if method == "emd":
            found = emd(scaled, imfs)
        elif method == "meemd":
            found = meemd(scaled, imfs, pairs, seed=seed)
        else:
            found = _ensemble(scaled, imfs, method, 2 * whole("pairs", pairs), seed)
        rows[: len(found) - 1] = found[:-1] * unit
    rows[-1] = x - rows.sum(0)
    return rows


def _ensemble(x: Array, imfs: int, method: Method, members: int, seed: int) -> Array:
    from PyEMD import CEEMDAN, EEMD, EMD

    core = EMD(FIXE=ENSEMBLE_SIFTINGS)
    if method == "eemd":
        ensemble = EEMD(members, ext_EMD=core, parallel=False, separate_trends=True)
    else:
        ensemble = CEEMDAN(members, ext_EMD=core, parallel=False)
    ensemble.noise_seed(seed)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(ensemble(x, max_imf=imfs)[: imfs + 1])


def _standardised(x: Array) -> tuple[Array, float]:
    """Scale `x` to a mean of 0 and a deviation of 1, and return it with its former deviation.

    A constant signal is returned as it is, with a deviation of 0.
    """
    spread = np.ptp(x)
    if not spread:
        return x, 0.0
    x = (x - x[0]) / spread  # so that squares neither overflow nor vanish
    return (x - x.mean()) / x.std(), spread * x.std()


def _with_residue(x: Array, imfs: list[Array]) -> Array:
    return np.array([*imfs, x - sum(imfs)])
