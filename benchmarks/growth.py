"""How the time for a cohort, its sheet and its annotations grows from the usual size to ten times that."""

import json
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from benchmarks import inputs
from benchmarks.memory import peak_mb
from zsmil_core import read_cohort
from zsmil_core.cohort.geojson import read_geojson
from zsmil_core.cohort.selection import select_tiles
from zsmil_core.shared.entries import Bag, Entry, Slide
from zsmil_core.shared.provenance import Box, Origin, Scan, Tiling


def seconds(work):
    def once():
        start = time.process_time()
        work()
        return time.process_time() - start

    return min(once() for _ in range(2))


def sheets(folder, slides):
    patients = [f"TCGA-{n // 2 % 60:02}-{n // 2:04X}" for n in range(slides)]
    names = [f"{patient}-01Z-00-DX{n % 2 + 1}.{n:08x}" for n, patient in enumerate(patients)]
    for name in names:
        (folder / f"{name}.svs").touch()
    for kind, ids in {"slide": [f"/old/{name}.svs" for name in names], "patient": patients}.items():
        (folder / "sheet.csv").write_text(f"{kind}_id,label\n" + "".join(f"{one},LUAD\n" for one in ids))
        yield f"folder and sheet by {kind}", seconds(lambda: read_cohort(folder, labels=folder / "sheet.csv"))


def whole_run(folder, slides):
    """Each slide is a bag of 20 tiles, so that what is done for each slide is all that counts."""
    inputs.random_bags(folder, slides, 20, distinct=100)
    (folder / "few.csv").write_text("slide_id,label\n" + "".join(f"{n},{'AB'[n % 2]}\n" for n in range(16)))
    given, began = ("--labels", folder / "few.csv", "--prototypes", folder / "strong.npz"), time.perf_counter()
    peak = peak_mb([*inputs.ZSMIL, "run", folder / "h5_files", *given])
    print(f"{slides:,} slides peak at {peak:,.0f} MB")
    yield "a whole run, with heatmaps and the report", time.perf_counter() - began


def annotations(folder, count):
    side, random = round((15 * count) ** 0.5), np.random.default_rng(0)
    shapes = shapely.buffer(shapely.points(random.random((count, 2)) * side * 256), random.uniform(50, 900, count))
    (folder / "a.geojson").write_text(json.dumps([{"geometry": shapely.geometry.mapping(one)} for one in shapes]))
    yield "reading annotations", seconds(lambda: read_geojson(folder / "a.geojson"))
    regions = [replace(r, role="label", label="ABC"[n % 3]) for n, r in enumerate(read_geojson(folder / "a.geojson"))]
    coords, px = np.argwhere(np.ones((side, side))) * 256, side * 256
    origin = Origin(Scan("", 0, px, px, Box(0, 0, px, px), None, 0.5), None, Tiling(256, 0.5))
    entry, bag = Entry("a", Slide(Path()), regions=tuple(regions)), Bag(np.ones((side**2, 1)), coords, origin)
    yield "selecting among 15 tiles for each", seconds(lambda: select_tiles(entry, bag))


if __name__ == "__main__":
    for measure, usual in (sheets, 2_000), (whole_run, 2_000), (annotations, 1_000):
        with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
            pairs = zip(measure(Path(small), usual), measure(Path(large), 10 * usual), strict=True)
            for (name, few), (_, many) in pairs:
                print(f"{name}: {few:.2f} s at {usual:,}, {many:.2f} s at {10 * usual:,}: {many / few:.1f} times")
