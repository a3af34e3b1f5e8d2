"""CSV that a spreadsheet opens as text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from zsmil_core.shared.files import read_text

_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")
_GUARD = re.compile(f"^'(?={_FORMULA.pattern})")


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence[str | int | float | None]]) -> bytes:
    """Floats get six decimals, and None is an empty cell."""
    text = io.StringIO()
    # With lines that end in \n, the csv module does not quote a lone \r.
    plain, quoted = (csv.writer(text, lineterminator="\n", quoting=how) for how in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL))
    for row in chain([header], rows):
        (quoted if any(isinstance(cell, str) and "\r" in cell for cell in row) else plain).writerow(map(_cell, row))
    # Excel takes a file for UTF-8 only by its byte-order mark, which some scripts stumble on; ASCII needs none.
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig", "backslashreplace")


def read_rows(path: Path) -> list[dict[str, str]]:
    """Return the rows of a file that `csv_bytes` made, with each cell as it was given, also once Excel has saved it."""
    text = read_text(path)
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    rows = csv.DictReader(io.StringIO(text, newline=""), delimiter=delimiter, restval="")
    return [{name: _GUARD.sub("", cell) for name, cell in row.items() if name} for row in rows]


def _cell(value: str | int | float | None) -> str | int | None:
    if isinstance(value, str):  # keep a spreadsheet from running a user's name as a formula
        return "'" + value if _FORMULA.match(value) else value
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.6f}" if isinstance(value, float) else value
