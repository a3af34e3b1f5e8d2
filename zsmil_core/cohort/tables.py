"""Reading a sheet as text cells under its header."""

import csv
import io
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from zsmil_core.shared.errors import RefusedError, cause_of
from zsmil_core.shared.events import some_of
from zsmil_core.shared.files import read_text
from zsmil_core.shared.names import column_key

_WORKBOOKS = (".xlsx", ".xlsm", ".xls")
_HEADER_WITHIN = 50

_Grid = list[list[str]]


@dataclass(frozen=True)
class Table:
    """Every cell is text, so `007` stays `007`. Rows are keyed by their number in the file, from 1."""

    name: str
    header: list[str]
    rows: dict[int, list[str]]


def read_tables(path: Path, id_names: Collection[str]) -> list[Table]:
    """Return the table of a text file, or of each tab of a workbook, whose header has one of `id_names`."""
    keys, is_workbook = set(map(column_key, id_names)), path.suffix.lower() in _WORKBOOKS
    grids = list(_sheets(path) if is_workbook else _delimited(path))
    headers = defaultdict(list)
    for name, grid in grids:
        for number, row in enumerate(grid[:_HEADER_WITHIN]):
            if keys & set(map(column_key, row)) and not row[0].startswith("#"):
                headers[name].append((grid, number))
    if not headers:
        firsts = (next((row for row in grid if any(row)), []) for _, grid in grids)
        raise RefusedError(
            f"{path} has no column named {some_of(list(id_names), 4)}. Its first row has: "
            f"{some_of(max(firsts, key=len, default=[]), 12) or 'nothing'}. "
            "Give it a header, and name the column of slide ids with --id-column."
        )
    # The widest candidate is the header: the others are titles, or the row split at the wrong separator.
    return [
        _table(name, *max(found, key=lambda at: sum(map(bool, at[0][at[1]]))), is_text=not is_workbook)
        for name, found in headers.items()
    ]


def _table(name: str, grid: _Grid, header_at: int, *, is_text: bool) -> Table:
    header, rows = grid[header_at], {}
    for line, row in enumerate(grid[header_at + 1 :], header_at + 2):
        if any(row[len(header) :]) or (is_text and _swallowed_rows(row, len(header))):
            raise RefusedError(f"Row {line} of {name} does not fit the header. Check its separators and quotes.")
        if any(row) and row != header:
            rows[line] = (row + [""] * len(header))[: len(header)]
    return Table(name, header, rows)


def _swallowed_rows(row: list[str], columns: int) -> bool:
    """A quote that is never closed takes the rest of the file into one cell."""
    return any(
        "\n" in cell and all(sum(map(line.count, ",;\t")) >= columns - 1 > 0 for line in cell.splitlines()[1:])
        for cell in row
    )


def _delimited(path: Path) -> Iterator[tuple[str, _Grid]]:
    text = read_text(path)
    for delimiter in ",;\t|":
        try:
            rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
            yield path.name, [[cell.strip() for cell in row] for row in rows]
        except csv.Error as error:
            raise RefusedError(f"{path} is not a CSV or TSV file ({error}). Check its quotes.") from error


def _sheets(path: Path) -> Iterator[tuple[str, _Grid]]:
    def text(cell: object) -> str:
        return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()

    try:
        with CalamineWorkbook.from_path(path) as book:
            for name in book.sheet_names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=True)
                grid = [list(map(text, row)) for row in sheet.to_python(skip_empty_area=False)]
                for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
                    for row in grid[top + 1 : bottom + 1]:  # a cell merged down over rows speaks for each of them
                        row[column : column + 1] = grid[top][column : column + 1]
                yield f"{path.name}, tab {name!r}", grid
    except (CalamineError, OSError) as error:
        raise RefusedError(f"{path} cannot be read as a workbook ({cause_of(error)}). Check the path.") from error
