"""The commands that list what is built in."""

import textwrap
from typing import Annotated

import typer

from cli.display import reporting, say
from zsmil_core.shared.errors import RefusedError


def encoders() -> None:
    """List the encoders, with size, licence, gating, and whether each is on this machine."""
    from zsmil_core.encoders.catalogue import DEFAULT, is_cached
    from zsmil_core.encoders.rows import ROWS
    from zsmil_core.results.wording import padded

    lines = [("Encoder", "Text", "Size", "Gated", "Cached", "Licence")]
    for row in ROWS:
        text, gated, cached = ("yes" if fact else "no" for fact in (row.recipe.has_text, row.gated, is_cached(row)))
        lines.append((row.name, text, f"{row.million_parameters * 4 / 1000:.1f} GB", gated, cached, row.licence))
    say(
        *("  ".join(cells).rstrip() for cells in padded(lines)),
        "",
        f"The default is {DEFAULT}. An encoder without text needs a labelled slide of each class.",
        "Size is that of its weights in float32. A gated one needs access and `hf auth login`.",
        "--encoder also takes timm:NAME, and open_clip models as hf-hub:ID or local-dir:PATH.",
    )


def tasks(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The task to print as a starting file.")] = None,
) -> None:
    """List the built-in tasks, or print one as a starting file for --task."""
    from zsmil_core.mil.task import built_in_tasks, load_task

    files = {task: path.read_text("utf-8").splitlines() for task, path in built_in_tasks().items()}
    with reporting(debug=False):
        if name is not None and name.lower() not in files:
            raise RefusedError(f"{name} is not a built-in task. Give one of {', '.join(files)}.")
    if name is not None:
        say(*files[name.lower()])
        return
    for task, lines in files.items():
        about = f"{lines[0].removeprefix('# ')} Classes: {', '.join(load_task(task).classes)}."
        say(*textwrap.wrap(about, 100, initial_indent=f"{task:<12}", subsequent_indent=" " * 12))
    say("", "`zsmil tasks NAME > my-task.yaml` gives a file to edit, for --task my-task.yaml.")
