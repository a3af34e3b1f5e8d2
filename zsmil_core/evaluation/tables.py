"""An evaluation as text for people."""

from collections.abc import Sequence

from zsmil_core.evaluation.figures import Line
from zsmil_core.evaluation.protocol import TABLE_1, Part, Protocol
from zsmil_core.mil.design import Design
from zsmil_core.mil.metrics import MEASURES
from zsmil_core.results.wording import AGGREGATOR_NAMES, padded
from zsmil_core.shared.events import counted


def title_of(design: Design, part: Part, *, has_text: bool) -> str:
    if design.method == "zero-shot":
        return f"Zero-shot (top {design.top_k})" if design.top_k else "Zero-shot (MI-Zero)"
    if design.method != "zs-mil":
        return str(design.method).capitalize()
    pooling, init = AGGREGATOR_NAMES[str(design.aggregator)], str(design.init).replace("-", " ").capitalize()
    if design.init != "zero-shot":
        return init if part == "validation" else f"{pooling}, {init}"
    if not has_text:
        return f"{pooling}, from the means"
    return "ZS-MIL" if part == "validation" and design in TABLE_1 else f"ZS-{pooling}"


def tables_text(lines: Sequence[Line], protocol: Protocol, *, has_text: bool) -> str:
    """Return Markdown that also reads well in a terminal."""
    titles = {(line.design, line.part): title_of(line.design, line.part, has_text=has_text) for line in lines}
    sections, folds = [], lines[0].draws // protocol.draws
    draws = counted(protocol.draws, "draw") + (f" in each of {folds} folds" if folds > 1 else "")
    draws = f"mean ± standard deviation over {draws}" if lines[0].draws > 1 else f"from {draws}"
    captions: dict[Part, str] = {
        "validation": "Table 1. Initialisations of the classifier, with ABMIL, on the validation slides",
        "test": "Table 2. Aggregators, on the test slides",
    }
    for part, caption in captions.items() if protocol.paper else ():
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
    is_same_head = line.design.method == "zero-shot" or line.shots == "all"
    is_fixed = line.draws < 2 or (is_same_head and line.spread["auroc"] + line.spread[measure] < 1e-9)
    return f"{100 * line.mean[measure]:.2f}" + ("" if is_fixed else f" ± {100 * line.spread[measure]:.2f}")


def _gain(line: Line) -> str:
    gain = line.gain
    return f"{100 * gain.value:+.1f} ({100 * gain.low:+.1f} to {100 * gain.high:+.1f})" if gain else ""


def _table(header: list[str], rows: list[list[str]]) -> str:
    first, *others = padded([header, *rows])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (first, ["-" * len(cell) for cell in first], *others))
