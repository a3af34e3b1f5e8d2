"""The demo: the ordinary main job, on drawn slides and a toy model."""

import shutil
from pathlib import Path

import zsmil_core as zsmil
from qupath_plugin import Project
from qupath_plugin.java import NoQuPathError
from qupath_plugin.menu_script import install_script
from qupath_plugin.new_project import make_project
from zsmil_core.shared.events import OnEvent

_TOYS = "The slides are drawings and the model is a toy: this shows how zsmil works, not how well."


def run_demo(out: Path, on_event: OnEvent) -> tuple[zsmil.Summary, tuple[str, ...]]:
    """Return the run's summary, and the lines that close it."""
    on_event(zsmil.Notice(f"{_TOYS} Making them takes up to a minute."))
    from zsmil_core.demo.inputs import TASK, make_inputs

    inputs = make_inputs(out, on_event)
    cohort, folder = zsmil.read_cohort(inputs.slides, labels=inputs.labels), out / "qupath-project"
    try:
        if not folder.exists():
            make_project(
                folder, {Path(str(e.source.path)): {"label": e.label} if e.label else {} for e in cohort.entries}
            )
    except NoQuPathError:
        sinks, to_see = [], f"open a slide from {inputs.slides} in QuPath and drop its .geojson file on it"
    else:
        project = Project(folder)
        project.prepare_to_write()
        install_script(folder)
        cohort, sinks, to_see = zsmil.read_cohort(project.cohort()), [project], f"open {project.path} in QuPath"
    summary = zsmil.run(cohort, task=TASK, encoder=inputs.encoder, out=out, sinks=sinks, on_event=on_event)
    if sinks:  # the menu script works in the project's own folder, and finds its encoder through the features
        shutil.copytree(out / "features", cohort.default_out / "features", dirs_exist_ok=True)
    right = [
        result.prediction == inputs.truth.get(result.slide_id) for result in summary.results if not result.trained_on
    ]
    score = f"{sum(right)} of the {len(right)} unlabelled slides were called as they were drawn."
    return summary, (f"{score} {_TOYS}", f"To see a heatmap, {to_see}.")
