"""From labelled slides to every head's figures."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zsmil_core.encoders.devices import pick_device
from zsmil_core.evaluation.anchored import AnchoredTrials
from zsmil_core.evaluation.cases import Case
from zsmil_core.evaluation.figures import Line, outcome_of, summarise
from zsmil_core.evaluation.groups import group_cases
from zsmil_core.evaluation.plot import accuracy_plot
from zsmil_core.evaluation.protocol import ZERO_SHOT, Part, Protocol
from zsmil_core.evaluation.records import csv_files
from zsmil_core.evaluation.splits import Split, make_draws
from zsmil_core.evaluation.tables import tables_text
from zsmil_core.evaluation.trials import run_trials
from zsmil_core.mil.anchored.pooling import Pooler
from zsmil_core.mil.design import Design
from zsmil_core.shared.events import Notice, OnEvent, counted


@dataclass(frozen=True)
class Evaluation:
    lines: Sequence[Line]
    tables: str
    """The lines as Markdown."""


def compare(
    cases: Sequence[Case],
    classes: Sequence[str],
    pool: Pooler,
    protocol: Protocol,
    cache: Path,
    *,
    device: str,
    workers: int | None,
    on_event: OnEvent,
) -> tuple[Evaluation, dict[str, bytes]]:
    """Return the figures, and the files that record them."""
    has_text, targets = pool.prototypes is not None, np.array([case.target for case in cases], np.int64)
    arms = protocol.arms(has_text=has_text)
    people, groups = group_cases(cases, protocol.split_by, on_event)
    draws = make_draws(cases, people, groups, classes, protocol)
    for split in {draw.split.fold: draw.split for draw in draws}.values():
        on_event(Notice(_describe(split, protocol)))

    parts = defaultdict[Design, list[Part]](list)  # zero-shot is the baseline, asked for or not
    for design, part in dict.fromkeys([*((ZERO_SHOT, part) for _, part in arms if has_text), *arms]):
        parts[design].append(part)
    draws.sort(key=lambda draw: protocol.shot_counts.index(draw.shots))
    asked = [
        (design, draw, np.concatenate([draw.split.held_out[part] for part in own]))
        for design, own in parts.items()
        for draw in draws
    ]
    by_gradient = [trial for trial in asked if trial[0].method == "zs-mil"]
    trained = iter(run_trials(by_gradient, cases, pool.prototypes, cache, pick_device(device), workers, on_event))
    anchored, outcomes = AnchoredTrials(cases, people, pool), []
    for design, draw, rows in asked:
        if design.method == "anchored":
            probabilities, possible = anchored.run(draw, rows)
        elif design.method == "zs-mil":
            probabilities, possible = next(trained), None
        else:
            probabilities, possible = np.stack([cases[row].zero_shot[design.top_k] for row in rows]), None
        for part in parts[design]:
            own = np.isin(rows, draw.split.held_out[part])
            sets = None if possible is None else possible[own]
            outcomes.append(outcome_of(design, part, draw, probabilities[own], sets, targets))
    order = {arm: place for place, arm in enumerate(arms)}
    outcomes.sort(key=lambda outcome: order.get((outcome.design, outcome.part), -1))
    lines = summarise(outcomes, targets, groups)
    text = tables_text(lines, protocol, has_text=has_text)
    wanted = [outcome for outcome in outcomes if (outcome.design, outcome.part) in order]
    return Evaluation(lines, text), csv_files(wanted, lines, cases, classes, has_text=has_text) | {
        "evaluation/tables.md": text.encode(),
        "evaluation/accuracy.png": accuracy_plot(lines, len(classes), has_text=has_text),
    }


def _describe(split: Split, protocol: Protocol) -> str:
    sizes = ", ".join(f"{len(rows):,} for {part}" for part, rows in split.held_out.items())
    sizes += f"; {len(split.unused):,} for validation are used only by --paper" if split.unused else ""
    name = f"Fold {split.fold}" if split.fold else f"Split by {protocol.split_column or protocol.split_by}"
    return f"{name}: {counted(len(split.pool), 'slide')} to draw from, {sizes}."
