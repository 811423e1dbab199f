"""Code that turns a table's rows into numbers, in the same way for training and prediction."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from hpo.errors import InputError, unknown

from .dataset import Array, Index
from .names import fold


@dataclass(frozen=True)
class RowPreprocessor:
    """The first stage of a table's model, which keeps numbers and one-hot encodes categories."""

    columns: Mapping[str, tuple[str, ...]]
    """The categories of each column; none for numbers."""
    label: str
    sheet: str | None = None

    examples: ClassVar[str] = "rows"

    @property
    def layout(self) -> dict[str, Any]:
        return {"label": self.label, "sheet": self.sheet}

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(
            feature
            for name, categories in self.columns.items()
            for feature in [f"{name}={category}" for category in categories] or [name]
        )

    def __call__(self, table: Any) -> tuple[Array, Index]:
        table = pd.DataFrame(table)
        parts = []
        for name, categories in self.columns.items():
            if name not in table:
                raise unknown("column", name, map(str, table.columns))
            parts.append(_one_hot(table[name], categories) if categories else _numbers(table[name]))
        return np.column_stack(parts).astype(float, copy=False), np.arange(len(table))


def _numbers(column: pd.Series) -> Array:
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    finite = np.isfinite(values)
    if not finite.all():
        row = finite.argmin()
        raise InputError(f"row {row + 1}, column {column.name!r}: {column.iloc[row]} is no number")
    return values


def _one_hot(column: pd.Series, categories: tuple[str, ...]) -> Array:
    codes, found = pd.factorize(column, use_na_sentinel=False)
    known = {fold(category): i for i, category in enumerate(categories)}
    for code, value in enumerate(found):
        if fold(value) not in known:
            cause = unknown("category", value, categories)
            raise InputError(f"row {np.argmax(codes == code) + 1}, column {column.name!r}: {cause}")
    return np.eye(len(categories))[np.array([known[fold(value)] for value in found], int)[codes]]
