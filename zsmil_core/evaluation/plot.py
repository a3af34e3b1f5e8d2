"""Accuracy against shots."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from zsmil_core.evaluation.figures import Line
from zsmil_core.evaluation.tables import title_of


def accuracy_plot(lines: Sequence[Line], classes: int, *, has_text: bool) -> bytes:
    """Return a PNG, with a panel for the validation slides and one for the test slides."""
    parts, shots = list(dict.fromkeys(line.part for line in lines)), list(dict.fromkeys(line.shots for line in lines))
    figure = Figure(figsize=(6 * len(parts), 5), layout="constrained")
    for part, axes in zip(parts, figure.subplots(1, len(parts), sharey=True, squeeze=False)[0], strict=True):
        designs = list(dict.fromkeys(line.design for line in lines if line.part == part))
        for number, design in enumerate(designs):
            own = [line for line in lines if (line.design, line.part) == (design, part)]
            means = [100 * line.mean["balanced_accuracy"] for line in own]
            spreads = [100 * line.spread["balanced_accuracy"] for line in own]
            title = title_of(design, part, has_text=has_text)
            if design.method == "zero-shot":
                axes.axhline(means[0], label=title, color=f"C{number}" if design.top_k else "black", linestyle="--")
            else:
                places = np.arange(len(shots)) + 0.02 * (number - len(designs) / 2)
                axes.errorbar(places, means, spreads, label=title, color=f"C{number}", marker="o", capsize=3)
        axes.axhline(100 / classes, label="Chance", color="grey", linestyle=":")
        axes.set(
            title=f"{part.capitalize()} slides", xlabel="Labelled slides in each class", xlim=(-0.3, len(shots) - 0.7)
        )
        axes.set_xticks(range(len(shots)), map(str, shots))
        axes.grid(axis="y", alpha=0.3)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=3, frameon=False, fontsize="small")
    figure.axes[0].set_ylabel("Balanced accuracy, % (mean ± SD over draws)")
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=150)
    return content.getvalue()
