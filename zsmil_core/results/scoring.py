"""How well a head's calls match the labels, on patients that it has not met."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from zsmil_core.mil.metrics import MEASURES, figure_of
from zsmil_core.mil.patients import patients_of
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
    by_patient: bool
    """Whether patient ids show that no scored slide shares a patient with a training slide."""

    def to_csv(self) -> bytes:
        counts = len(self.pairs), self.patients, len(self.left_out)
        rows = [(name, f.value, f.low, f.high, *counts) for name, f in self.measures.items()]
        return csv_bytes(["measure", "value", "low", "high", "slides", "patients", "left_out"], rows)


def score_results(entries: Sequence[Entry], results: Sequence[Result], info: HeadInfo) -> Score:
    """An id counts as the same slide unless both sides name a patient, which then decides."""
    taught, called = {bag.slide_id: bag for bag in info.training}, {result.slide_id: result for result in results}
    patients = {name_key(bag.patient) for bag in info.training if bag.patient}

    def was_met(entry: Entry) -> bool:
        same_id = entry.id in taught and not (entry.patient and taught[entry.id].patient)
        return (
            same_id or name_key(entry.patient or "") in patients or (entry.id in called and called[entry.id].trained_on)
        )

    people = patients_of(entries)
    is_new = ~np.isin(people, people[[was_met(entry) for entry in entries]])
    labelled = [at for at, entry in enumerate(entries) if entry.label and entry.id in called]
    scored = [(entries[at], called[entries[at].id]) for at in labelled if is_new[at]]
    left_out, own = [entries[at].id for at in labelled if not is_new[at]], [people[at] for at in labelled if is_new[at]]
    named = {entry.id for entry in entries if entry.patient}
    by_patient = all(e.patient for e, _ in scored) and all(
        bag.patient or bag.slide_id in named for bag in info.training
    )
    targets = np.array([info.classes.index(entry.label or "") for entry, _ in scored], np.int64)
    probabilities = np.array([list(result.probabilities.values()) for _, result in scored])
    measures = MEASURES if len(set(targets.tolist())) > 1 else {}
    return Score(
        {name: figure_of(measure, probabilities, targets, own) for name, measure in measures.items()},
        tuple((entry.label or "", result.prediction) for entry, result in scored),
        len(set(own)),
        tuple(left_out),
        by_patient or not info.training,
    )
