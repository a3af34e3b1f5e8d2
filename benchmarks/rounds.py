"""What a round costs on encoded slides of 10,000 tiles by 512: a rerun after one more label, a search, and training.

python -m benchmarks.rounds [SLIDES]     200 by default
"""

import shutil
import sys
import tempfile
from pathlib import Path

import h5py

import zsmil_core as zsmil
from benchmarks import inputs
from benchmarks.timing import seconds, timed
from zsmil_core.results.geojson import write_geojson
from zsmil_core.results.heatmap import build_heatmap


def main(scratch, count):
    (slides, out), sheet = inputs.encoded_cohort(scratch, count, 10_000), scratch / "labels.csv"
    run = *inputs.ZSMIL, "run", slides, "--labels", sheet, "--task", "nsclc", "--out", out
    inputs.label(sheet, 8)
    first = seconds(*run)
    inputs.label(sheet, 9)
    shutil.move(scratch / "model" / "open_clip_config.json", scratch)  # so the rerun cannot load the encoder
    rerun = seconds(*run)
    shutil.move(scratch / "open_clip_config.json", scratch / "model")
    head, files = zsmil.load_head(out / "head.safetensors"), sorted((out / "features").iterdir())

    def infer_and_write():
        for path in files:
            bag = zsmil.read_bag(path)
            heatmap = build_heatmap(bag.coords, bag.origin.side_level0, head(bag.features), head.info.classes)
            write_geojson(scratch / "plain" / f"{path.stem}.geojson", heatmap, "key")

    def read():
        for path in files:
            with h5py.File(path) as file:
                file["features"][()]

    floor = timed(infer_and_write)
    print(f"rerun {rerun:.1f} s, inference and heatmaps alone {floor:.1f} s: {rerun / floor:.2f}×")
    print(f"first run {first:.1f} s, report {(out / 'report.html').stat().st_size / 1e6:.0f} MB")
    cohort, quiet = zsmil.read_cohort(slides), {"out": out, "on_event": lambda _: None}
    zsmil.search(cohort, "keratin pearls", top=1, **quiet)  # loads the model, and remembers the phrase
    search, reading = timed(lambda: zsmil.search(cohort, "keratin pearls", **quiet)), timed(read)
    print(f"search {search:.1f} s, reading the features {reading:.1f} s: {search / reading:.2f}×")
    inputs.label(sheet, 32)
    cohort = zsmil.read_cohort(slides, labels=sheet)
    shutil.rmtree(out / ".zsmil-cache" / "cohort")
    ours, papers = (
        timed(lambda m=m: zsmil.train(cohort, task="nsclc", method=m, **quiet)) for m in ("anchored", "zs-mil")
    )
    print(f"16 a class: anchored with its estimate {ours:.1f} s, ZS-ABMIL {papers:.1f} s: {ours / papers:.2f}×")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 200)
