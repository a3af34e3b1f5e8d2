"""CSV that a spreadsheet opens as text."""

import csv
import io
from collections.abc import Iterable, Sequence


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence[str | int | float | None]]) -> bytes:
    """Floats get six decimals, and None is an empty cell."""
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(header)
    table.writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def _cell(value: str | int | float | None) -> str | int | None:
    if isinstance(value, str):  # keep a spreadsheet from running a user's name as a formula
        return "'" + value if value.lstrip().startswith(("=", "+", "-", "@")) else value
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.6f}" if isinstance(value, float) else value
