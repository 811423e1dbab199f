"""The choice of which units a split keeps whole.

These are groups where there are enough of them, else recordings, else blocks of a recording.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from hpo.errors import InputError

from .dataset import Index
from .names import some

BLOCKS = 5
MAX_CLASSES = 1000
GROUP, RECORDING, BLOCK = range(3)


@dataclass(frozen=True)
class SplitPlan:
    """The units by which each class is split: `outer` for the test, and `inner` for validation."""

    y: list[int]
    groups: list[int]
    outer: list[int]
    inner: list[int]

    def pieces(self, recording: int, length: int) -> list[tuple[int, int]]:
        """The start and stop of each stretch of a recording that no example may cross."""
        count = BLOCKS if self.inner[self.y[recording]] == BLOCK else 1
        return [(length * i // count, length * (i + 1) // count) for i in range(count)]

    def units(self, pieces: Sequence[tuple[int, int]]) -> tuple[Index, Index]:
        """The outer unit and the run of each (recording, piece)."""

        def numbers(levels: list[int]) -> Index:
            seen: dict[Hashable, int] = {}
            keys = (
                (("group", self.groups[r]), r, (r, piece))[levels[self.y[r]]] for r, piece in pieces
            )
            return np.array([seen.setdefault(key, len(seen)) for key in keys])

        return numbers(self.outer), numbers(self.inner)

    def notes(self, classes: Sequence[str], grouped: bool) -> list[str]:
        """Sentences that say how the data is split, and where that gives no honest test."""
        unit = "group" if grouped else "recording"
        blocks = f"{BLOCKS} contiguous blocks"
        smaller = {RECORDING: "recordings", BLOCK: blocks}
        kinds = defaultdict(list)
        for name, outer, inner in zip(classes, self.outer, self.inner, strict=True):
            kinds[outer, inner].append(name)
        lines = []
        for (outer, inner), names in sorted(kinds.items()):
            which = "every class" if len(kinds) == 1 else some(names)
            if inner == GROUP:
                lines.append(f"Split by {unit}" + ("." if len(kinds) == 1 else f": {which}."))
            elif outer == GROUP:
                lines.append(
                    f"Only two {unit}s for {which}: one is the test, and the other is split by "
                    f"{smaller[inner]}, so validation scores will be too high."
                )
            else:
                lines.append(
                    f"Warning: only one {unit} for {which}, split by {smaller[outer]}. This is no "
                    f"honest test: a model may recognise the {unit} and not the class."
                )
        return lines


def plan(y: Index, groups: Index) -> SplitPlan:
    """Choose the units of splitting for recordings with these labels and groups."""
    sizes: list[dict[int, int]] = [defaultdict(int) for _ in range(y.max() + 1)]
    for label, group in zip(y.tolist(), groups.tolist(), strict=True):
        sizes[label][group] += 1
    outer, inner = [], []
    for recordings in (list(size.values()) for size in sizes):
        outer.append(GROUP if len(recordings) > 1 else RECORDING if recordings[0] > 1 else BLOCK)
        spare = min(recordings) - (len(recordings) == 1)  # recordings left after the test
        inner.append(GROUP if len(recordings) > 2 else RECORDING if spare > 1 else BLOCK)
    return SplitPlan(y.tolist(), groups.tolist(), outer, inner)


def check_classes(classes: Sequence[str]) -> None:
    if len(classes) < 2:
        raise InputError(f"has only the class {classes[0]!r}; at least two are needed")
    if len(classes) > MAX_CLASSES:
        raise InputError(f"has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}")
