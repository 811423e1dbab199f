"""The reader that turns a user's table into labelled rows, grouped for splitting."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from hpo.errors import InputError

from ..cache import digest
from . import files, formats, units
from .dataset import Array, Dataset, Index, Origin
from .names import numbered, position, some, span
from .rows import RowPreprocessor
from .sheet import MISSING, Sheet, counts_rows
from .splits import runs_per_class

MAX_CATEGORIES = 30
MAX_COLUMNS = 10_000
_NO_NAME = r"(?i)|nan|#N/A|#\w+[!?]"


def read_sheet(path: Path, wanted: Sequence[str], tab: str | None) -> Sheet:
    if path.is_dir():
        raise InputError("is a folder, not a table")
    file = files.single(path)
    sheet = formats.read(file.content(), file.suffix, wanted, tab)
    if len(sheet.names) > MAX_COLUMNS:
        raise InputError(f"has {len(sheet.names):,} columns, and the limit is {MAX_COLUMNS:,}")
    return sheet


def labelled(
    path: Path, label: str, group: str | None, ignore: Sequence[str], tab: str | None
) -> Dataset:
    with files.reading(path):
        sheet = read_sheet(path, [label, group or label], tab)
        if not any(sheet.names):
            raise InputError(f"has no header with the column {label!r}")
        target = position(label, sheet.names, "column")
        y, classes, notes = named(sheet, target)
        units.check_classes(classes)
        used = {target, *(position(name, sheet.names, "column") for name in ignore)}
        groups = np.zeros_like(y)
        if group is not None:
            used.add(column := position(group, sheet.names, "column"))
            groups, _, merged = named(sheet, column)
            notes += merged
        table, columns = _features(sheet, used, y, notes)
        outer, runs, plan = _units(y, groups, classes)

    preprocessor = RowPreprocessor(columns, sheet.names[target], tab)
    inputs, rows = preprocessor(table)
    lines = [
        f"Read {path.name}: {len(y):,} rows ({span(np.bincount(y))} per class)"
        + (f" in {groups.max() + 1:,} groups" if group else "")
        + f", {len(classes)} classes ({some(classes, 30)}), "
        f"{len(columns):,} columns ({some(columns, 12)}).",
        *(f"{note}." for note in sheet.notes),
        *notes,
    ]
    if group is None:
        lines.append("Without `group`, the rows of a class count as one recording.")
    lines += plan.notes(classes, group is not None)
    origin = Origin(rows, None, outer, "rows", tuple(lines))
    key = digest(inputs, y, runs, classes, preprocessor)
    example = table.head(3).copy()
    return Dataset(
        inputs, y, runs, classes, key, preprocessor, example, preprocessor.features, origin=origin
    )


def named(sheet: Sheet, i: int) -> tuple[Index, tuple[str, ...], list[str]]:
    """Read column `i` as names, numbered as by `numbered`. "None" and "NA" can be names."""
    encoded = sheet.texts(i).dictionary_encode()
    cells, rows = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    if gaps := [n for n, cell in enumerate(cells) if re.fullmatch(_NO_NAME, cell)]:
        raise sheet.wrong(
            i, int(np.argmax(rows == gaps[0])), "a value is missing. Fill it in or remove the row"
        )
    codes, names, notes = numbered(cells, np.bincount(rows).tolist())
    return codes[rows], names, notes


def _features(
    sheet: Sheet, used: set[int], y: Index, notes: list[str]
) -> tuple[pd.DataFrame, dict[str, tuple[str, ...]]]:
    """The columns that a model may learn from, and the categories of each."""
    table, columns = {}, {}
    for i, name in enumerate(sheet.names):
        if i in used:
            continue
        categories: tuple[str, ...] = ()
        if sheet.is_clock(i) or counts_rows(name, values := sheet.numbers(i), first=i == 0):
            notes.append(f"Column {sheet.title(i)} counts time or rows, so it is left out.")
            continue
        if not name:
            raise InputError(f"column {i + 1} has no name")
        if name in table:
            raise InputError(f"there is more than one column named {name!r}")
        if np.isnan(values).all():
            values, categories = _categories(sheet, i)
        if len(categories) == 1:
            notes.append(f"Column {name!r} holds the same text throughout, so it is left out.")
            continue
        if _duplicates_label(sheet.complete(i, values), y):
            notes.append(f"Column {name!r} is the label under other names, so it is left out.")
            continue
        if categories:
            notes.append(f"Column {name!r} holds categories: {some(categories)}.")
            values = np.array(categories, object)[values]
        elif np.all(values == values.round()) and np.abs(values).max() < 2**53:
            values = values.astype(np.int64)
        table[name], columns[name] = values, categories
    if not table:
        raise InputError(" ".join(["has no column to learn from.", *notes]))
    return pd.DataFrame(table, copy=False), columns


def _categories(sheet: Sheet, i: int) -> tuple[Index, tuple[str, ...]]:
    cells = sheet.texts(i).unique().to_pylist()
    if all(re.fullmatch(MISSING, cell) for cell in cells):
        raise InputError(f"column {sheet.title(i)} is empty. List it under `ignore`")
    if len(cells) > MAX_CATEGORIES:
        cause = f"{cells[0][:40]!r} is not a number, and there are too many values for categories"
        raise sheet.wrong(i, 0, f"{cause}. Keep only numbers in it, or list it under `ignore`")
    return named(sheet, i)[:2]


def _duplicates_label(values: Array, y: Index) -> bool:
    each = np.zeros(y.max() + 1)
    each[y] = values
    return bool(np.all(each[y] == values)) and len(np.unique(each)) == len(each)


def _units(y: Index, groups: Index, classes: Sequence[str]) -> tuple[Index, Index, units.SplitPlan]:
    """Assign each row to a unit for the test split and a run for validation, and return the plan.

    The rows of one class in one group count as a recording, in the file's order.
    """
    cells, source, sizes = np.unique(
        groups * len(classes) + y, return_inverse=True, return_counts=True
    )
    plan = units.plan(cells % len(classes), cells // len(classes))
    pieces = [
        (r, i, stop - start)
        for r, size in enumerate(sizes.tolist())
        for i, (start, stop) in enumerate(plan.pieces(r, size))
    ]
    back = np.empty_like(source)
    back[np.argsort(source, kind="stable")] = np.arange(len(source))
    counts = [count for *_, count in pieces]
    outer, runs = (np.repeat(n, counts)[back] for n in plan.units([p[:2] for p in pieces]))
    too_small = np.flatnonzero(runs_per_class(y, runs) < 3)
    if len(too_small):
        label = too_small[0]
        rows = np.count_nonzero(y == label)
        raise InputError(
            f"class {classes[label]!r} has only {rows} {'rows' if rows > 1 else 'row'}: too "
            "few for training, validation and a test. Is it misspelt?"
        )
    return outer, runs, plan
