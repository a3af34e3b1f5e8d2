"""An evaluation as text for people, and as CSV files."""

from collections.abc import Iterator, Sequence
from itertools import compress

from zsmil_core.evaluation.cases import Case
from zsmil_core.evaluation.figures import Line, Outcome
from zsmil_core.evaluation.protocol import TABLE_1, Part
from zsmil_core.evaluation.splits import Draw
from zsmil_core.mil.design import Design
from zsmil_core.mil.metrics import MEASURES
from zsmil_core.results.wording import AGGREGATOR_NAMES
from zsmil_core.shared.spreadsheet import csv_bytes

_HEAD = "method", "aggregator", "init"


def title_of(design: Design, part: Part, *, has_text: bool) -> str:
    if design.method == "zero-shot":
        return f"Zero-shot (top {design.top_k})" if design.top_k else "Zero-shot (MI-Zero)"
    if design.method != "zs-mil":
        return str(design.method).capitalize()
    pooling, init = AGGREGATOR_NAMES[design.aggregator or "abmil"], str(design.init).replace("-", " ").capitalize()
    if design.init != "zero-shot":
        return init if part == "validation" else f"{pooling}, {init}"
    if not has_text:
        return f"{pooling}, from the means"
    return "ZS-MIL" if part == "validation" and design in TABLE_1 else f"ZS-{pooling}"


def tables_text(lines: Sequence[Line], *, paper: bool, has_text: bool) -> str:
    """Return Markdown that also reads well in a terminal."""
    titles = {(line.design, line.part): title_of(line.design, line.part, has_text=has_text) for line in lines}
    sections, draws = [], f"mean ± standard deviation over {lines[0].draws} draws"
    captions: dict[Part, str] = {
        "validation": "Table 1. Initialisations of the classifier, with ABMIL, on the validation slides",
        "test": "Table 2. Aggregators, on the test slides",
    }
    for part, caption in captions.items() if paper else ():
        shots = list(dict.fromkeys(line.shots for line in lines))
        cells = {(line.design, line.shots): _spread(line, "balanced_accuracy") for line in lines if line.part == part}
        rows = [[name, *(cells[design, k] for k in shots)] for (design, own), name in titles.items() if own == part]
        sections += [f"{caption}. Balanced accuracy in %, {draws}.", _table(["", *(f"k = {k}" for k in shots)], rows)]
    header = ["Head", "k", "Balanced accuracy", "AUROC", "F1", "Gain over zero-shot"][: 6 if has_text else 5]
    for part in dict.fromkeys(line.part for line in lines):
        rows = [
            [titles[line.design, part], str(line.shots), *(_spread(line, name) for name in MEASURES), _gain(line)]
            for line in lines
            if line.part == part
        ]
        gain = " The gain is in points of balanced accuracy, with its 95% interval." if has_text else ""
        sections += [f"All measures on the {part} slides, in %, {draws}.{gain}", _table(header, rows)]
    return "\n\n".join(sections) + "\n"


def _spread(line: Line, measure: str) -> str:
    is_fixed = line.design.method == "zero-shot" and line.spread[measure] < 1e-9
    return f"{100 * line.mean[measure]:.2f}" + (
        "" if is_fixed or line.draws < 2 else f" ± {100 * line.spread[measure]:.2f}"
    )


def _gain(line: Line) -> str:
    gain = line.gain
    return f"{100 * gain.value:+.1f} ({100 * gain.low:+.1f} to {100 * gain.high:+.1f})" if gain else ""


def _table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(len(row[column]) for row in (header, *rows)) for column in range(len(header))]
    lines = [[cell.ljust(width) for cell, width in zip(row, widths, strict=False)] for row in (header, *rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (lines[0], ["-" * w for w in widths], *lines[1:]))


def _head(design: Design, *, has_text: bool) -> tuple[str, str, str]:
    init = design.recipe(has_text=has_text, seed=0).init
    pooling = f"top-{design.top_k}" if design.top_k else "mean" if design.method == "zero-shot" else "text"
    return str(design.method), design.aggregator or pooling, init


def csv_files(
    outcomes: Sequence[Outcome], lines: Sequence[Line], cases: Sequence[Case], classes: Sequence[str], *, has_text: bool
) -> dict[str, bytes]:
    def start(outcome: Outcome) -> tuple[str | int, ...]:
        return *_head(outcome.design, has_text=has_text), outcome.draw.shots, outcome.draw.number

    def summary(line: Line) -> tuple[str | int | float | None, ...]:
        gain = (line.gain.value, line.gain.low, line.gain.high) if line.gain else (None,) * 3
        figures = (value for name in MEASURES for value in (line.mean[name], line.spread[name]))
        return *_head(line.design, has_text=has_text), line.shots, line.part, line.draws, *figures, *gain

    def possible(outcome: Outcome, at: int) -> str | None:
        return None if outcome.possible is None else "; ".join(compress(classes, outcome.possible[at]))

    spreads = [column for name in MEASURES for column in (name, f"{name}_sd")]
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
            [
                *_HEAD,
                "shots",
                "draw",
                "split",
                "slide_id",
                "label",
                "prediction",
                *(f"p_{name}" for name in classes),
                "possible_classes",
            ],
            (
                (
                    *start(o),
                    o.part,
                    cases[row].entry.id,
                    cases[row].entry.label,
                    classes[p.index(max(p))],
                    *p,
                    possible(o, at),
                )
                for o in outcomes
                for at, (row, p) in enumerate(zip(o.rows.tolist(), o.probabilities.tolist(), strict=True))
            ),
        ),
    }


def _roles(draws: Sequence[Draw], cases: Sequence[Case]) -> Iterator[tuple[str | int | None, ...]]:
    for draw in draws:
        parts = [("pool", draw.split.pool), ("train", draw.training), *draw.split.held_out.items()]
        roles = {row: role for role, rows in parts for row in rows.tolist()}
        for row, role in sorted(roles.items()):
            entry = cases[row].entry
            yield draw.shots, draw.number, draw.split.fold, entry.id, entry.patient, entry.site, entry.label, role
