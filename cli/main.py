"""The commands. Each imports the core only when it runs, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated

import typer

import zsmil_core as zsmil
from cli.display import reporting
from cli.options import DebugOption, HeatmapsOption, Learning, Source, Work, with_groups
from cli.summary import finish

app = typer.Typer(
    help="Classify whole-slide pathology images from a handful of labels.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_RESULTS = "predictions.csv", "heatmaps/"


@app.command()
def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")] = Path("zsmil-demo"),
    debug: DebugOption = False,
) -> None:
    """Try the main job on drawn slides, with no download or GPU."""
    toys = "The slides are drawings and the model is a toy: this shows how zsmil works, not how well."
    with reporting(debug=debug) as on_event:
        on_event(zsmil.Notice(toys))
        from zsmil_core.demo.inputs import TASK, make_inputs

        inputs = make_inputs(out, on_event)
        cohort = zsmil.read_cohort(inputs.slides, labels=inputs.labels)
        summary = zsmil.run(cohort, task=TASK, encoder=inputs.encoder, out=out, on_event=on_event)
    right = [result.prediction == inputs.truth[result.slide_id] for result in summary.results if not result.trained_on]
    closing = (
        f"{sum(right)} of the {len(right)} unlabelled slides were called as they were drawn. {toys}",
        f"To see a heatmap, open a slide from {inputs.slides} in QuPath and drop its .geojson file on it.",
    )
    finish(summary, *_RESULTS, "head.safetensors", "features/", closing=closing)


@app.command()
@with_groups
def run(
    source: Source, learning: Learning, work: Work, heatmaps: HeatmapsOption = "all", debug: DebugOption = False
) -> None:
    """Encode, train on what is labelled, and give every slide a call and a heatmap."""
    with reporting(debug=debug) as on_event:
        summary = zsmil.run(
            source.cohort(),
            task=learning.chosen_task(),
            method=learning.method,
            seed=learning.seed,
            heatmaps=heatmaps,
            **work.options(on_event),
        )
    finish(summary, *_RESULTS, "head.safetensors", "features/")


@app.command()
@with_groups
def encode(source: Source, work: Work, debug: DebugOption = False) -> None:
    """Store the slides' features only."""
    with reporting(debug=debug) as on_event:
        summary = zsmil.encode(source.cohort(), **work.options(on_event))
    finish(summary, "features/")


@app.command()
@with_groups
def train(source: Source, learning: Learning, work: Work, debug: DebugOption = False) -> None:
    """Save a head only, encoding no more than the labelled slides."""
    with reporting(debug=debug) as on_event:
        cohort, task = source.cohort(), learning.chosen_task()
        summary = zsmil.train(cohort, task=task, method=learning.method, seed=learning.seed, **work.options(on_event))
    finish(summary, "head.safetensors")


@app.command()
@with_groups
def predict(
    source: Source,
    head: Annotated[Path, typer.Option(metavar="FILE", help="The head.safetensors of an earlier run.")],
    work: Work,
    heatmaps: HeatmapsOption = "all",
    debug: DebugOption = False,
) -> None:
    """Give every slide a call and a heatmap from a saved head."""
    with reporting(debug=debug) as on_event:
        summary = zsmil.predict(source.cohort(), head=head, heatmaps=heatmaps, **work.options(on_event))
    finish(summary, *_RESULTS)
