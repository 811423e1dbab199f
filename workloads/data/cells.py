"""A table file as plain cells, for the platform, which finds this through an entry point."""

import math
import re
from collections.abc import Collection
from pathlib import Path

from hpo.errors import InputError

from . import formats
from .sheet import MISSING

_NOT_FINITE = re.compile(rf"{MISSING}|(?i:[-+]?inf(inity)?)")


class Cells:
    """The columns of a CSV, Excel or Parquet file. The header is the row with a `wanted` name."""

    def __init__(self, path: Path, wanted: Collection[str]) -> None:
        self._sheet = formats.read(path.read_bytes(), path.suffix.lower(), wanted)
        self.names = self._sheet.names

    def texts(self, column: int) -> list[str]:
        return self._sheet.texts(column).to_pylist()

    def cells(self, column: int) -> list[float | str]:
        """A finite number, a text, or NaN where the cell is empty or says that it has no value."""
        cells: list[float | str] = []
        for text, number in zip(self.texts(column), self._sheet.numbers(column), strict=True):
            if math.isfinite(number):
                cells.append(float(number))
            else:
                cells.append(math.nan if _NOT_FINITE.fullmatch(text) else text)
        return cells

    def wrong(self, column: int, row: int, cause: str) -> InputError:
        return self._sheet.wrong(column, row, cause)
