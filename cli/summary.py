"""The closing summary, on standard output."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import typer

from cli.display import printable
from zsmil_core.shared.events import counted

if TYPE_CHECKING:
    from zsmil_core.shared.prediction import HeadInfo
    from zsmil_core.workflow import Summary

_MOST_FAILURES = 20


def finish(summary: "Summary", *files: str, closing: tuple[str, ...] = ()) -> None:
    """Print what was done and which of `files` are there, and exit with 1 if any slide failed."""
    written = ", ".join(file for file in files if (summary.out / file).exists())
    for line in (*_lines(summary), f"In {summary.out}: {written or 'nothing'}", *closing):
        typer.echo(printable(line))
    raise typer.Exit(1 if summary.failures else 0)


def _lines(summary: "Summary") -> Iterator[str]:
    yield f"Slides: {summary.encoded:,} encoded, {summary.reused:,} already stored, {len(summary.failures):,} failed"
    for failure in summary.failures[: _MOST_FAILURES if summary.results else None]:
        yield f"  Failed: {failure.reason}"
    if summary.results and len(summary.failures) > _MOST_FAILURES:
        yield "  The other failures are in predictions.csv."
    if summary.head:
        yield f"Head: {_describe(summary.head.info)}"
    if summary.results:
        calls = Counter(result.prediction for result in summary.results)
        yield "Calls: " + ", ".join(f"{name} {calls[name]:,}" for name in summary.results[0].probabilities)
        labels = {entry.id: entry.label for entry in summary.entries}
        unseen = [
            r.prediction == labels[r.slide_id] for r in summary.results if labels[r.slide_id] and not r.trained_on
        ]
        if unseen:
            yield f"Right on {sum(unseen):,} of {counted(len(unseen), 'labelled slide')} that it was not trained on"


def _describe(info: "HeadInfo") -> str:
    if not info.training:
        return "zero-shot, from the prompts alone. Heatmaps are red where a tile looks like the slide's call."
    counts = Counter(slide.label for slide in info.training)
    listed = ", ".join(f"{counts[name]:,} {name}" for name in info.classes)
    return f"ZS-MIL, trained on {listed}. Heatmaps are red where it looked, which need not be tumour."
