"""Reading a sheet as text cells under its header."""

import csv
import io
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

    path: Path
    header: list[str]
    rows: dict[int, list[str]]


def read_table(path: Path, id_names: Collection[str]) -> Table:
    """Return the rows under the header, which is the widest early row that has one of `id_names`."""
    keys = set(map(column_key, id_names))
    grids = list(_sheets(path) if path.suffix.lower() in _WORKBOOKS else _delimited(path))
    headers = [
        (grid, number)
        for grid in grids
        for number, row in enumerate(grid[:_HEADER_WITHIN])
        if keys & set(map(column_key, row)) and not row[0].startswith("#")
    ]
    if not headers:
        firsts = (next((row for row in grid if any(row)), []) for grid in grids)
        raise RefusedError(
            f"{path} has no column named {some_of(list(id_names), 4)}. Its first row has: "
            f"{some_of(max(firsts, key=len, default=[]), 12) or 'nothing'}. "
            "Give it a header, and name the column of slide ids with --id-column."
        )
    grid, number = max(headers, key=lambda found: sum(map(bool, found[0][found[1]])))
    header = grid[number]
    rows = {}
    for line, row in enumerate(grid[number + 1 :], number + 2):
        if any(row[len(header) :]) or (path.suffix.lower() not in _WORKBOOKS and _swallowed_rows(row, len(header))):
            raise RefusedError(f"Row {line} of {path} does not fit the header. Check its separators and quotes.")
        if any(row) and row != header:
            rows[line] = (row + [""] * len(header))[: len(header)]
    return Table(path, header, rows)


def _swallowed_rows(row: list[str], columns: int) -> bool:
    """A quote that is never closed takes the rest of the file into one cell."""
    return any(
        "\n" in cell and all(sum(map(line.count, ",;\t")) >= columns - 1 > 0 for line in cell.splitlines()[1:])
        for cell in row
    )


def _delimited(path: Path) -> Iterator[_Grid]:
    text = read_text(path)
    for delimiter in ",;\t|":
        try:
            rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
            yield [[cell.strip() for cell in row] for row in rows]
        except csv.Error as error:
            raise RefusedError(f"{path} is not a CSV or TSV file ({error}). Check its quotes.") from error


def _sheets(path: Path) -> Iterator[_Grid]:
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
                yield grid
    except (CalamineError, OSError) as error:
        raise RefusedError(f"{path} cannot be read as a workbook ({cause_of(error)}). Check the path.") from error
