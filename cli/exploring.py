"""`suggest` and `search`. Only slide ids go to standard output, the best first."""

from typing import Annotated

import typer

import zsmil_core as zsmil
from cli.display import reporting, say
from cli.options import Classes, DebugOption, Source, Work, with_groups
from cli.summary import finish

_SLIDES_DESCRIBED = 10


@with_groups
def suggest(
    source: Source,
    classes: Classes,
    work: Work,
    count: Annotated[int, typer.Option(metavar="N", help="How many slides to name.")] = 8,
    random: Annotated[int | None, typer.Option(metavar="N", help="Draw N at random instead, for a fair audit.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed draws the same audit.")] = 0,
    debug: DebugOption = False,
) -> None:
    """Name the slides to label next: doubtful, and unlike each other."""
    with reporting(debug=debug) as on_event:
        summary = zsmil.suggest(
            source.cohort(),
            count=count,
            random=random,
            seed=seed,
            **classes.task_options(source),
            **work.options(on_event),
        )
        marked = source.project is not None and source.project.mark(summary.suggestions)
    say(*(one.slide_id for one in summary.suggestions))
    closing = [
        f"{one.slide_id}: {one.reason}." + (f" Look at x {one.region.x}, y {one.region.y}." if one.region else "")
        for one in summary.suggestions
    ]
    if not random:
        closing.append("Slides chosen for being hard bias the accuracy estimate. --random N gives a fair audit set.")
    if marked:
        closing.append(
            "The images are marked in the project's metadata. If QuPath has it open, that is lost on closing."
        )
    finish(summary, "suggested.csv", closing=tuple(closing), aside=True)


@with_groups
def search(
    source: Source,
    text: Annotated[str | None, typer.Argument(metavar="[TEXT]", help='A phrase, such as "keratin pearls".')] = None,
    like: Annotated[str | None, typer.Option(metavar="SLIDE:X,Y", help="Tiles like the one at this point.")] = None,
    top: Annotated[int, typer.Option(metavar="N", help="How many tiles to keep.")] = 50,
    *,
    work: Work,
    debug: DebugOption = False,
) -> None:
    """Find the tiles that best match a phrase or an example, and rank the slides by them."""
    with reporting(debug=debug) as on_event:
        summary = zsmil.search(source.cohort(), text, like=like, top=top, **work.options(on_event))
    found = summary.found
    assert found is not None
    say(*found.slides)
    best = ", ".join(f"{name} {score:.3f}" for name, score in list(found.slides.items())[:_SLIDES_DESCRIBED])
    closing = (
        f"Best tile of each slide: {best}",
        f"See {found.folder / 'gallery.html'}; hits/ beside it opens in QuPath.",
    )
    finish(summary, "search/", closing=closing, aside=True)
