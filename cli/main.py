"""The commands. Each imports the core only when it runs, so that `--help` is quick."""

import atexit
import gc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import zsmil_core as zsmil
from cli import exploring, listings
from cli.display import reporting, say
from cli.options import (
    Classes,
    Comparison,
    DebugOption,
    DryRunOption,
    HeatmapsOption,
    Learning,
    Model,
    OnlyOption,
    ProjectArgument,
    Prompts,
    ShardOption,
    Source,
    Work,
    with_groups,
)
from cli.summary import about_project, finish
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import counted

if TYPE_CHECKING:
    from zsmil_core.shared.prediction import Predictor

app = typer.Typer(
    help="Classify whole-slide pathology images from a handful of labels.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
atexit.register(gc.freeze)  # collecting PyTorch's objects on the way out takes a third of a second
_RESULTS = "report.html", "predictions.csv", "scores.csv", "heatmaps/"


def _version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        say(f"zsmil {version('zsmil')}")
        raise typer.Exit


@app.callback()
def _before(_: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version.")] = False) -> None:
    pass


@app.command()
def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")] = Path("zsmil-demo"),
    debug: DebugOption = False,
) -> None:
    """Try the main job on drawn slides, with no download, GPU or QuPath."""
    from cli.demo import run_demo

    with reporting(debug=debug) as on_event:
        summary, closing = run_demo(out, on_event)
    finish(summary, *_RESULTS, "head.safetensors", "features/", closing=closing)


@app.command()
@with_groups
def run(
    source: Source,
    learning: Learning,
    work: Work,
    heatmaps: HeatmapsOption = "all",
    only: OnlyOption = None,
    dry_run: DryRunOption = False,
    debug: DebugOption = False,
) -> None:
    """Encode, train on what is labelled, and give every slide a call and a heatmap."""
    if dry_run:
        _stop_after_plan(source, learning, debug)
    with reporting(debug=debug) as on_event:
        summary = zsmil.run(
            source.cohort(),
            heatmaps=heatmaps,
            only=only or (),
            sinks=source.sinks(),
            **learning.options(source),
            **work.options(on_event),
        )
    finish(summary, *_RESULTS, "head.safetensors", "features/", closing=about_project(source.project, summary))


@app.command()
@with_groups
def encode(source: Source, work: Work, shard: ShardOption = None, debug: DebugOption = False) -> None:
    """Store the slides' features only."""
    with reporting(debug=debug) as on_event:
        summary = zsmil.encode(source.cohort(), shard=shard, **work.options(on_event))
    finish(summary, "features/")


@app.command()
@with_groups
def train(
    source: Source, learning: Learning, work: Work, dry_run: DryRunOption = False, debug: DebugOption = False
) -> None:
    """Save a head only, encoding no more than the labelled slides."""
    if dry_run:
        _stop_after_plan(source, learning, debug)
    with reporting(debug=debug) as on_event:
        summary = zsmil.train(source.cohort(), **learning.options(source), **work.options(on_event))
    finish(summary, "head.safetensors")


@app.command()
@with_groups
def predict(
    source: Source,
    head: Annotated[Path, typer.Option(metavar="FILE", help="A head.safetensors, or an exported .onnx.")],
    work: Work,
    heatmaps: HeatmapsOption = "all",
    only: OnlyOption = None,
    debug: DebugOption = False,
) -> None:
    """Give every slide a call and a heatmap from a saved head."""
    with reporting(debug=debug) as on_event:
        summary = zsmil.predict(
            source.cohort(),
            head=_predictor(head, work.device),
            mapping=source.mapping(),
            heatmaps=heatmaps,
            only=only or (),
            sinks=source.sinks(),
            **work.options(on_event),
        )
    finish(summary, *_RESULTS, closing=about_project(source.project, summary))


@app.command()
@with_groups
def evaluate(source: Source, classes: Classes, comparison: Comparison, work: Work, debug: DebugOption = False) -> None:
    """Compare heads on the labelled slides, by the paper's few-shot protocol."""
    with reporting(debug=debug) as on_event:
        protocol = zsmil.Protocol(**vars(comparison))
        summary = zsmil.evaluate(source.cohort(), protocol, **classes.task_options(source), **work.options(on_event))
    finish(summary, "draws.csv", "evaluation/")


@app.command()
def export(
    head: Annotated[Path, typer.Argument(metavar="HEAD", help="The head.safetensors of a run.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.onnx", help="The file to write.", show_default="beside HEAD")
    ] = None,
    debug: DebugOption = False,
) -> None:
    """Write a head as one ONNX file, which gives the same answers without PyTorch."""
    with reporting(debug=debug):
        from onnx_export.exporting import CHECKED_TILES, export_head

        worst = export_head(head, out := out or head.with_suffix(".onnx"))
    sizes = ", ".join(map(str, CHECKED_TILES))
    say(
        f"Wrote {out}. On bags of {sizes} tiles, its probabilities are within {worst:.0e} of PyTorch's.",
        "Like the head, it lists any training slides with their patients and labels. Mind that when you pass it on.",
    )


@app.command()
@with_groups
def prototypes(
    prompts: Prompts,
    model: Model,
    out: Annotated[Path, typer.Option(metavar="FILE.npz", help="The file to write.")],
    debug: DebugOption = False,
) -> None:
    """Save a task's prototypes, so that features can be used where the model is not."""
    with reporting(debug=debug):
        if (task := prompts.chosen_task()) is None:
            raise RefusedError('No task is given. Give --task, or each class as --class "NAME=description".')
        made = zsmil.save_prototypes(task, out, encoder=model.encoder, weights=model.weights)
    say(f"Wrote {out}: {', '.join(made.task.classes)}, in the text space of {made.embedding}.")


app.command()(exploring.suggest)
app.command()(exploring.search)
app.command()(listings.encoders)
app.command()(listings.tasks)


@app.command()
def install_script(project: ProjectArgument, debug: DebugOption = False) -> None:
    """Add zsmil's script to a QuPath project's menu."""
    from qupath_plugin import Project, menu_script

    with reporting(debug=debug):
        path = menu_script.install_script(Project(project).path.parent)
    say(f"Wrote {path}. In QuPath, choose Automate > Project scripts > zsmil, and then Run.")


@app.command()
def clear(project: ProjectArgument, debug: DebugOption = False) -> None:
    """Remove zsmil's heatmaps, calls and script from a QuPath project."""
    from qupath_plugin import Project

    with reporting(debug=debug) as on_event:
        cleared, failures = Project(project).clear(on_event)
    say(
        f"Removed {counted(cleared, 'heatmap')}, and all calls. If the project is open in QuPath, it still has them.",
        *(f"  Failed: {failure.reason}" for failure in failures),
        "Features, heads and predictions stay in the working folder, which you may delete.",
    )
    raise typer.Exit(1 if failures else 0)


@app.command()
def doctor() -> None:
    """Say what was found (QuPath, readers, GPU, model hub), and how to mend what was not."""
    from cli.doctor import findings

    for line in findings():  # each as it comes, since some take seconds
        say(line)


def _predictor(head: Path, device: str) -> "Predictor | Path":
    if head.suffix.lower() != ".onnx":
        return head
    from onnx_export.runtime import OnnxHead

    return OnnxHead(head, device=device.split(",")[0])


def _stop_after_plan(source: Source, learning: Learning, debug: bool) -> None:
    with reporting(debug=debug) as on_event:
        lesson = zsmil.plan(source.cohort(), on_event=on_event, **learning.options(source))
    usable = sum(not entry.fault for entry in lesson.labelled)
    say(f"Dry run: {counted(len(lesson.entries), 'slide')}, {usable:,} to train on. Nothing was written.")
    raise typer.Exit
