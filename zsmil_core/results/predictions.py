"""Each entry's call, and predictions.csv: one row for every entry, failed ones too."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from zsmil_core.mil.uncertainty import review
from zsmil_core.shared.entries import Bag, Entry, Failure
from zsmil_core.shared.prediction import HeadInfo, Predictor, Result, Scores
from zsmil_core.shared.spreadsheet import csv_bytes, read_rows


def result_of(entry: Entry, bag: Bag, scores: Scores, info: HeadInfo, trained_on: bool) -> Result:
    prediction, (possible, doubts) = info.classes[scores.probabilities.argmax()], review(scores, info)
    if trained_on and (labels := labels_taught(entry.id, info)):
        held_out = {bag.held_out for bag in info.training if bag.slide_id == entry.id and bag.held_out}
        if other := {prediction, *held_out} - labels:
            doubts += (f"labelled {' and '.join(sorted(labels))}, but looks like {min(other)}",)
    probabilities = dict(zip(info.classes, scores.probabilities.tolist(), strict=True))
    sampled_from = len(bag.sample.all_coords) if bag.sample else None
    return Result(
        entry.id, prediction, probabilities, trained_on, len(scores.attention), possible, doubts, sampled_from
    )


def labels_taught(slide_id: str, info: HeadInfo) -> set[str]:
    """Return the label that a head learnt for a slide or, if it had none, those of its outlines."""
    own = [bag for bag in info.training if bag.slide_id == slide_id]
    return {bag.label for bag in own if not bag.outline} or {bag.label for bag in own}


def read_calls(path: Path, classes: Sequence[str]) -> dict[str, str]:
    """Return the calls in a predictions.csv by slide, unless it is of other classes."""
    rows = read_rows(path)
    if not rows or {name for name in rows[0] if name.startswith("p_")} != {f"p_{name}" for name in classes}:
        return {}
    return {row["slide_id"]: row["prediction"] for row in rows if row.get("slide_id") and row.get("prediction")}


def predictions_csv(entries: Sequence[Entry], outcomes: Mapping[str, Result | Failure], head: Predictor) -> bytes:
    header = ["slide_id", "prediction", *(f"p_{name}" for name in head.info.classes), "label", "trained_on", "error"]
    header += ["needs_review", "review_reason", "possible_classes", "coverage", "tiles", "sampled", "head"]
    header += ["image"] if any(entry.name for entry in entries) else []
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
