"""suggested.csv: every slide that `zsmil suggest` has named, so that an estimate can say how its labels were chosen."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.provenance import Box
from zsmil_core.shared.spreadsheet import csv_bytes, read_rows

_COLUMNS = "slide_id", "chosen", "reason", "x", "y", "width", "height"


@dataclass(frozen=True)
class Suggestion:
    slide_id: str
    chosen: str
    """`suggested` or `random`."""
    reason: str
    region: Box | None = None
    """Its most telling tile, in the heatmap's coordinates."""


def how_chosen(path: Path) -> dict[str, str]:
    return {row["slide_id"]: row["chosen"] for row in _rows(path)}


def with_suggestions(path: Path, suggestions: Sequence[Suggestion]) -> bytes:
    """Return the file with these first. Earlier rows stay, with any column that the user added."""
    rows, earlier = [], _rows(path)
    header = list(dict.fromkeys([*_COLUMNS, *(name for row in earlier for name in row)]))
    for one in suggestions:
        box = [str(value) for value in vars(one.region).values()] if one.region else [""] * 4
        new = dict(zip(_COLUMNS, (one.slide_id, one.chosen, one.reason, *box), strict=True))
        rows += [row | new for row in earlier if row["slide_id"] == one.slide_id] or [new]
    named = {one.slide_id for one in suggestions}
    rows += [row for row in earlier if row["slide_id"] not in named]
    return csv_bytes(header, ([row.get(name) for name in header] for row in rows))


def _rows(path: Path) -> list[dict[str, str]]:
    rows = read_rows(path) if path.exists() else []
    if rows and not {"slide_id", "chosen"} <= rows[0].keys():
        raise RefusedError(f"{path} lacks the column slide_id or chosen. Restore its header, or move it away.")
    return rows
