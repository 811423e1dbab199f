"""The reader of a user's recordings from a folder, an archive or one file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from hpo.errors import InputError, at

from . import arrays, files, formats
from .channels import Channels, Recording
from .dataset import Array
from .files import File
from .names import fold, natural, some, tidy

MAX_RECORDINGS = 1_000_000
Parts = tuple[str, ...]
_READABLE = formats.SHEETS | arrays.ARRAYS
_DOCUMENTATION = re.compile(r"(read ?me|licen[cs]e|notes?|copying)(\.\w+)?", re.I)
_SPLIT_FOLDERS = {"train", "training", "test", "testing", "val", "valid", "validation"}


@dataclass
class Reader(Channels):
    """A reader that finds recordings and their labels, and notes what it left out or assumed."""

    count: int | None = None
    """The number of channels, when reading for a model. Labels are then optional."""
    _noted_in: dict[str, list[str]] = field(default_factory=dict, init=False)

    def read(self, path: Path) -> list[Recording]:
        with files.reading(path), files.listed(path) as found:
            usable = [
                f for f in found if f.suffix in _READABLE and not _DOCUMENTATION.fullmatch(f.name)
            ]
            if not usable:
                kinds = some(sorted(_READABLE), 20)
                raise InputError(f"no recordings found. They may be {kinds}, also in a .zip")
            files.check_size(sum(file.size for file in usable))
            if skipped := {f.name for f in found} - {f.name for f in usable} - {""}:
                self.notes.append(f"Not read: {some(sorted(skipped))}")
            if len(usable) == 1 and usable[0].suffix in arrays.ARRAYS:
                return self._container(usable[0])
            usable = usable if self.count else self._in_classes(usable, found)
            depth = _common_depth(usable)
            recordings: list[Recording] = []
            for file in sorted(usable, key=lambda file: list(map(natural, file.parts))):
                parts = tuple(map(tidy, file.parts[depth:]))
                before = len(self.notes)
                with files.reading(name := "/".join(parts)):
                    recordings += _named_by_path(parts, self._file(file))
                while len(self.notes) > before:
                    self._noted_in.setdefault(self.notes.pop(before), []).append(name)
            return recordings

    def remarks(self) -> list[str]:
        """The notes on what was left out or assumed, as sentences without repeats."""
        placed = [f"{note} ({some(names, 2)})" for note, names in self._noted_in.items()]
        return [f"{note}." for note in dict.fromkeys([*self.notes, *placed])]

    def _in_classes(self, usable: list[File], found: list[File]) -> list[File]:
        """Keep the files inside class folders, and leave out others, such as a list of labels."""
        inside, depth = usable, _common_depth(usable)
        while deeper := [file for file in inside if len(file.parts) > depth + 1]:
            if len(deeper) == len(inside):
                break
            inside, depth = deeper, _common_depth(deeper)
        if not deeper:
            raise InputError("should hold two or more class folders, with a file per recording")
        if loose := {file.parts for file in usable} - {file.parts for file in inside}:
            names = some(sorted(parts[-1] for parts in loose))
            self.notes.append(f"Not read, being in no class's folder: {names}")
        filled = {file.parts[: depth + 1] for file in inside}
        if {fold(parts[-1]) for parts in filled} <= _SPLIT_FOLDERS:
            raise InputError("is already split. Merge its parts into one folder per class")
        for parts in (file.parts for file in found if len(file.parts) > depth + 1):
            if parts[:depth] == inside[0].parts[:depth] and parts[: depth + 1] not in filled:
                raise InputError(f"the folder {parts[depth]!r} has no recordings that can be read")
        return inside

    def _file(self, file: File) -> list[Recording]:
        if file.suffix in formats.SHEETS:
            wanted = [name for name in self.chosen if isinstance(name, str)]
            return [self.of_sheet(formats.read(file.content(), file.suffix, wanted))]
        return self.of_variables(arrays.read(file.content(), file.suffix))

    def _container(self, file: File) -> list[Recording]:
        """Read the recordings of a data set that is a single array file.

        The file holds signals with labels, or a MATLAB struct with a field per class.
        """
        everything = arrays.read(file.content(), file.suffix)
        variables, names, rate = arrays.unwrapped(everything)
        present = set(map(fold, variables))
        if present & set(arrays.SIGNALS) and present != {"x", "y", "z"}:  # not three axes
            return self._labelled(variables, names, rate, tidy(file.name))
        if not any(isinstance(value, dict | list) for value in variables.values()):
            if self.count:
                return list(_named_by_path((tidy(file.name),), self.of_variables(everything)))
            raise InputError(f"has {some(variables) or 'nothing'}; it needs `signals` and `labels`")
        recordings: list[Recording] = []
        for parts, value in sorted(_leaves(variables), key=lambda e: list(map(natural, e[0]))):
            if isinstance(value, dict):
                with at(".".join(parts)):
                    recordings += _named_by_path(parts, self.of_variables(value))
            elif isinstance(value, np.ndarray) and value.dtype.kind != "U" and len(parts) > 1:
                with at(".".join(parts)):
                    recordings += _named_by_path(parts, [self.of_array(value, names, rate)])
            else:
                self.notes.append(f"The field {parts[-1]!r} was not read")
        if not recordings:
            raise InputError("holds no array of samples")
        return recordings

    def _labelled(
        self, variables: dict[str, Any], names: list[str], rate: float | None, file: str
    ) -> list[Recording]:
        signals = arrays.pop(variables, arrays.SIGNALS)
        labels, groups, classes = (
            None if (value := arrays.pop(variables, key)) is None else arrays.texts(value, key[0])
            for key in (arrays.LABELS, arrays.GROUPS, arrays.CLASSES)
        )
        if labels is None and not self.count:
            raise InputError("has no `labels`. Add them, or use a folder per class")
        if variables:
            self.notes.append(f"Not read: the variables {some(variables)}")
        if not isinstance(signals, list):
            signals = self._stacked(arrays.numeric(signals), len(labels or [0]))
        for what, given in (("labels", labels), ("groups", groups)):
            if given is not None and len(given) != len(signals):
                raise InputError(f"has {len(signals):,} recordings, but {len(given):,} {what}")
        if not 0 < len(signals) <= MAX_RECORDINGS:
            raise InputError(f"has {len(signals):,} recordings; the limit is {MAX_RECORDINGS:,}")
        labels = arrays.class_names(labels, classes) if labels and classes else labels
        if isinstance(signals, list):
            found = []
            for n, signal in enumerate(signals, 1):
                with at(f"recording {n}"):
                    found.append(self.of_array(signal, names, rate))
        else:
            found = self.of_stack(signals, names, rate)
        titles = [f"recording {n + 1}" for n in range(len(found))] if len(found) > 1 else [file]
        nothing = [None] * len(found)
        facts = zip(found, titles, labels or nothing, groups or nothing, strict=True)
        return [Recording(r.x, r.channels, r.rate, name, y, group) for r, name, y, group in facts]

    def _stacked(self, signals: Array, labels: int) -> Array:
        """Arrange an array of signals so that its first axis counts recordings."""
        if labels == 1:
            rows = (
                signals.ndim == 2 and self.count == 1 and not self.chosen and min(signals.shape) > 1
            )
            return signals if signals.ndim > 2 or rows else signals[None]
        if signals.ndim > 1 and len(signals) != labels and signals.shape[-1] == labels:
            return np.moveaxis(signals, -1, 0)
        return np.atleast_1d(signals)


def _common_depth(found: list[File]) -> int:
    """The number of leading folders that the paths of all these files share."""
    levels = zip(*(file.parts[:-1] for file in found), strict=False)
    return len(list(takewhile(lambda names: len(set(names)) == 1, levels)))


def _leaves(value: Any, parts: Parts = ()) -> Iterator[tuple[Parts, Any]]:
    """Walk nested structs and cell arrays, and yield each innermost value with its path.

    Below a class's field, a struct of vectors is one recording with named channels.
    """
    inside = value.values() if isinstance(value, dict) and len(parts) > 1 else [{}]
    vectors = not any(isinstance(v, dict | list) or np.ndim(v) > 1 for v in inside)
    if vectors or not isinstance(value, dict | list):
        yield parts, value
        return
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value, 1):
        yield from _leaves(inner, (*parts, str(key)))


def _named_by_path(parts: Parts, found: list[Recording]) -> Iterator[Recording]:
    """Name, label and group recordings by their path: class/file, or class/group/file."""
    name, several = "/".join(parts), len(found) > 1
    group = parts[1] if len(parts) > 2 else name if several else None
    label = parts[0] if len(parts) > 1 else None
    for n, one in enumerate(found, 1):
        yield replace(one, name=f"{name}#{n}" if several else name, label=label, group=group)
