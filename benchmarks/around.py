"""What a slide costs besides encoding, as a share of encoding it at a GPU's rate.

python -m benchmarks.around [SLIDE...]     by default, drawn slides of 14,400 tiles
"""

import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import zsmil_core as zsmil
from benchmarks import inputs
from benchmarks.timing import timed
from zsmil_core.shared.entries import Slide
from zsmil_core.shared.provenance import Tiling
from zsmil_core.slides.identity import Fingerprints
from zsmil_core.slides.opening import open_slide
from zsmil_core.slides.plan import plan_slide

GOALS = 3_900, 10_000
"""Tiles a second that zsmil aims at on an H100, for ViT-L/16 and ViT-B/16."""


def measure(path, encoder, out):
    cohort, quiet = zsmil.read_cohort(path), {"out": out, "on_event": lambda _: None}
    first = zsmil.run(cohort, task="nsclc", encoder=encoder, **quiet)

    def results():
        for made in ("heatmaps", ".zsmil-cache/pictures"):
            shutil.rmtree(out / made)
        return timed(lambda: zsmil.predict(cohort, head=first.head, **quiet))

    def tissue():
        unknown = Fingerprints(Path(tempfile.mkdtemp(dir=out)))
        return timed(lambda: plan_slide(Slide(path), open_slide(path), Tiling(), unknown))

    return first.results[0].tiles, *(statistics.median(step() for _ in range(5)) for step in (tissue, results))


def main(scratch):
    encoder = inputs.write_small_model(scratch / "model")
    print(f"| Slide | Tiles | Fingerprint and tissue, s | Call, heatmap and report, s | Its share at {GOALS} tiles/s |")
    for path in map(Path, sys.argv[1:] or inputs.write_slides(scratch, 14_400)):
        tiles, tissue, results = measure(path, encoder, scratch / f"{path.stem}-out")
        shares = " and ".join(f"{results * rate / tiles:.1%}" for rate in GOALS)
        print(f"| {path.name} | {tiles:,} | {tissue:.2f} | {results:.3f} | {shares} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
