"""The reader of data for a finished model. `hpo predict` finds it through an entry point."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hpo.errors import InputError, at

from . import files
from .channels import Recording, aligned
from .dataset import row_names
from .names import fold, position, some
from .recordings import Reader
from .tables import named, read_sheet

Inputs = tuple[list[str], Any, list[str | None], list[str]]


def read(path: Path, layout: Mapping[str, Any], only: Sequence[str] | None) -> Inputs:
    """Read a file or folder as the inputs of a stored model.

    Returns the items' names, the inputs, the labels where there are any, and notes. `only` selects
    items by name.

    `layout` has `columns` ({name: type}) or `width` for a table, or `count` for recordings.
    """
    if "count" in layout:
        return _recordings(path, layout, only)
    with files.reading(path):
        names, table, labels, notes = _table(path, layout)
        if only is not None:
            rows = _find(only, names)
            names, table, labels = list(only), table.iloc[rows], [labels[row] for row in rows]
    return names, table if "columns" in layout else table.to_numpy(), labels, notes


def _table(path: Path, layout: Mapping[str, Any]) -> Inputs:
    kinds = layout.get("columns", {})
    tab = layout.get("sheet") if path.suffix.lower().startswith(".xl") else None
    wanted = [*kinds, *filter(None, [layout.get("label")])]
    try:
        sheet = read_sheet(path, wanted, None)
    except InputError:
        if tab is None:
            raise
        sheet = read_sheet(path, wanted, tab)
    places = {name: position(name, sheet.names, "column") for name in kinds if any(sheet.names)}
    if not places:
        width = layout.get("width", len(kinds))
        if len(sheet.names) != width:
            raise InputError(f"has {len(sheet.names)} columns, but the model takes {width}")
        places = dict(zip(kinds or range(width), range(width), strict=True))
    table = {}
    for name, i in places.items():
        if kinds.get(name) in ("string", "boolean"):
            codes, categories, _ = named(sheet, i)
            values = [fold(c) == "true" if kinds[name] == "boolean" else c for c in categories]
            table[name] = np.array(values)[codes]
        else:
            single = kinds.get(name) == "float"
            table[name] = sheet.complete(i, sheet.numbers(i)).astype("f" if single else "d")
    labels: list[str | None] = [None] * len(sheet.lines)
    if "label" in layout and fold(layout["label"]) in map(fold, sheet.names):
        cells = sheet.texts(position(layout["label"], sheet.names, "column")).to_pylist()
        labels = _spelt(cells, layout)
    names = row_names(np.arange(len(labels)))
    return names, pd.DataFrame(table), labels, [f"{note}." for note in sheet.notes]


def _recordings(path: Path, layout: Mapping[str, Any], only: Sequence[str] | None) -> Inputs:
    chosen, window = layout.get("chosen", ()), layout.get("window", 1)
    rates = layout.get("rates", ())
    reader = Reader(chosen, None if only else layout["count"])  # held-out names are as in tuning
    found = reader.read(path)
    with at(path):
        found = aligned(found, (layout["count"], layout.get("names", ()), "the model"), not chosen)
        if only is not None:
            found = _selected(found, only)
        for one in found:
            if one.x.shape[1] < window:
                raise InputError(
                    f"{one.name} has {one.x.shape[1]:,} samples; the model needs {window:,}"
                )
            if one.rate and rates and not np.isclose(one.rate, rates, rtol=0.02).any():
                known = some(f"{rate:g}" for rate in rates)
                raise InputError(
                    f"{one.name} is sampled at {one.rate:g} Hz; the model needs {known}"
                )
    labels = _spelt([one.label for one in found], layout)
    return [one.name for one in found], [one.x for one in found], labels, reader.remarks()


def _selected(recordings: list[Recording], only: Sequence[str]) -> list[Recording]:
    """Select whole recordings by name, or stretches of them as in `healthy/a.csv[200:300]`."""
    parts = [re.fullmatch(r"(.*?)(?:\[(\d+):(\d+)\])?", name, re.S) for name in only]
    places = [match.groups() for match in parts if match]
    rows = _find([name for name, _, _ in places], [one.name for one in recordings])
    return [
        replace(recordings[row], name=name, x=recordings[row].x[:, int(a or 0) : b and int(b)])
        for name, row, (_, a, b) in zip(only, rows, places, strict=True)
    ]


def _find(wanted: Sequence[str], names: list[str]) -> list[int]:
    rows = {name: row for row, name in enumerate(names)}
    if missing := [name for name in dict.fromkeys(wanted) if name not in rows]:
        raise InputError(
            f"is not the data that the model was tuned on: it lacks {some(missing, 3)}"
        )
    return [rows[name] for name in wanted]


def _spelt(labels: Sequence[str | None], layout: Mapping[str, Any]) -> list[str | None]:
    """Respell labels as the model's class names.

    If none is a class of the model, they are only folder names, and all become None.
    """
    known = {fold(name): name for name in layout.get("classes", ())}
    spelling = {label: known.get(fold(label), label) if label else None for label in set(labels)}
    if known and not set(spelling.values()) & set(known.values()):
        return [None] * len(labels)
    return [spelling[label] for label in labels]
