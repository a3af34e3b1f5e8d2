"""predictions.csv: one row for every entry, failed ones too."""

import csv
import io
from collections.abc import Mapping, Sequence

from zsmil_core.shared.entries import Entry, Failure
from zsmil_core.shared.prediction import Predictor, Result


def predictions_csv(entries: Sequence[Entry], outcomes: Mapping[str, Result | Failure], head: Predictor) -> bytes:
    columns = [f"p_{name}" for name in head.info.classes]
    named = any(entry.name for entry in entries)
    text = io.StringIO()
    header = [
        "slide_id",
        "prediction",
        *columns,
        "label",
        "trained_on",
        "error",
        "tiles",
        "head",
        *(["image"] if named else []),
    ]
    table = csv.DictWriter(text, header, lineterminator="\n")
    table.writeheader()
    for entry in entries:
        row = {"slide_id": entry.id, "label": entry.label or "", "trained_on": "false", "head": f"head-{head.id}"}
        row |= {"image": entry.name or ""} if named else {}
        outcome = outcomes[entry.id]
        if isinstance(outcome, Failure):
            row["error"] = outcome.reason
        else:
            row |= {"prediction": outcome.prediction, "trained_on": str(outcome.trained_on).lower()}
            row |= {f"p_{name}": f"{p:.6f}" for name, p in outcome.probabilities.items()} | {
                "tiles": str(outcome.tiles)
            }
        table.writerow({column: _as_text(cell) for column, cell in row.items()})
    return text.getvalue().encode(errors="backslashreplace")


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running a user's name as a formula."""
    return "'" + cell if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
