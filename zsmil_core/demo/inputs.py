"""The demo's inputs: slides, a label sheet and a model."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zsmil_core.demo.slides import draw_slide, write_slide
from zsmil_core.demo.toy_encoder import train_toy_encoder
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import OnEvent, Progress

TASK = "nsclc"
_SLIDES, _LABELLED = 12, 4


@dataclass(frozen=True)
class DemoInputs:
    slides: Path
    labels: Path
    encoder: str
    truth: dict[str, str]
    """What was drawn on each slide."""


def make_inputs(out: Path, on_event: OnEvent) -> DemoInputs:
    """Draw the cohort and train the model under `out`, which must be new, empty or an earlier demo's."""
    folder = out / "demo-inputs"
    if out.exists() and not folder.is_dir() and (out.is_file() or any(out.iterdir())):
        raise RefusedError(f"{out} already holds other files. Give the demo a folder of its own with --out.")
    (folder / "slides").mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    truth = {f"toy-{number:02d}": ("LUSC", "LUAD")[number % 2] for number in range(1, _SLIDES + 1)}
    for number, (name, tumour) in enumerate(truth.items(), 1):
        write_slide(folder / "slides" / f"{name}.svs", draw_slide(tumour, rng), mpp=0.5 if number % 3 else 0.25)
        on_event(Progress("Drawing toy slides", number, _SLIDES, "slides"))
    rows = [f"{name},{tumour}\n" for name, tumour in truth.items()]
    if not (folder / "labels.csv").exists():  # the user may have added labels
        (folder / "labels.csv").write_text("slide_id,label\n" + "".join(rows[:_LABELLED]), "utf-8")
    train_toy_encoder(folder / "model", on_event)
    return DemoInputs(folder / "slides", folder / "labels.csv", f"local-dir:{folder / 'model'}", truth)
