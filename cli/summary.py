"""The closing summary, on standard output."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

import typer

from cli.display import say
from zsmil_core.shared.events import counted, some_of

if TYPE_CHECKING:
    from qupath_plugin import Project
    from zsmil_core.job import Summary

_MOST_FAILURES = 20


def finish(summary: "Summary", *files: str, closing: tuple[str, ...] = (), aside: bool = False) -> None:
    """Print what was done and which of `files` are there, and exit with 1 if any slide failed."""
    written = ", ".join(file for file in files if (summary.out / file).exists())
    say(*_lines(summary), f"In {summary.out}: {written or 'nothing'}", *closing, aside=aside)
    raise typer.Exit(1 if summary.failures else 0)


def about_project(project: "Project | None", summary: "Summary") -> tuple[str, ...]:
    """Return how to see the results in QuPath."""
    if project is None:
        return ()
    at_home = summary.out.resolve() == project.default_out.resolve()
    where = "" if at_home else f"copy {summary.out} to zsmil/ in the project, "
    load = f'{where}run `zsmil install-script PROJECT` and choose "Load results made elsewhere" in that script'
    if isinstance(project.writer, str):
        return (f"The project was not changed: {project.writer}", f"To see the results in QuPath, {load}.")
    return (
        f"The results are in {project.path}.",
        "If it is open in QuPath now, do not save an image before File > Reload data, or its heatmap is overwritten. "
        f"QuPath also overwrites the calls when it closes the project. To get both safely, {load}.",
    )


def _lines(summary: "Summary") -> Iterator[str]:
    if summary.evaluation:
        yield from (*summary.evaluation.tables.splitlines(), "")
    yield f"Slides: {summary.encoded:,} encoded, {summary.reused:,} already stored, {len(summary.failures):,} failed"
    for failure in summary.failures[: _MOST_FAILURES if summary.results else None]:
        yield f"  Failed: {failure.reason}"
    if summary.results and len(summary.failures) > _MOST_FAILURES:
        yield "  The other failures are in predictions.csv."
    if summary.head:
        from zsmil_core.results.wording import describe_colours, describe_head, describe_trust

        yield f"Head: {describe_head(summary.head.info)}."
        yield from (f"  {line}" for line in describe_trust(summary.head.info))
        if summary.results:
            yield f"  {describe_colours(summary.head.info)}"
    if summary.results:
        calls = Counter(result.prediction for result in summary.results)
        yield "Calls: " + ", ".join(f"{name} {calls[name]:,}" for name in summary.results[0].probabilities)
        if sampled := sum(result.sampled_from is not None for result in summary.results):
            yield f"{sampled:,} rest on a sample of tiles, which can miss a small lesion. A full run adds the rest."
        if doubtful := [result.slide_id for result in summary.results if result.needs_review]:
            yield f"To review: {counted(len(doubtful), 'slide')} ({some_of(doubtful)})"
        yield from _against_labels(summary)


def _against_labels(summary: "Summary") -> Iterator[str]:
    from zsmil_core.results.wording import describe_score

    yield from describe_score(summary.score) if summary.score else ()
    labels = defaultdict(set)
    for record in summary.head.info.training if summary.head else ():
        labels[record.slide_id].add(record.label)
    trained = [result for result in summary.results if result.trained_on and result.slide_id in labels]
    if misfits := [result.slide_id for result in trained if result.prediction not in labels[result.slide_id]]:
        yield f"Warning: the head contradicts the labels of {some_of(misfits)}, although it was trained on them."
