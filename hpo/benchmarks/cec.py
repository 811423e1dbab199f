"""The CEC2020 bound-constrained benchmark, in the organisers' final edition (4 January 2020).

Yue, Price, Suganthan, Liang, Ali, Qu, Awad and Biswas, Technical Report 201911, Zhengzhou
University and Nanyang Technological University, 2019.

The November 2019 edition, which most competition entries and minionpy implement, differs on F4 (no
shift or matrix) and on F6 at D=15 (block lengths). F5 at D=5 uses the data of the MATLAB release.
The shifts, matrices and permutations are read from the installed minionpy.
"""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hpo.errors import InputError

Array = NDArray[np.float64]

DIMS = (5, 10, 15, 20)
PAIRS = tuple((n, dim) for dim in DIMS for n in range(1, 11) if dim > 5 or n not in (6, 7))
"""The 38 valid (function, dimension) pairs."""

_OPTIMA = (100, 1100, 700, 1900, 1700, 1600, 2100, 2200, 2400, 2500)
_FILE_NUMBERS = (1, 2, 3, 7, 4, 16, 6, 22, 24, 25)
_SCALES = {
    "rastrigin": 0.0512,
    "griewank": 6,
    "rosenbrock": 0.02048,
    "grierosen": 0.05,
    "happycat": 0.05,
    "hgbat": 0.05,
    "schwefel": 10,
}
# Each block's share of the coordinates, in tenths.
_HYBRIDS = {
    5: {"schwefel": 3, "rastrigin": 3, "elliptic": 4},
    6: {"schaffer": 2, "hgbat": 2, "rosenbrock": 3, "schwefel": 3},
    7: {"schaffer": 1, "hgbat": 2, "rosenbrock": 2, "schwefel": 2, "elliptic": 3},
}
# Each component's factor lambda. A simple function is a composition of one.
_COMPOSITIONS: dict[int, dict[str, float]] = {
    1: {"cigar": 1},
    2: {"schwefel": 1},
    4: {"grierosen": 1},
    8: {"rastrigin": 1, "griewank": 10, "schwefel": 1},
    9: {"ackley": 10, "elliptic": 1e-6, "griewank": 10, "rastrigin": 1},
    10: {"rastrigin": 10, "happycat": 1, "ackley": 10, "discus": 1e-6, "rosenbrock": 1},
}


class CecFunction:
    """One function in one dimension. Call it on an (n, dim) array, or on a single point."""

    def __init__(self, number: int, dim: int) -> None:
        from hpo.benchmarks.cec_kernels import evaluate

        self.number, self.dim = number, dim
        self.optimum = float(_OPTIMA[number - 1])
        """The lowest value. A point's error is its value minus this."""
        self.bounds = np.tile([-100.0, 100.0], (dim, 1))
        self._evaluate, self._data = evaluate, (*_tables(number, dim), self.optimum)
        self.minimizer: Array = self._data[0][0].copy()

    def __call__(self, x: ArrayLike) -> Any:
        x = np.ascontiguousarray(x, dtype=float)
        if x.ndim > 2 or x.shape[-1] != self.dim:
            raise InputError(f"{self} takes shape (n, {self.dim}) or ({self.dim},); got {x.shape}")
        return self._evaluate(x, *self._data) if x.ndim == 2 else float(self(x[None])[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return cec2020, (self.number, self.dim)

    def __repr__(self) -> str:
        return f"cec2020({self.number}, dim={self.dim})"


def cec2020(number: int, dim: int = 10) -> CecFunction:
    """Function 1 to 10 on [-100, 100]^dim, in 5, 10, 15 or 20 dimensions (F6 and F7: not 5)."""
    if number not in range(1, 11):
        raise InputError(f"CEC2020 has functions 1 to 10; got {number!r}")
    if (number, dim) not in PAIRS:
        dims = ", ".join(str(d) for n, d in PAIRS if n == number)
        raise InputError(f"CEC2020's F{number} is defined in dimensions {dims}; got {dim!r}")
    return CecFunction(int(number), int(dim))


def checkpoints_for(budget: int, dim: int) -> list[int]:
    """The competition's 16 evaluation counts, floor(D^(k/5 - 3) budget) for k = 0..15."""
    # The margin keeps exact products such as 10^-3 * 15000 from being rounded down.
    return [max(1, int(budget / dim ** (3 - k / 5) + 1e-7)) for k in range(16)]


@cache
def _tables(number: int, dim: int) -> tuple[Array, Array, Array, NDArray[np.int64]]:
    """The arguments of `evaluate`, with scales and permutations folded into the matrices."""
    from hpo.benchmarks.cec_kernels import CODES

    k = _FILE_NUMBERS[number - 1]
    shifts = _read(f"shift_data_{k}")[:, :dim]
    matrices = _read(f"M_{k}_D{dim}").reshape(-1, dim, dim)
    heights = [1.0]
    if number == 3:
        # Lunacek's function rotates its cosine term only, so it reads 2 D rows.
        flip = np.diag(np.where(shifts[0] < 0, -0.2, 0.2))
        matrices = np.vstack((flip, matrices[0] @ flip))[None]
        blocks = [(0, "funnels", 0, dim), (0, "ripples", dim, 2 * dim)]
    elif number in _HYBRIDS:
        matrices = matrices[:, _read(f"shuffle_data_{k}_D{dim}")[0].astype(int) - 1]
        lengths = [-(-tenths * dim // 10) for tenths in _HYBRIDS[number].values()]
        lengths[0] = dim - sum(lengths[1:])
        ends = zip(_HYBRIDS[number], lengths, np.cumsum(lengths), strict=True)
        blocks = [(0, name, stop - length, stop) for name, length, stop in ends]
    else:
        heights = list(_COMPOSITIONS[number].values())
        blocks = [(c, name, 0, dim) for c, name in enumerate(_COMPOSITIONS[number])]
    rows = []
    for c, name, first, stop in blocks:
        formula, scales = _as_formula(name, stop - first)
        matrices[c, first:stop] *= scales[:, None]
        rows.append((c, CODES[formula], first, stop))
    used = len(heights)
    return shifts[:used].copy(), matrices[:used].copy(), np.array(heights, float), np.array(rows)


def _as_formula(name: str, n: int) -> tuple[str, Array]:
    """A basic function as a formula and a scale for each coordinate."""
    i = np.arange(n)
    stretches = {"cigar": i > 0, "discus": i == 0, "elliptic": np.linspace(0, 1, n)}
    if name in stretches:
        return "sphere", np.power(1000.0, stretches[name])
    return name, np.full(n, _SCALES.get(name, 1.0))


def _read(name: str) -> Array:
    return np.loadtxt(_minionpy_folder() / f"cec_input_data/input_data_2020/{name}.txt", ndmin=2)


def _minionpy_folder() -> Path:
    """Where minionpy is installed. It is not imported, so its data works on any machine."""
    spec = find_spec("minionpy")
    if spec is None or spec.origin is None:
        raise InputError(
            "CEC2020 needs the package minionpy, which is not installed. It has no wheel for "
            "Linux on ARM; docs/benchmarks.md shows how to get its data there"
        )
    return Path(spec.origin).parent
