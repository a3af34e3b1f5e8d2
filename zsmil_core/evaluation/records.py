"""An evaluation as CSV files."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from zsmil_core.evaluation.cases import Case
from zsmil_core.evaluation.figures import Line, Outcome
from zsmil_core.evaluation.splits import Draw
from zsmil_core.mil.design import Design
from zsmil_core.mil.metrics import MEASURES
from zsmil_core.shared.spreadsheet import csv_bytes

_HEAD = "method", "aggregator", "init"


def _head(design: Design, *, has_text: bool) -> tuple[str, str, str]:
    pooling = f"top-{design.top_k}" if design.top_k else "mean" if design.method == "zero-shot" else "text"
    return str(design.method), design.aggregator or pooling, design.start(has_text=has_text)


def csv_files(
    outcomes: Sequence[Outcome], lines: Sequence[Line], cases: Sequence[Case], classes: Sequence[str], *, has_text: bool
) -> dict[str, bytes]:
    def start(outcome: Outcome) -> tuple[str | int, ...]:
        return *_head(outcome.design, has_text=has_text), outcome.draw.shots, outcome.draw.number

    def summary(line: Line) -> tuple[str | int | float | None, ...]:
        gain = (line.gain.value, line.gain.low, line.gain.high) if line.gain else (None,) * 3
        figures = (value for name in MEASURES for value in (line.mean[name], line.spread[name]))
        return *_head(line.design, has_text=has_text), line.shots, line.part, line.draws, *figures, *gain

    def calls(outcome: Outcome) -> Iterator[tuple[str | int | float | None, ...]]:
        for at, (row, p) in enumerate(zip(outcome.rows.tolist(), outcome.probabilities.tolist(), strict=True)):
            entry, call = cases[row].entry, classes[p.index(max(p))]
            possible = None if outcome.possible is None else "; ".join(compress(classes, outcome.possible[at]))
            yield *start(outcome), outcome.part, entry.id, entry.label, call, *p, possible

    spreads = [column for name in MEASURES for column in (name, f"{name}_sd")]
    scores = [*(f"p_{name}" for name in classes), "possible_classes"]
    return {
        "draws.csv": csv_bytes(
            [*_HEAD, "shots", "draw", *MEASURES, "split", "fold"],
            ((*start(o), *o.measures.values(), o.part, o.draw.split.fold) for o in outcomes),
        ),
        "evaluation/summary.csv": csv_bytes(
            [*_HEAD, "shots", "split", "draws", *spreads, "gain", "gain_low", "gain_high"], map(summary, lines)
        ),
        "evaluation/splits.csv": csv_bytes(
            ["shots", "draw", "fold", "slide_id", "patient", "site", "label", "role"],
            _roles(list({(o.draw.shots, o.draw.number): o.draw for o in outcomes}.values()), cases),
        ),
        "evaluation/held-out.csv": csv_bytes(
            [*_HEAD, "shots", "draw", "split", "slide_id", "label", "prediction", *scores],
            (call for outcome in outcomes for call in calls(outcome)),
        ),
    }


def _roles(draws: Sequence[Draw], cases: Sequence[Case]) -> Iterator[tuple[str | int | None, ...]]:
    for draw in draws:
        parts = [("pool", draw.split.pool), ("train", draw.training), *draw.split.held_out.items()]
        parts.append(("unused", np.array(draw.split.unused)))
        roles = {row: role for role, rows in parts for row in rows.tolist()}
        for row, role in sorted(roles.items()):
            entry = cases[row].entry
            yield draw.shots, draw.number, draw.split.fold, entry.id, entry.patient, entry.site, entry.label, role
