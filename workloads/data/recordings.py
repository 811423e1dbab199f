"""A user's recordings, from a folder, an archive or one file."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from hpo.errors import InputError, at

from . import arrays, files, formats
from .dataset import Array
from .names import fold, natural, position, some, tidy
from .sheet import MISSING, Sheet, counts_rows

MAX_CHANNELS = 1024
Parts = tuple[str, ...]
_READABLE = formats.SHEETS | arrays.ARRAYS
_PROSE = re.compile(r"(read ?me|licen[cs]e|notes?|copying)(\.\w+)?", re.I)
_SECONDS = re.compile(
    r"(t|time|zeit|temps|tiempo|seconds?)[\W_]*(?P<unit>[mµμu]?)(s|sec)?\W*", re.I
)
_SPLIT_FOLDERS = {"train", "training", "test", "testing", "val", "valid", "validation"}


@dataclass(frozen=True)
class Recording:
    name: str
    x: Array
    """float32 (channels, length)"""
    channels: tuple[str, ...] = ()
    rate: float | None = None
    label: str | None = None
    group: str | None = None


@dataclass
class Reader:
    chosen: Sequence[int | str] = ()
    count: int | None = None
    """The number of channels, when a model says what to expect."""
    notes: dict[str, None] = field(default_factory=dict)
    """What was left out or assumed, each said once."""

    def read(self, path: Path) -> list[Recording]:
        with files.reading(path), files.listed(path) as found:
            usable = [
                f for f in found if f.suffix in _READABLE and not _PROSE.fullmatch(f.parts[-1])
            ]
            if not usable:
                kinds = some(sorted(_READABLE), 20)
                raise InputError(f"no recordings found. They may be {kinds}, also in a .zip")
            files.check_size(sum(file.size for file in usable))
            if skipped := {f.parts[-1] for f in found} - {f.parts[-1] for f in usable} - {""}:
                self.notes[f"Not read: {some(sorted(skipped))}."] = None
            if len(usable) == 1 and usable[0].suffix in arrays.ARRAYS:
                return self._container(usable[0])
            depth = _shared_depth([file.parts for file in usable])
            usable = self._in_classes(usable, found, depth)
            recordings = []
            for file in sorted(usable, key=lambda file: list(map(natural, file.parts))):
                parts = tuple(map(tidy, file.parts[depth:]))
                with files.reading("/".join(parts)):
                    files.check_size(file.size, files.MAX_FILE_BYTES)
                    recordings += _placed(parts, self._file(file))
            return recordings

    def _in_classes(
        self, usable: list[files.File], found: list[files.File], depth: int
    ) -> list[files.File]:
        """Without files beside the class folders, such as a list of labels."""
        inside = [file for file in usable if len(file.parts) > depth + 1]
        if not inside or self.count:
            return usable
        if loose := [file.parts[-1] for file in usable if len(file.parts) == depth + 1]:
            self.notes[f"Not read, being in no class's folder: {some(loose)}."] = None
        filled = {file.parts[: depth + 1] for file in inside}
        if {fold(parts[-1]) for parts in filled} <= _SPLIT_FOLDERS:
            raise InputError("is already split. Merge its parts into one folder per class")
        for parts in (file.parts for file in found if len(file.parts) > depth + 1):
            if parts[:depth] == inside[0].parts[:depth] and parts[: depth + 1] not in filled:
                raise InputError(f"the folder {parts[depth]!r} has no recordings that can be read")
        return inside

    def _file(self, file: files.File) -> list[Recording]:
        if file.suffix in formats.SHEETS:
            wanted = [name for name in self.chosen if isinstance(name, str)]
            return [self._from_sheet(formats.read(file.read(), file.suffix, wanted))]
        return self._from_variables(arrays.read(file.read(), file.suffix))

    def _from_variables(self, variables: dict[str, Any]) -> list[Recording]:
        """One array, or one vector per channel."""
        while len(variables) == 1 and isinstance(inner := next(iter(variables.values())), dict):
            variables = inner
        rate, names = _rate(variables), _channel_names(variables)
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
            rows = [arrays.numeric(value) for value in found.values()]
            return [self._from_rows(list(found), rows, rate)]
        (array,) = found.values()
        return [self._from_array(x, names, rate) for x in (array if array.ndim == 3 else [array])]

    def _container(self, file: files.File) -> list[Recording]:
        """Signals with labels, or a MATLAB struct with a field per class."""
        variables = arrays.read(file.read(), file.suffix)
        above = dict(variables)
        rate, names = _rate(variables), _channel_names(variables)
        while len(variables) == 1 and isinstance(inner := next(iter(variables.values())), dict):
            variables = dict(inner)
            rate, names = _rate(variables) or rate, _channel_names(variables) or names
        if any(fold(name) in arrays.SIGNALS for name in variables) and (
            file.suffix == ".npy" or {fold(name) for name in variables} != {"x", "y", "z"}
        ):
            return self._labelled(variables, names, rate, tidy(file.parts[-1]))
        if not any(isinstance(value, dict | list) for value in variables.values()):
            if self.count:
                return list(_placed(file.parts[-1:], self._from_variables(above)))
            raise InputError(
                f"has {some(variables) or 'nothing'}, but needs `signals` and `labels`"
            )
        recordings = []
        for parts, value in sorted(_leaves(variables), key=lambda e: list(map(natural, e[0]))):
            if isinstance(value, np.ndarray) and value.dtype.kind != "U" and len(parts) > 1:
                with at(".".join(parts)):
                    recordings += _placed(parts, [self._from_array(value, names, rate)])
            else:
                self.notes[f"The field {parts[-1]!r} was not read."] = None
        if not recordings:
            raise InputError("holds no array of samples")
        return recordings

    def _labelled(
        self, variables: dict[str, Any], names: list[str], rate: float | None, stem: str
    ) -> list[Recording]:
        signals = arrays.pop(variables, arrays.SIGNALS)
        labels, groups, classes = (
            None if (value := arrays.pop(variables, key)) is None else arrays.texts(value, key[0])
            for key in (arrays.LABELS, arrays.GROUPS, arrays.CLASSES)
        )
        if labels is None and not self.count:
            raise InputError("has no `labels`. Add them, or use a folder per class")
        if variables:
            self.notes[f"Not read: the variables {some(variables)}."] = None
        if not isinstance(signals, list):
            signals = self._stacked(arrays.numeric(signals), labels and len(labels))
        for what, given in (("labels", labels), ("groups", groups)):
            if given is not None and len(given) != len(signals):
                raise InputError(f"has {len(signals):,} recordings, but {len(given):,} {what}")
        if not 0 < len(signals) <= files.MAX_FILES * 10:
            raise InputError(f"has {len(signals):,} recordings; 1 to 1,000,000 can be read")
        labels = arrays.class_names(labels, classes) if labels and classes else labels
        recordings = []
        for n, signal in enumerate(signals):
            with at(name := f"recording {n + 1}"):
                one = self._from_array(signal, names, rate)
            name = name if len(signals) > 1 else stem
            label, group = (given[n] if given else None for given in (labels, groups))
            recordings.append(replace(one, name=name, label=label, group=group))
        return recordings

    def _stacked(self, signals: Array, count: int | None) -> Array:
        """With recordings along the first axis."""
        if count is None or count == 1:
            several = signals.ndim == 2 and self.count == 1 and not self.chosen
            return (
                signals if signals.ndim > 2 or (several and signals.shape[1] > 1) else signals[None]
            )
        if signals.ndim > 1 and len(signals) != count and signals.shape[-1] == count:
            return np.moveaxis(signals, -1, 0)
        return signals

    def _from_array(self, value: Any, names: list[str], rate: float | None) -> Recording:
        x = np.atleast_2d(arrays.numeric(value).squeeze())
        if x.ndim > 2 or not x.size:
            raise InputError(f"has the shape {x.shape}, not channels by samples")
        x = x.T if len(x) > x.shape[1] else x  # time is the longer axis
        if names and len(names) != len(x):
            raise InputError(f"has {len(x)} channels, but {len(names)} channel names")
        return self._from_rows(names or [""] * len(x), list(x), rate)

    def _from_sheet(self, sheet: Sheet) -> Recording:
        self.notes.update(dict.fromkeys(sheet.notes))
        columns: Sequence[int] = range(len(sheet.names))
        if not any(sheet.names) and len(columns) > len(sheet.lines):  # a row per channel
            x = np.array([sheet.complete(i, sheet.numbers(i)) for i in columns])
            return self._from_array(x, [], None)
        kept, rows = [], []
        for i in columns:
            values = sheet.numbers(i)
            if np.isnan(values[0]) and np.isnan(values).all() and _is_remark(sheet, i):
                self.notes[f"Column {sheet.title(i)} holds text, so it is no channel."] = None
            else:
                kept.append(i)
                rows.append(values)
        names = [sheet.names[i] for i in kept]
        return self._from_rows(names, rows, None, lambda n: sheet.complete(kept[n], rows[n]))

    def _from_rows(
        self, names: list[str], rows: list[Array], rate: float | None, check: Any = None
    ) -> Recording:
        channels = []
        for n, (name, row) in enumerate(zip(names, rows, strict=True)):
            asked = name and name in self.chosen
            if len(rows) > 1 and (name or not n) and not asked and counts_rows(name, row, not n):
                self.notes[
                    f"Column {repr(name) if name else 1} counts time, so it is no channel."
                ] = None
                rate = rate or _rate_of(name, row)
            else:
                channels.append(n)
        if not 0 < len(channels) <= MAX_CHANNELS:
            raise InputError(f"has {len(channels):,} channels; 1 to {MAX_CHANNELS:,} can be read")
        titles = [names[n] for n in channels]
        channels = [channels[_channel(key, titles)] for key in self.chosen] or channels
        if len({len(rows[n]) for n in channels}) > 1:
            lengths = some(f"{names[n]} has {len(rows[n]):,}" for n in channels)
            raise InputError(f"its channels differ in length: {lengths} samples")
        with np.errstate(over="ignore"):
            x = np.array([rows[n] for n in channels], np.float32)
        if not np.isfinite(x).all():
            sample, c = np.argwhere(~np.isfinite(x.T))[0]
            if check:
                check(channels[c])
            value = rows[channels[c]][sample]
            cause = "a value is missing" if np.isnan(value) else f"{value} is out of range"
            raise InputError(f"channel {c}, sample {sample} (both counted from 0): {cause}")
        titles = [names[n] for n in channels]
        return Recording("", x, tuple(titles) if all(titles) else (), rate)


def aligned(
    recordings: list[Recording], like: tuple[int, Sequence[str], str] | None, by_name: bool
) -> list[Recording]:
    """All with the same channels in the same order: those of `like`, or else the commonest."""
    if like is None:
        count = Counter(len(r.x) for r in recordings).most_common(1)[0][0]
        first = max((r for r in recordings if len(r.x) == count), key=lambda r: bool(r.channels))
        like = count, first.channels, first.name
    count, names, other = like
    result = []
    for one in recordings:
        if by_name and names and one.channels and one.channels != tuple(names):
            missing = set(map(fold, names)) - set(map(fold, one.channels))
            if missing or len(one.x) != count:
                raise InputError(
                    f"{one.name} has the channels {some(one.channels)}, but {other} has "
                    f"{some(names)}. Choose by name or number with `channels`"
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


def _is_remark(sheet: Sheet, i: int) -> bool:
    """A clock, or the same word in every row."""
    words = sheet.texts(i).unique().to_pylist()
    return sheet.is_clock(i) or (len(words) == 1 and not re.fullmatch(MISSING, words[0]))


def _rate(variables: dict[str, Any]) -> float | None:
    if (value := arrays.pop(variables, arrays.RATE)) is None:
        return None
    rates = np.unique(arrays.numeric(value))
    if len(rates) != 1 or not 0 < rates[0] < np.inf:
        raise InputError(f"its rate should be one positive number, not {some(rates)}")
    return float(rates[0])


def _channel_names(variables: dict[str, Any]) -> list[str]:
    names = arrays.pop(variables, arrays.CHANNELS)
    return [] if names is None else arrays.texts(names, "channels")


def _rate_of(name: str, times: Array) -> float | None:
    if not (match := _SECONDS.fullmatch(name)) or not times[-1] > times[0]:
        return None
    unit = {"": 1, "m": 1e-3}.get(match["unit"].lower(), 1e-6)
    return float(f"{(len(times) - 1) / (times[-1] - times[0]) / unit:.6g}")


def _shared_depth(paths: list[Parts]) -> int:
    """How many folders wrap all the files. Loose files beside a lone folder do not count."""
    depth = 0
    while len(paths[0]) > depth + 1 and all(
        p[:-1][: depth + 1] == paths[0][: depth + 1] for p in paths
    ):
        depth += 1
    return depth


def _leaves(value: Any, parts: Parts = ()) -> Iterator[tuple[Parts, Any]]:
    if not isinstance(value, dict | list):
        yield parts, value
        return
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value, 1):
        yield from _leaves(inner, (*parts, str(key)))


def _placed(parts: Parts, found: list[Recording]) -> Iterator[Recording]:
    """Named and labelled by place: class/file, or class/group/file."""
    name, several = "/".join(parts), len(found) > 1
    group = parts[1] if len(parts) > 2 else name if several else None
    label = parts[0] if len(parts) > 1 else None
    for n, one in enumerate(found, 1):
        yield replace(one, name=f"{name}#{n}" if several else name, label=label, group=group)
