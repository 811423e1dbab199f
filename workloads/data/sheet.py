"""A table of cells as read from a file, and the parsing of its text as numbers."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hpo.errors import InputError

from .dataset import Array

MISSING = r"(?i:|[-+]?nan|n/?a|null|none|-+|\?|#.*)"
_POWER = r"(?:[eE][-+]?\d+)?"
_GROUPING = {".": r"[, '’\x{a0}\x{202f}\x{2009}]", ",": r"[. '’\x{a0}\x{202f}\x{2009}]"}
_NUMBER = {
    mark: rf"^[-+]?(([1-9]\d{{0,2}}({group}\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+){_POWER}$"
    for mark, group in _GROUPING.items()
}
_CLOCK = re.compile(
    r"\d{1,2}:\d\d.*|(\d{1,4}([-/.])\d{1,2}\2\d{1,4}|\d{1,2}\W+[a-zA-Z]{3,9}\W+\d{2,4}"
    r"|[a-zA-Z]{3,9} \d{1,2}, \d{4})(\D.*)?"
)
_COUNTER = re.compile(
    r"t[\W_]*([mµu]?s(ec)?)?\W*|(n|id|no|nr)\.?"
    r"|(row|index|unnamed|samples?|(date)?time(stamp)?|sec(onds?)?|zeit|temps|tiempo)([\W_].*)?",
    re.I,
)


@dataclass
class Sheet:
    """The columns of one table, with each row's place in the file for error messages."""

    names: list[str]
    """Empty strings where the header, or a name in it, is absent."""
    columns: list[pa.Array]
    lines: Array
    """Where each row is in the file."""
    place: str = "line"
    delimiter: str = ""
    commas: bool = True
    """False if no cell holds a comma."""
    notes: list[str] = field(default_factory=list)

    def title(self, i: int) -> str:
        return repr(self.names[i]) if self.names[i] else str(i + 1)

    def wrong(self, i: int, row: int, cause: str) -> InputError:
        return InputError(f"{self.place} {self.lines[row]}, column {self.title(i)}: {cause}")

    def texts(self, i: int) -> pa.Array:
        return pc.utf8_trim_whitespace(self.columns[i].cast(pa.string()).fill_null(""))

    def is_clock(self, i: int) -> bool:
        """Whether the column holds dates or times of day."""
        first = str(self.columns[i][0].as_py()).strip()
        return pa.types.is_temporal(self.columns[i].type) or bool(_CLOCK.fullmatch(first))

    def numbers(self, i: int) -> Array:
        """Parse column `i` as numbers, with NaN where a cell is not a number."""
        column = self.columns[i]
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            return _floats(column)
        if not self.commas and self.delimiter != ";":
            with suppress(pa.ArrowInvalid):
                return _floats(column)
        cells = pc.replace_substring(self.texts(i), "−", "-")
        mark = _decimal_mark(cells[:64]) or _decimal_mark(cells) or self._default_mark(i, cells)
        if mark == "." or not _any(cells, r"\."):
            with suppress(pa.ArrowInvalid):
                return _floats(pc.replace_substring(cells, mark, "."))
        cells = pc.if_else(pc.match_substring_regex(cells, _NUMBER[mark]), cells, None)
        cells = pc.replace_substring_regex(cells, rf"^\+|{_GROUPING[mark]}", "")
        return _floats(pc.replace_substring(cells, mark, "."))

    def matrix(self) -> Array:
        """Parse all cells as numbers, as (columns, rows), in one pass to suit a wide sheet."""
        count = len(self.columns)
        joined = replace(
            self,
            names=[""],
            columns=[pa.concat_arrays([cells.cast(pa.string()) for cells in self.columns])],
            lines=np.tile(self.lines, count),
        )
        values = joined.numbers(0).reshape(count, -1)
        for i in np.flatnonzero(~np.isfinite(values).all(1)).tolist():
            self.complete(i, values[i])
        return values

    def complete(self, i: int, values: Array) -> Array:
        """Return `values`, the numbers of column `i`, or raise if one is missing or not finite."""
        bad = np.flatnonzero(~np.isfinite(values))
        if not len(bad):
            return values
        cell = self.texts(i)[int(bad[0])].as_py()
        more = f" ({len(bad):,} such cells in this column)" if len(bad) > 1 else ""
        if re.fullmatch(MISSING, cell):
            raise self.wrong(i, bad[0], f"a value is missing{more}. Fill it in or remove the row")
        if re.fullmatch(r"[-\d]*[.,][\d.,]+", cell):
            more += ". Use one decimal mark throughout"
        raise self.wrong(i, bad[0], f"{cell[:40]!r} is not a finite number{more}")

    def _default_mark(self, i: int, cells: pa.Array) -> str:
        """Choose the decimal mark of a column in which 1,234 or 1.234 can be read both ways."""
        usual = "," if self.delimiter == ";" else "."
        if not _any(cells, r"^[-+]?\d+[.,]\d+$"):
            return usual
        if self._mark_elsewhere:
            return self._mark_elsewhere
        other = "." if usual == "," else ","
        doubtful = pc.match_substring_regex(cells, rf"^[-+]?\d+[{other}]\d+$")
        if not pc.any(doubtful).as_py():
            return usual
        if other == "." and not _any(cells, r"^[-+]?\d+$"):
            return "."  # three decimals throughout
        row = pc.index(doubtful, True).as_py()
        raise self.wrong(
            i,
            row,
            f"{cells[row].as_py()!r} may have decimals or a thousands separator. Save the file "
            "with commas between cells, decimal points and no thousands separators",
        )

    @cached_property
    def _mark_elsewhere(self) -> str | None:
        return next(filter(None, map(_decimal_mark, map(self.texts, range(len(self.names))))), None)


def counts_rows(name: str, values: Array, first: bool) -> bool:
    """Whether a column is a time axis or a row number, which gives away a place in the file."""
    if len(values) < 8:
        return False
    if name and _COUNTER.fullmatch(name):
        return bool(np.mean(np.diff(values.astype(float)) > 0) > 0.9)  # it may restart per run
    a, b, c = map(float, values[:3])
    step = b - a
    if not (step > 0 if first else step == 1) or not abs(c - b - step) <= 0.02 * step:
        return False
    return bool(np.all(np.abs(np.diff(values.astype(float)) - step) <= 0.02 * step))


def _decimal_mark(cells: pa.Array) -> str | None:
    """The decimal mark of these cells, or None if every number can be read both ways."""
    point, comma = (pc.match_substring_regex(cells, _NUMBER[mark]) for mark in ".,")
    only = [pc.sum(pc.and_not(a, b)).as_py() for a, b in ((point, comma), (comma, point))]
    return None if not any(only) else "." if only[0] >= only[1] else ","


def _any(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


def _floats(cells: pa.Array) -> Array:
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
