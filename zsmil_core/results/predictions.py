"""predictions.csv: one row for every entry, failed ones too."""

from collections.abc import Mapping, Sequence

from zsmil_core.shared.entries import Entry, Failure
from zsmil_core.shared.prediction import Predictor, Result
from zsmil_core.shared.spreadsheet import csv_bytes


def predictions_csv(entries: Sequence[Entry], outcomes: Mapping[str, Result | Failure], head: Predictor) -> bytes:
    header = ["slide_id", "prediction", *(f"p_{name}" for name in head.info.classes), "label", "trained_on", "error"]
    header += [
        "needs_review",
        "review_reason",
        "possible_classes",
        "coverage",
        "tiles",
        "sampled",
        "head",
        *(["image"] if any(entry.name for entry in entries) else []),
    ]
    rows = (_row(entry, outcomes[entry.id], head) for entry in entries)
    return csv_bytes(header, ([row.get(column) for column in header] for row in rows))


def _row(entry: Entry, outcome: Result | Failure, head: Predictor) -> dict[str, str | float | None]:
    row = {"slide_id": entry.id, "label": entry.label, "head": f"head-{head.id}", "image": entry.name}
    if isinstance(outcome, Failure):
        return {**row, "trained_on": False, "needs_review": True, "error": outcome.reason}
    probabilities = {f"p_{name}": p for name, p in outcome.probabilities.items()}
    return {
        **row,
        **probabilities,
        "prediction": outcome.prediction,
        "trained_on": outcome.trained_on,
        "needs_review": outcome.needs_review,
        "review_reason": "; ".join(outcome.doubts),
        "possible_classes": "; ".join(outcome.possible),
        "coverage": head.info.estimate.coverage if head.info.estimate else None,
        "tiles": outcome.tiles,
        "sampled": outcome.sampled_from is not None,
    }
