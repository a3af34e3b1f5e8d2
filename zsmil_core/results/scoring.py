"""How well a head's calls match the labels, on patients that it has not met."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from zsmil_core.mil.metrics import MEASURES, figure_of
from zsmil_core.shared.entries import Entry
from zsmil_core.shared.names import name_key
from zsmil_core.shared.prediction import Figure, HeadInfo, Result
from zsmil_core.shared.spreadsheet import csv_bytes


@dataclass(frozen=True)
class Score:
    measures: Mapping[str, Figure]
    """`balanced_accuracy`, `auroc` and `f1`. Empty unless two classes or more have a slide."""
    pairs: tuple[tuple[str, str], ...]
    """Each scored slide's label and call."""
    patients: int
    """A slide with no patient counts as one."""
    left_out: tuple[str, ...]
    """Labelled slides that the head was trained on, or whose patient it was."""

    def to_csv(self) -> bytes:
        counts = len(self.pairs), self.patients, len(self.left_out)
        rows = [(name, f.value, f.low, f.high, *counts) for name, f in self.measures.items()]
        return csv_bytes(["measure", "value", "low", "high", "slides", "patients", "left_out"], rows)


def score_results(entries: Sequence[Entry], results: Sequence[Result], info: HeadInfo) -> Score:
    known = {name_key(bag.patient or bag.slide_id) for bag in info.training}
    labelled = {entry.id: entry for entry in entries if entry.label}
    scored, left_out = [], []
    for result in results:
        if entry := labelled.get(result.slide_id):
            if result.trained_on or name_key(entry.patient or entry.id) in known:
                left_out.append(entry.id)
            else:
                scored.append((entry, result))
    targets = np.array([info.classes.index(entry.label or "") for entry, _ in scored], np.int64)
    probabilities = np.array([list(result.probabilities.values()) for _, result in scored])
    patients = [name_key(entry.patient or "") or entry.source for entry, _ in scored]
    measures = MEASURES if len(set(targets.tolist())) > 1 else {}
    return Score(
        {name: figure_of(measure, probabilities, targets, patients) for name, measure in measures.items()},
        tuple((entry.label or "", result.prediction) for entry, result in scored),
        len(set(patients)),
        tuple(left_out),
    )
