"""Reading a sheet as text cells under its header."""

import csv
import io
import zipfile
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from zsmil_core.cohort.limits import check_archive, check_size
from zsmil_core.shared.errors import RefusedError, cause_of
from zsmil_core.shared.events import some_of
from zsmil_core.shared.files import read_text
from zsmil_core.shared.names import column_key

_WORKBOOKS = (".xlsx", ".xlsm", ".xls")
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50
_MOST_ROWS, _MOST_CELLS = 2**20, 20_000_000
_SMALLER = "Save only the rows and columns that are needed"

_Rows = Iterator[list[str]]


@dataclass(frozen=True)
class Table:
    """Every cell is text, so `007` stays `007`. Rows are keyed by their number in the file, from 1."""

    name: str
    header: list[str]
    rows: dict[int, list[str]]


def read_tables(path: Path, id_names: Collection[str], other_names: Collection[str]) -> list[Table]:
    """Return the table of a text file, or of each tab of a workbook, whose header has one of `id_names`."""
    keys, known = set(map(column_key, id_names)), set(map(column_key, (*id_names, *other_names)))
    is_workbook = path.suffix.lower() in _WORKBOOKS

    def likeness(row: list[str]) -> tuple[bool, int, int]:
        """The header outdoes comments, titles, rows of data, and itself split at the wrong separator."""
        is_comment = row[0].startswith("#") and row[0] != "#"
        return not is_comment, len(known & set(map(column_key, row))), max(at for at, cell in enumerate(row) if cell)

    if path.is_file():
        check_size(path, path.stat().st_size, _SMALLER)
    headers, firsts = dict[str, list[tuple[list[list[str]], int, _Rows]]](), []
    for name, rows in _sheets(path) if is_workbook else _delimited(path):
        top = list(islice(rows, _HEADER_WITHIN))
        firsts.append(next(filter(any, top), []))
        for number, row in enumerate(top):
            if keys & set(map(column_key, row)):
                headers.setdefault(name, []).append((top, number, rows))
    if not headers:
        raise RefusedError(
            f"{path} has no column named {some_of(list(id_names), 4)}. Its first row has: "
            f"{some_of(max(firsts, key=len, default=[]), 12) or 'nothing'}. "
            "Give it a header, and name the column of slide ids with --id-column."
        )
    tables = []
    for name, found in headers.items():
        top, number, rest = max(found, key=lambda at: likeness(at[0][at[1]]))
        below = enumerate(chain(top[number + 1 :], rest), number + 2)
        tables.append(_table(name, top[number], below, is_text=not is_workbook))
    return tables


def _table(name: str, header: list[str], below: Iterable[tuple[int, list[str]]], *, is_text: bool) -> Table:
    rows: dict[int, list[str]] = {}
    for line, row in below:
        _check_shape(name, line, (len(rows) + 1) * len(header))
        if any(row[len(header) :]) or (is_text and _swallowed_rows(row, len(header))):
            raise RefusedError(f"Row {line} of {name} does not fit the header. Check its separators and quotes.")
        if any(row) and row != header:
            rows[line] = (row + [""] * len(header))[: len(header)]
    return Table(name, header, rows)


def _check_shape(name: str, rows: int, cells: int) -> None:
    if rows > _MOST_ROWS or cells > _MOST_CELLS:
        raise RefusedError(
            f"{name} is beyond the limit of {_MOST_ROWS:,} rows or {_MOST_CELLS:,} cells: it has {rows:,} rows and "
            f"{cells:,} cells or more, counting empty ones. {_SMALLER}."
        )


def _swallowed_rows(row: list[str], columns: int) -> bool:
    """A quote that is never closed takes the rest of the file into one cell."""
    return any(
        "\n" in cell and all(sum(map(line.count, ",;\t")) >= columns - 1 > 0 for line in cell.splitlines()[1:])
        for cell in row
    )


def _delimited(path: Path) -> Iterator[tuple[str, _Rows]]:
    def split(lines: list[str], delimiter: str) -> _Rows:
        try:
            for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
                yield [cell.strip() for cell in row]
        except csv.Error as error:
            raise RefusedError(f"{path} is not a CSV or TSV file ({error}). Check its quotes.") from error

    text = read_text(path)
    _check_shape(path.name, max(map(text.count, "\r\n")), max(map(text.count, _DELIMITERS)))
    lines = list(io.StringIO(text, newline=""))
    return ((path.name, split(lines, delimiter)) for delimiter in _DELIMITERS)


def _sheets(path: Path) -> Iterator[tuple[str, _Rows]]:
    def text(cell: object) -> str:
        return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()

    cells = 0
    try:
        if zipfile.is_zipfile(path):
            check_archive(path, f"{_SMALLER}, or save it as CSV")
        with CalamineWorkbook.from_path(path) as book:
            for name in book.sheet_names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=True)
                last_row, last_column = sheet.end or (0, 0)
                _check_shape(path.name, last_row + 1, cells := cells + (last_row + 1) * (last_column + 1))
                grid = [list(map(text, row)) for row in sheet.to_python(skip_empty_area=False)]
                for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
                    for row in grid[top + 1 : bottom + 1]:  # a cell merged down over rows speaks for each of them
                        row[column : column + 1] = grid[top][column : column + 1]
                yield f"{path.name}, tab {name!r}", iter(grid)
    except (CalamineError, OSError, zipfile.BadZipFile) as error:
        raise RefusedError(
            f"{path} cannot be read as a workbook ({cause_of(error)}). Check the path, or save it again as xlsx or CSV."
        ) from error
