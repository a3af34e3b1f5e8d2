"""Writing heatmaps into a QuPath project, beside paquo's `add_tile` loop and save; and memory over many images."""

import statistics
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import loky
import numpy as np
import psutil
import shapely

from benchmarks import inputs
from qupath_plugin import Project
from qupath_plugin.java import start_qupath
from qupath_plugin.new_project import make_project
from zsmil_core.results.heatmap import Heatmap
from zsmil_core.results.sinks import Drawn
from zsmil_core.shared.prediction import Result

REPEATS, IMAGES = 5, 200


def heatmap(tiles):
    rng = np.random.default_rng(0)
    corners = np.stack(np.divmod(np.arange(tiles), 250), axis=1) * 256
    values = {f"zsmil: {name}": rng.random(tiles) for name in ("attention", "LUAD", "LUSC")}
    return Heatmap(corners, 256, values, rng.integers(256, size=(tiles, 3), dtype=np.uint8))


def new_project(folder, slide, images):
    folder.mkdir()
    links = [folder / f"{number}.svs" for number in range(images)]
    for link in links:
        link.hardlink_to(slide)
    return make_project(folder / "project", {link: {} for link in links})


def ours(path, drawn, after_each=lambda: None):
    start, project = time.perf_counter(), Project(path)
    entries = project.cohort().entries
    with project.opened(SimpleNamespace(id="h", info=SimpleNamespace(task="t")), path.parent, print) as deliver:
        for entry in entries:
            deliver(entry, Result(entry.id, "LUAD", {}, False, 0), Drawn(drawn, path, "key"))
            after_each()
    return time.perf_counter() - start


def with_paquo(path, drawn):
    """The same squares and measurements. They get no colour or fill, which spares paquo some work."""
    from paquo.projects import QuPathProject

    rows = np.stack(list(drawn.measurements.values()), axis=1).tolist()
    squares = shapely.box(*drawn.corners.T, *(drawn.corners + drawn.side).T)
    start = time.perf_counter()
    with QuPathProject(path, mode="r+") as project:
        hierarchy = project.images[0].hierarchy
        for square, row in zip(squares, rows, strict=True):
            hierarchy.add_tile(square, measurements=dict(zip(drawn.measurements, row, strict=True)))
    return time.perf_counter() - start


def main(scratch):
    qupath, start = start_qupath(), time.perf_counter()
    qupath.heatmaps.result()
    print(f"QuPath {qupath.version}. Compiling our Groovy, once: {time.perf_counter() - start:.1f} s")
    slide, drawn, memory = inputs.write_slide(scratch / "a.svs", 16, 0.5), heatmap(10_000), []
    # Making a project opens its slides, so that is done in another process.
    many = loky.get_reusable_executor(1).submit(new_project, scratch / "many", slide, IMAGES).result()
    ours(many, drawn, lambda: memory.append(psutil.Process().memory_info().rss))
    print("Peak MB over images of 10,000 tiles:", {n: round(max(memory[:n]) / 1e6) for n in (1, 20, 50, 100, IMAGES)})
    for tiles in (1_000, 50_000):
        runs = [
            [
                write(new_project(scratch / f"{tiles}-{n}-{write.__name__}", slide, 1), heatmap(tiles))
                for write in (ours, with_paquo)
            ]
            for n in range(REPEATS)
        ]
        mine, theirs = map(statistics.median, zip(*runs, strict=True))
        print(
            f"{tiles:,} tiles, median of {REPEATS}: ours {mine:.2f} s, paquo {theirs:.2f} s, ratio {mine / theirs:.2f}"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
