"""suggested.csv: every slide that `zsmil suggest` has named, so that an estimate can say how its labels were chosen."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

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
    return {row.get("slide_id", ""): row.get("chosen", "") for row in (read_rows(path) if path.exists() else ())}


def with_suggestions(path: Path, suggestions: Sequence[Suggestion]) -> bytes:
    """Return the file with these first. Earlier rows stay, with any column that the user added."""
    earlier = {row.get("slide_id", ""): row for row in (read_rows(path) if path.exists() else ())}
    header = list(dict.fromkeys([*_COLUMNS, *(name for row in earlier.values() for name in row)]))
    rows = []
    for one in suggestions:
        box = [str(value) for value in vars(one.region).values()] if one.region else [""] * 4
        rows.append(
            earlier.pop(one.slide_id, {})
            | dict(zip(_COLUMNS, (one.slide_id, one.chosen, one.reason, *box), strict=True))
        )
    return csv_bytes(header, ([row.get(name) for name in header] for row in (*rows, *earlier.values())))
