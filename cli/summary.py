"""The closing summary, on standard output."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import typer

from cli.display import say
from zsmil_core.shared.events import counted, some_of

if TYPE_CHECKING:
    from qupath_plugin import Project
    from zsmil_core.job import Summary
    from zsmil_core.shared.prediction import HeadInfo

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
        yield from _about_head(summary, summary.head.info)


def _about_head(summary: "Summary", info: "HeadInfo") -> Iterator[str]:
    from zsmil_core.results import wording

    yield f"Head: {wording.describe_head(info)}."
    yield from (f"  {line}" for line in wording.describe_trust(info))
    if results := summary.results:
        yield f"  {wording.describe_colours(info)}"
        calls = Counter(result.prediction for result in results)
        yield "Calls: " + ", ".join(f"{name} {calls[name]:,}" for name in info.classes)
        if sampled := sum(result.sampled_from is not None for result in results):
            yield f"{sampled:,} rest on a sample of tiles, which can miss a small lesion. A full run adds the rest."
        if doubtful := [result.slide_id for result in results if result.needs_review]:
            yield f"To review: {counted(len(doubtful), 'slide')} ({some_of(doubtful)})"
        yield from wording.describe_score(summary.score) if summary.score else ()
        yield from wording.describe_misfits(results, info)
