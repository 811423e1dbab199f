"""Code that finds a recording's channels in a sheet or in arrays."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hpo.errors import InputError

from . import arrays
from .dataset import Array
from .names import fold, position, some
from .sheet import MISSING, Sheet, counts_rows

MAX_CHANNELS = 1024
# Refuses a row that has a gap, in words that suit the file.
Check = Callable[[int], object]
_SECONDS = re.compile(r"(t|time|zeit|temps|tiempo|seconds?)[\W_]*(?P<unit>[mµu]?)(s|sec)?\W*", re.I)


@dataclass(frozen=True)
class Recording:
    """One continuous measurement, with its channels and whatever else its file says about it."""

    x: Array
    """float32 (channels, length)"""
    channels: tuple[str, ...] = ()
    rate: float | None = None
    name: str = ""
    label: str | None = None
    group: str | None = None


@dataclass
class Channels:
    """A converter from sheets and arrays to recordings, which keeps only the `chosen` channels."""

    chosen: Sequence[int | str] = ()
    notes: list[str] = field(default_factory=list, init=False)
    """What was left out or assumed."""

    def of_variables(self, variables: dict[str, Any]) -> list[Recording]:
        """The recordings in a file's variables, which are one array or one vector per channel."""
        variables, names, rate = arrays.unwrapped(variables)
        found = {
            name: value.squeeze()
            for name, value in variables.items()
            if isinstance(value, np.ndarray) and value.size > 1
        }
        if not found:
            raise InputError("holds no array of samples")
        if len(found) > 1:
            if any(value.ndim > 1 for value in found.values()):
                raise InputError(f"holds several arrays ({some(found)}), not one recording")
            return [self._of_rows(list(found), list(map(arrays.numeric, found.values())), rate)]
        (array,) = found.values()
        return self.of_stack(arrays.numeric(array if array.ndim == 3 else array[None]), names, rate)

    def of_array(self, value: Any, names: list[str], rate: float | None) -> Recording:
        return self.of_stack(arrays.numeric(value)[None], names, rate)[0]

    def of_stack(self, stack: Array, names: list[str], rate: float | None) -> list[Recording]:
        """The recordings in an array whose first axis counts recordings."""
        shape = [1, 1, *(size for size in stack.shape[1:] if size != 1)]
        if len(shape) > 4 or not stack.size:
            raise InputError(
                f"a recording has the shape {stack.shape[1:]}, not channels by samples"
            )
        x = stack.reshape(-1, *shape[-2:])
        x = x.swapaxes(1, 2) if x.shape[1] > x.shape[2] else x  # time is the longer axis
        if names and len(names) != x.shape[1]:
            raise InputError(f"has {x.shape[1]} channels, but {len(names)} channel names")
        kept, titles, found = self._choose(names or [""] * x.shape[1], list(x[0]))
        x = _finite(x if kept == list(range(x.shape[1])) else x[:, kept])
        return [Recording(one, titles, rate or found) for one in x]

    def of_sheet(self, sheet: Sheet) -> Recording:
        self.notes += sheet.notes
        columns = range(len(sheet.names))
        if not any(sheet.names) and len(columns) > len(sheet.lines):  # a line per channel
            return self.of_array(sheet.matrix(), [], None)
        kept, rows = [], []
        for i in columns:
            values = sheet.numbers(i)
            if np.isnan(values[0]) and np.isnan(values).all() and _is_annotation(sheet, i):
                self.notes.append(f"Column {sheet.title(i)} holds text, so it is no channel")
            else:
                kept.append(i)
                rows.append(values)
        names = [sheet.names[i] for i in kept]
        return self._of_rows(names, rows, None, lambda n: sheet.complete(kept[n], rows[n]))

    def _of_rows(
        self, names: list[str], rows: list[Array], rate: float | None, check: Check = lambda n: None
    ) -> Recording:
        kept, titles, found = self._choose(names, rows, check)
        if len({len(rows[n]) for n in kept}) > 1:
            lengths = some(f"{names[n]} has {len(rows[n]):,}" for n in kept)
            raise InputError(f"its channels differ in length: {lengths} samples")
        for n in kept:
            check(n)
        return Recording(_finite([[rows[n] for n in kept]])[0], titles, rate or found)

    def _choose(
        self, names: list[str], rows: list[Array], check: Check = lambda n: None
    ) -> tuple[list[int], tuple[str, ...], float | None]:
        """Choose the rows that are wanted as channels.

        Returns their positions, their names, and the sampling rate if a time axis gives it.
        """
        kept, rate = [], None
        for n, (name, row) in enumerate(zip(names, rows, strict=True)):
            candidate = len(rows) > 1 and (name or not n) and name not in self.chosen
            if candidate and counts_rows(name, row, first=not n):
                check(n)  # a row of totals shows here
                self.notes.append(f"Column {name or 1!r} counts time, so it is no channel")
                rate = rate or _rate(name, row)
            else:
                kept.append(n)
        if not 0 < len(kept) <= MAX_CHANNELS:
            raise InputError(f"has {len(kept):,} channels; 1 to {MAX_CHANNELS:,} can be read")
        kept = [kept[_channel(key, [names[n] for n in kept])] for key in self.chosen] or kept
        titles = tuple(names[n] for n in kept)
        return kept, titles if all(titles) else (), rate


def _finite(stack: Any) -> Array:
    """Convert (recordings, channels, length) to float32, and refuse values that are not finite."""
    with np.errstate(over="ignore"):
        x = np.asarray(stack, np.float32)
    if not np.isfinite(x).all():
        n, channel, sample = np.unravel_index(np.isfinite(x).argmin(), x.shape)
        value = stack[n][channel][sample]
        place = f"channel {channel}, sample {sample} (both counted from 0)"
        if len(x) > 1:
            place = f"recording {n + 1}, {place}"
        cause = "a value is missing" if np.isnan(value) else f"{value} is out of range"
        raise InputError(f"{place}: {cause}")
    return x


def aligned(
    recordings: list[Recording], like: tuple[int, Sequence[str], str] | None, by_name: bool
) -> list[Recording]:
    """Give all recordings the same channels in the same order.

    These are the channels of `like`, or else of a recording with the commonest number of channels.
    """
    spare = like is not None  # a model takes its channels from among more
    if like is None:
        count = Counter(len(r.x) for r in recordings).most_common(1)[0][0]
        first = max((r for r in recordings if len(r.x) == count), key=lambda r: bool(r.channels))
        like = count, first.channels, first.name
    count, names, other = like
    result = []
    for one in recordings:
        if by_name and names and one.channels and one.channels != tuple(names):
            wanted, present = set(map(fold, names)), set(map(fold, one.channels))
            if not (wanted <= present if spare else wanted == present):
                raise InputError(
                    f"{one.name} has the channels {some(one.channels)}, but {other} has "
                    f"{some(names, 24)}. Rename them, or tune with `channels` to choose"
                )
            order = [position(name, one.channels, "channel") for name in names]
            one = replace(one, x=one.x[order], channels=tuple(names))
        if len(one.x) != count:
            raise InputError(f"{one.name} has {len(one.x)} channels, but {other} has {count}")
        result.append(one)
    return result


def _channel(key: int | str, names: list[str]) -> int:
    if isinstance(key, str):
        if not any(names):
            raise InputError(f"its channels have no names, so choose by number, not {key!r}")
        return position(key, names, "channel")
    if not 0 <= key < len(names):
        raise InputError(f"has no channel {key}: there are {len(names)}, counted from 0")
    return key


def _is_annotation(sheet: Sheet, i: int) -> bool:
    """Whether a text column holds dates or times, or the same word in every row."""
    words = sheet.texts(i).unique().to_pylist()
    return sheet.is_clock(i) or (len(words) == 1 and not re.fullmatch(MISSING, words[0]))


def _rate(name: str, times: Array) -> float | None:
    if not (match := _SECONDS.fullmatch(name)) or not times[-1] > times[0]:
        return None
    unit = {"": 1, "m": 1e-3}.get(match["unit"].lower(), 1e-6)
    return float(f"{(len(times) - 1) / (times[-1] - times[0]) / unit:.6g}")
