"""Readers that turn delimited text, Excel and Parquet files into sheets."""

import csv
import io
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import chain, islice, repeat, zip_longest
from statistics import mode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hpo.errors import InputError

from . import files
from .dataset import Array
from .names import fold, position, some, tidy
from .sheet import Sheet

TEXT = {".csv", ".tsv", ".tab", ".txt", ".dat"}
EXCEL = {".xlsx", ".xlsm"}
PARQUET = {".parquet", ".pq"}
SHEETS = TEXT | EXCEL | PARQUET
MAX_CELLS = 200_000_000
MAX_EXCEL_CELLS = 10_000_000
HEAD = 300  # lines among which the header must be
SAMPLE = 9  # lines from which the shape of a data row is taken

_NUMERIC = re.compile(r"[-+−]?(?:[\d.,'’ \xa0\u202f]*\d\.?(?:e[-+]?\d+)?|nan|inf)|n/a|null", re.I)
_UNIT = re.compile(r"-?|[(\[].*[)\]]|[mµuk]?(s|sec|seconds?|a|v|volts?|g|w|hz|nm|rpm|°?c|%)", re.I)
_DAMAGED = re.compile(r"#[A-Z/0]+[!?]?|\W*[^\W\d]{0,6}\W*\d+[.,]\d[\d\W]*")
_EMPTY = "is empty. Fill in the value or remove the line"
_ABOVE = "Lines above the data, such as a title or units, were skipped"


def read(
    content: bytes, suffix: str, wanted: Collection[str] = (), tab: str | None = None
) -> Sheet:
    """Read a file's content as a sheet. `tab` names the worksheet of an Excel file.

    The header is the first row that has a `wanted` name, or else the text above the numbers.
    """
    if tab is not None and suffix not in EXCEL:
        raise InputError("`sheet` is for Excel files")
    if suffix in EXCEL:
        return _excel(content, set(map(fold, wanted)), tab)
    if suffix in PARQUET:
        return _parquet(content)
    if suffix in TEXT:
        return _text(content, set(map(fold, wanted)))
    raise InputError("is not a kind of table that can be read. Save it as CSV, XLSX or Parquet")


def _text(content: bytes, wanted: set[str]) -> Sheet:
    try:
        content = content if content.isascii() else content.decode("utf-8-sig").encode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not UTF-8 text. Save the file as CSV UTF-8") from None
    if b"\0" in content:
        raise InputError("is not UTF-8 text. Save the file as CSV UTF-8")
    if b"\r" in content:
        content = content.replace(b"\r", b"" if b"\n" in content else b"\n")
    head = _head(content)
    if (delimiter := _delimiter(head)) == " ":
        content = re.sub(rb"(?m)^ +| +$|(?<=^#) +", b"", content)
        content, delimiter = re.sub(b" +", b"\t", content), "\t"
        head = _head(content)
    try:
        rows = _rows(head, delimiter)
        names, start = _header(rows, wanted)
        line, first = rows[start]
        skip = len("".join(head[: line - 1]).encode())
        commas = content.find(b'"' if delimiter == "," else b",", skip) >= 0
        # Names such as 007 must stay as they are; other columns are converted while parsing.
        textual = {i for i, name in enumerate(names) if fold(name) in wanted}
        plain = [_is_number(cell) and i not in textual for i, cell in enumerate(first)]
        points = delimiter == "," or not (commas or delimiter == ";")  # so 1.234 is not 1234
        all_text = [False] * len(first)
        guesses = [plain, all_text] if points else [all_text]
        columns, lines = _columns(content, skip, delimiter, guesses)
    except csv.Error as error:
        raise InputError(f"cannot be split into cells; is a quote left open? ({error})") from None
    sheet = _sheet(names, columns, lines + line - 1, "line", delimiter, commas)
    return _noted(sheet, rows, start, bool(names))


def _noted(sheet: Sheet, rows: list[tuple[int, list[str]]], start: int, header: bool) -> Sheet:
    """Add a note to the sheet if lines above the data were skipped.

    In a file of one column, an empty line just above the data may be a lost value, and is refused.
    """
    if len(sheet.columns) == 1 and start and len(sheet.lines) > 1:
        gap = rows[start - 1][0] + 1
        if sheet.lines[0] > gap and sheet.lines[1] == sheet.lines[0] + 1:
            raise InputError(f"{sheet.place} {gap} {_EMPTY}")
    header_rows = 1 if header else 0
    if start > header_rows:
        sheet.notes.append(_ABOVE)
    return sheet


def _head(content: bytes) -> list[str]:
    return [line.decode() for line in islice(io.BytesIO(content), HEAD)]


def _delimiter(head: list[str]) -> str:
    """Guess the delimiter from a file's first lines. A blank stands for any run of blanks."""
    lines = [re.sub(r'"[^"]*"', "x", line).strip() for line in _last(head)]
    if not lines:
        raise InputError("is empty")
    for mark in "\t;|":
        if mode(mark in line.rstrip(mark) or line.count(mark) > 1 for line in lines):
            return mark
    if all(re.fullmatch(r"-?(0|[1-9]\d*)(,\d+([eE][-+]?\d+)?)?;?", line) for line in lines):
        # One column with decimal commas, unless it also makes sense as two of whole numbers.
        sure = any(re.search(r"^-0,|,0\d|,\d+[eE]|;$", line) for line in head[len(head) // 2 :])
        return ";" if sure else ","

    def numbers(mark: str | None) -> float:
        cells = [cell for line in lines for cell in line.split(mark)]
        return sum(map(_is_number, cells)) / len(cells)

    if not mode(" " in line for line in lines):
        return ","
    return " " if not mode("," in line for line in lines) or numbers(None) > numbers(",") else ","


def _last(lines: list[str]) -> list[str]:
    """The last lines that are not empty, and at most half of them. These should be data."""
    filled = [line for line in lines if line.strip(" \t;,\n\x1a")]
    return filled[max(len(filled) // 2, len(filled) - SAMPLE) :]


def _rows(lines: Iterable[str], delimiter: str) -> list[tuple[int, list[str]]]:
    """Split lines into cells, and return the line number and cells of each non-empty row."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, line = [], 1
    for cells in reader:
        if "".join(cells).strip():
            rows.append((line, cells))
        line = reader.line_num + 1
    return rows


def _is_number(cell: str) -> bool:
    return bool(_NUMERIC.fullmatch(cell.strip()))


def _is_value(cell: str) -> bool:
    """Whether a cell is a number or a damaged number, which must not pass for a column name."""
    cell = unicodedata.normalize("NFKC", cell)  # full-width digits
    return _is_number(cell) or bool(_DAMAGED.fullmatch(cell.strip()))


def _header(numbered: list[tuple[int, list[str]]], wanted: set[str]) -> tuple[list[str], int]:
    """Find the header, and return the column names and the position of the first row of data."""
    rows = [cells for _, cells in numbered]
    if not rows:
        raise InputError("is empty")
    sample = rows[max(len(rows) // 2, len(rows) - SAMPLE) :]
    numeric = mode(frozenset(i for i, cell in enumerate(r) if _is_number(cell)) for r in sample)
    header = None
    for n, row in enumerate(rows):
        found = {i for i, cell in enumerate(row) if _is_value(cell)}
        full = len(row) > max(numeric, default=0) and all(row[i].strip() for i in numeric - {0})
        units = header == n - 1 and all(_UNIT.fullmatch(cell.strip()) for cell in row)
        if full and wanted & set(map(fold, row)):
            header = n
            break
        if full and not units and (not found or row[0].strip().lower() in ("t", "time")):
            header = n if header is None or numeric else header
        elif numeric and found >= numeric:
            break
    if header is None and n + 1 < len(rows):
        # pandas writes 0, 1, 2 above columns without names.
        counted = list(map(str, range(len(row))))
        if len(row) > 1 and row in (counted, ["", *counted[:-1]]) and "." in "".join(rows[n + 1]):
            return [], n + 1
    if header is None:
        # A row with numbers in the data's places is data, however damaged.
        width = max(numeric, default=0)
        fits = (len(r) > width and any(_is_value(r[i]) for i in numeric) for r in rows)
        return [], next((i for i, fit in enumerate(fits) if fit), 0)
    start = header + 1
    if start + 1 < len(rows) and numeric and all(_UNIT.fullmatch(c.strip()) for c in rows[start]):
        start += 1
    if start == len(rows):
        raise InputError("has no rows of data")
    names = [tidy(cell) for cell in rows[header]]
    return [names[0].lstrip("# "), *names[1:]], start


def _columns(
    content: bytes, skip: int, delimiter: str, guesses: list[list[bool]]
) -> tuple[list[pa.Array], Array]:
    """Parse the text after `skip` bytes, and return its columns and each row's line number.

    Each guess says which columns are numbers. The first guess that parses is used.
    """
    end = len(content)
    while content[end - 1] in b"\n\x1a":
        end -= 1
    for guess in guesses:
        types = {str(i): pa.float64() if number else pa.string() for i, number in enumerate(guess)}
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(content)[skip : end + (content[end : end + 1] == b"\n")],
                pyarrow.csv.ReadOptions(column_names=list(types), use_threads=end > 2**21),
                pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=types, null_values=[], check_utf8=False),
            )
        except pa.ArrowInvalid:
            continue
        if content.find(b'"', skip) < 0 or (
            len(table) == content.count(b"\n", skip, end) + 1 and content.find(b' "', skip) < 0
        ):
            return [c.combine_chunks() for c in table.columns], np.arange(1, len(table) + 1)
    # Rows of unequal length, or cells over several lines: slower, but it knows where each row is.
    return _transposed(_rows(io.StringIO(content[skip:end].decode()), delimiter))


def _transposed(rows: list[tuple[int, list[str]]]) -> tuple[list[pa.Array], Array]:
    rows = [row for row in rows if not row[1][0].startswith("# ")]
    _check_cells(len(rows) * max((len(cells) for _, cells in rows), default=0), MAX_CELLS)
    columns = zip_longest(*(cells for _, cells in rows), fillvalue="")
    return [pa.array(c, pa.string()) for c in columns], np.array([line for line, _ in rows])


def _sheet(
    names: list[str], columns: list[pa.Array], lines: Array, place: str, mark: str, commas: bool
) -> Sheet:
    """Build a sheet, leaving out empty rows and columns that have neither name nor content."""
    if not len(lines):
        raise InputError("has no rows of data")

    def filled(cells: pa.Array) -> Array:
        if cells.type != pa.string():
            return np.ones(len(cells), bool)
        return pc.binary_length(pc.utf8_trim_whitespace(cells)).to_numpy() > 0

    empty = np.arange(len(lines))
    for column in sorted(columns, key=lambda column: column.type == pa.string()):
        if len(empty):
            empty = empty[~filled(column.take(empty) if len(empty) < len(lines) else column)]
    if len(empty):
        rows = np.delete(np.arange(len(lines)), empty)
        columns, lines = [column.take(rows) for column in columns], lines[rows]
    columns += [pa.repeat("", len(lines)) for _ in names[len(columns) :]]
    sheet = Sheet([], [], lines, place, mark, commas)
    for name, column in zip(chain(names, repeat("")), columns, strict=False):
        if name or str(column[0].as_py()).strip() or filled(column).any():
            sheet.names.append(name)
            sheet.columns.append(column)
            if not name and names and len(sheet.names) > 1 and not (used := filled(column)).all():
                row = int(used.argmax())
                raise InputError(f"{place} {lines[row]} has more cells than the header has names")
    if lines[-1] - lines[0] >= len(lines):
        if len(sheet.columns) == 1 and np.any((steps := np.diff(lines)) != steps[0]):
            line = lines[np.argmax(steps > 1)] + 1
            raise InputError(f"{place} {line} {_EMPTY}")
        sheet.notes.append("Empty lines between rows were skipped")
    return sheet


def _excel(content: bytes, wanted: set[str], tab: str | None) -> Sheet:
    import openpyxl

    files.archive(io.BytesIO(content), files.MAX_FILE_BYTES // 2).close()
    tabs: dict[str, list[tuple[int, list[str]]]] = {}
    cells = 0
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            pages = [page for page in book.worksheets if tab or page.sheet_state == "visible"]
            if tab is not None:
                pages = [pages[position(tab, [tidy(page.title) for page in pages], "sheet")]]
            for page in pages:
                page.reset_dimensions()  # some writers state them wrongly
                for line, row in enumerate(page.iter_rows(values_only=True), 1):
                    _check_cells(cells := cells + len(row), MAX_EXCEL_CELLS)
                    texts = ["" if cell is None else str(cell) for cell in row]
                    if any(map(str.strip, texts)):
                        tabs.setdefault(page.title, []).append((line, texts))
    except InputError:
        raise
    except (KeyError, ValueError, TypeError, SyntaxError) as error:
        raise InputError(f"is not an Excel workbook, or is damaged ({error})") from None
    if not tabs:
        raise InputError("is empty")
    scores = Counter(
        {
            title: max(len(wanted & set(map(fold, row))) for _, row in rows[:HEAD])
            for title, rows in tabs.items()
        }
    )
    best = [title for title, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise InputError(f"has several sheets ({some(best)}). Keep one, or for a table set `sheet`")
    names, start = _header(tabs[best[0]][:HEAD], wanted)
    sheet = _sheet(names, *_transposed(tabs[best[0]][start:]), "row", "", True)
    if len(tabs) > 1:
        sheet.notes.append(f"Only the sheet {best[0]!r} was read")
    return _noted(sheet, tabs[best[0]], start, bool(names))


def _parquet(content: bytes) -> Sheet:
    from pyarrow.parquet import ParquetFile

    try:
        file = ParquetFile(pa.py_buffer(content), arrow_extensions_enabled=False)
        _check_cells(file.metadata.num_rows * file.metadata.num_columns, MAX_CELLS)
        table = file.read()
    except pa.ArrowException as error:
        raise InputError(f"is not a Parquet file, or is damaged ({error})") from None
    if not len(table):
        raise InputError("has no rows of data")
    table = table.select([i for i, n in enumerate(table.column_names) if "__index_level" not in n])
    for column in table.schema:
        if pa.types.is_nested(column.type) or "binary" in str(column.type):
            raise InputError(f"column {column.name!r} holds {column.type}, not numbers or text")
    columns = [column.combine_chunks() for column in table.columns]
    return Sheet(list(map(tidy, table.column_names)), columns, np.arange(len(table)) + 1, "row")


def _check_cells(count: int, limit: int) -> None:
    if count > limit:
        raise InputError(f"has more than the limit of {limit:,} cells")
