"""What a round costs on encoded slides of 10,000 tiles by 512: a rerun after one more label, a search, and training.

python -m benchmarks.rounds [SLIDES]     200 by default

The slides are one drawn picture, each with a few bytes of its own at the end. It is encoded once; each slide's stored
features are that bag with noise.
"""

import shutil
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

import zsmil_core as zsmil
from benchmarks import inputs
from benchmarks.deployed import seconds
from zsmil_core.features.bag_file import write_bag
from zsmil_core.mil.prototypes import unit
from zsmil_core.results.geojson import write_geojson
from zsmil_core.results.heatmap import build_heatmap
from zsmil_core.shared.files import fingerprint


def make_cohort(scratch, count):
    slides, out = scratch / "slides", scratch / "out"
    slides.mkdir()
    # At 2 µm/px, 10,000 tiles fit a file that is small enough to copy 200 times.
    first, encoder = inputs.write_slide(slides / "0.svs", 10_000, 2.0), inputs.write_small_model(scratch / "model")
    zsmil.encode(zsmil.read_cohort(first), encoder=encoder, out=out, on_event=lambda _: None)
    bag, rng = zsmil.read_bag(out / "features" / "0.h5"), np.random.default_rng(0)
    noise = 0.02 * rng.standard_normal(bag.features.shape, np.float32)
    for number in range(1, count):
        path = shutil.copyfile(first, slides / f"{number}.svs")
        with path.open("ab") as file:
            file.write(str(number).encode())
        scan = replace(bag.origin.scan, fingerprint=fingerprint([path]), size_bytes=path.stat().st_size, warnings=())
        features = unit(bag.features + rng.permutation(noise) + noise[number] + noise[number % 2])
        write_bag(
            out / "features" / f"{number}.h5", replace(bag, features=features, origin=replace(bag.origin, scan=scan))
        )
    return slides, out


def label(sheet, count):
    sheet.write_text("slide_id,label\n" + "".join(f"{n},{('LUAD', 'LUSC')[n % 2]}\n" for n in range(count)))


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def main(scratch, count):
    (slides, out), sheet = make_cohort(scratch, count), scratch / "labels.csv"
    run = *inputs.ZSMIL, "run", slides, "--labels", sheet, "--task", "nsclc", "--out", out
    label(sheet, 8)
    first = seconds(*run)
    label(sheet, 9)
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
    label(sheet, 32)
    cohort = zsmil.read_cohort(slides, labels=sheet)
    shutil.rmtree(out / ".zsmil-cache" / "cohort")
    ours, papers = (
        timed(lambda m=m: zsmil.train(cohort, task="nsclc", method=m, **quiet)) for m in ("anchored", "zs-mil")
    )
    print(f"16 a class: anchored with its estimate {ours:.1f} s, ZS-ABMIL {papers:.1f} s: {ours / papers:.2f}×")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 200)
