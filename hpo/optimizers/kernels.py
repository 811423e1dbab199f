"""Compiled pieces that the update rules share."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numba.core import event
from numba.extending import register_jitable
from numpy.typing import NDArray

from hpo.caches import njit

Array = NDArray[np.float64]
Indices = NDArray[np.int64]
F = TypeVar("F", bound=Callable[..., object])


class _Stopwatch(event.TimingListener):  # type: ignore[misc]
    seconds = 0.0

    def on_end(self, event: object) -> None:
        super().on_end(event)
        self.seconds = self.duration if self.done else 0.0


COMPILING = _Stopwatch()
"""Time spent compiling or loading code, which is not charged to the study that came first."""
event.register("numba:compiler_lock", COMPILING)


def compiled(function: F) -> F:
    """Compile on first call and cache on disk. Fast-math would make values depend on the batch."""
    return njit(error_model="numpy")(function)


def helper(function: F) -> F:
    """Let compiled code call this function. It becomes part of its callers' cached code.

    numba only notices edits to a caller's own file: after editing a helper that another file uses,
    delete the `.nbi` files in `__pycache__`.
    """
    return register_jitable(error_model="numpy", forceinline=True)(function)


@helper
def clip(value: float, low: float = -1.0, high: float = 1.0) -> float:
    return low if value < low else high if value > high else value


@helper
def sign(a: float, b: float) -> float:
    """The sign of a - b, also where both are infinite."""
    return 1.0 if a > b else -1.0 if a < b else 0.0


@helper
def draw_others(i: int, n: int, r: Array, others: Indices) -> None:
    """Fill `others` with distinct members of range(n) other than i, one per uniform number in r.

    Each number picks by rank among the members that are left.
    """
    for k in range(len(others)):
        rank = int(r[k] * (n - 1 - k))
        pick, previous = rank, -1
        while pick != previous:
            previous, pick = pick, rank + (i <= pick)
            for taken in range(k):
                pick += others[taken] <= previous
        others[k] = pick


@helper
def column_means(x: Array) -> Array:
    mean = np.empty(x.shape[1])
    for j in range(x.shape[1]):
        total = 0.0
        for i in range(len(x)):
            total += x[i, j]
        mean[j] = total / len(x)
    return mean


@compiled
def keep_better(x: Array, f: Array, new_x: Array, new_f: Array, ties: bool) -> None:
    """Overwrite each row of x and f whose challenger is better or, with `ties`, as good."""
    if new_x.shape != x.shape or len(new_f) != len(x) or len(f) != len(x):
        raise ValueError("keep_better needs one candidate for each individual; see its `rows`")
    for i in range(len(f)):
        if new_f[i] < f[i] or (ties and new_f[i] == f[i]):
            f[i] = new_f[i]
            for j in range(x.shape[1]):
                x[i, j] = new_x[i, j]
