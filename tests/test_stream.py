import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import cv2
import numpy as np
import psutil
import pytest
import tifffile

from tests import making
from zsmil_core.shared.entries import Slide
from zsmil_core.shared.provenance import Tiling
from zsmil_core.slides.identity import Fingerprints
from zsmil_core.slides.stream import Unread, stream_tiles


def collect(paths, tmp_path, tiling=None, workers=2, after_block=lambda block: None):
    """Return each slide's tiles by their corner, or its reason."""
    found = {}
    for item in stream_tiles(
        list(map(Slide, paths)), tiling or Tiling(), Fingerprints(tmp_path / "f"), workers=workers
    ):
        name = item.slide.path.stem
        if isinstance(item, Unread):
            found[name] = item.reason
            continue
        if item.rows.start == 0:
            found[name] = {}
        found[name] |= zip(map(tuple, item.plan.coords[item.rows].tolist()), item.pixels.copy(), strict=True)
        after_block(item)
    return found


def workers_of(process):
    return [child for child in process.children(recursive=True) if "LokyProcess" in " ".join(child.cmdline())]


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Slides of more blocks than the ring has slots."""
    folder, scenes = tmp_path_factory.mktemp("wide"), {name: making.scene(16384, 256, ord(name)) for name in "ab"}
    return [making.write_svs(folder / f"{n}.svs", s, compression=None) for n, s in scenes.items()], scenes


def assert_whole(found, scenes):
    for name, scene in scenes.items():
        assert sorted(found[name]) == [(x, 0) for x in range(0, 16384, 256)]
        assert all(np.array_equal(tile, scene[:, x : x + 256]) for (x, _), tile in found[name].items())


@pytest.mark.parametrize("workers", [1, 3])
def test_a_slow_reader_gets_every_tile_unspoiled(wide, tmp_path, workers):
    def dawdle(block):
        before = block.pixels.copy()
        time.sleep(0.03)
        assert np.array_equal(before, block.pixels)

    assert_whole(collect(wide[0], tmp_path, workers=workers, after_block=dawdle), wide[1])


def test_20x_and_40x_scans_of_one_scene_give_the_same_tiles(tmp_path):
    scene = making.scene(2048, 1536)
    half = cv2.resize(scene, None, None, 0.5, 0.5, cv2.INTER_AREA)
    paths = [
        making.write_svs(tmp_path / "40.svs", scene, 0.25),
        making.write_svs(tmp_path / "20.svs", half, 0.5, (1, 2)),
    ]
    found = collect(paths, tmp_path)
    assert len(found["40"]) == len(found["20"]) == 12
    for (x, y), tile in found["20"].items():
        assert np.abs(found["40"][2 * x, 2 * y].astype(int) - tile).mean() < 3


def test_tiles_are_cut_by_the_exact_pixel_size(tmp_path):
    path = making.write_svs(tmp_path / "a.svs", making.scene(2000, 1000), 0.265)
    assert sorted(collect([path], tmp_path, Tiling(512, 0.5))["a"]) == [(0, 0), (966, 0)]


def test_a_tile_wider_than_a_block_is_shrunk_by_the_worker(tmp_path):
    scene = making.scene(3072, 3072)
    path = making.write_svs(tmp_path / "a.svs", scene, 0.5, (1,), compression=None)
    (tile,) = collect([path], tmp_path, Tiling(256, 6.0))["a"].values()
    assert np.abs(tile - scene.reshape(256, 12, 256, 12, 3).mean((1, 3))).max() <= 1


def test_slides_that_fail_early_or_late_leave_the_others_whole(wide, tmp_path):
    late = making.write_svs(tmp_path / "late.svs", making.scene(16384, 256))
    making.zero_half_of_tile(late, 25)
    cut = making.write_svs(tmp_path / "cut.svs", making.scene(), levels=(1,))
    cut.write_bytes(cut.read_bytes()[:-5000])
    (tmp_path / "text.svs").write_text("not a slide")
    (a, b), others = wide[0], [cut, tmp_path / "text.svs", tmp_path / "gone.svs"]
    found = collect([a, late, *others, b], tmp_path)
    assert_whole(found, wide[1])
    assert "tile 25 is damaged" in found["late"]
    assert "cut short" in found["cut"]
    assert "cannot be opened" in found["text"]
    assert "No such file" in found["gone"]


@pytest.mark.parametrize("kills", [1, 2])
def test_a_slide_outlives_one_dead_worker_and_fails_alone_after_two(wide, tmp_path, kills):
    left = [kills]

    def kill(block):
        if block.rows.start == 0 and left[0]:
            left[0] -= 1
            workers_of(psutil.Process())[0].kill()
            time.sleep(0.3)

    found = collect(wide[0], tmp_path, workers=1, after_block=kill)
    assert_whole(found, wide[1] if kills == 1 else {"b": wide[1]["b"]})
    assert kills == 1 or "crashed twice" in found["a"]
    assert not workers_of(psutil.Process())


def test_workers_need_no_main_guard_and_end_with_a_killed_parent(wide, tmp_path):
    (tmp_path / "script.py").write_text(
        "import pathlib, sys, time\n"
        "from zsmil_core.slides.stream import *\n"
        "for block in stream_tiles([Slide(pathlib.Path(sys.argv[1]))], Tiling(), Fingerprints(pathlib.Path('f'))):\n"
        "    print('torch' in sys.modules, flush=True)\n"
        "    time.sleep(60)\n"
    )
    command = [sys.executable, "script.py", wide[0][0]]
    with psutil.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as parent:
        assert parent.stdout.readline() == "False\n"
        workers = workers_of(parent)
        parent.kill()
    assert workers
    _, alive = psutil.wait_procs(workers, timeout=5)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)


def start_script(tmp_path, slide, before="", command=(), **options):
    """Count a slide's tiles in a process of its own."""
    (tmp_path / "script.py").write_text(
        "import pathlib, sys\n"
        "from zsmil_core.slides.stream import *\n"
        f"{before}\n"
        "slides, memo = [Slide(pathlib.Path(sys.argv[1]))], Fingerprints(pathlib.Path('f'))\n"
        "try:\n"
        "    print(sum(len(block.pixels) for block in stream_tiles(slides, Tiling(), memo, workers=2)))\n"
        "except KeyboardInterrupt:\n"
        "    print('stopped')\n"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [*command, sys.executable, "script.py", slide]
    return psutil.Popen(command, cwd=tmp_path, env=environment, **pipes, **options)


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
@pytest.mark.parametrize("delay", [0, 0.1])
def test_ctrl_c_while_the_workers_start_is_quiet(wide, tmp_path, delay):
    with start_script(tmp_path, wide[0][0], start_new_session=True) as parent:
        workers = []
        while not workers and parent.poll() is None:
            with suppress(psutil.Error):
                workers = workers_of(parent)
        time.sleep(delay)
        os.killpg(parent.pid, signal.SIGINT)
        assert parent.communicate(timeout=30) == ("stopped\n", "")
    assert not any(worker.is_running() for worker in workers)


@pytest.mark.skipif(sys.platform != "linux", reason="needs mount namespaces")
def test_a_small_dev_shm(wide, tmp_path):
    small = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=1m none /dev/shm && exec "$@"', "-"]
    if subprocess.run([*small, "true"], capture_output=True, check=False).returncode:
        pytest.skip("a private /dev/shm cannot be mounted here")
    with start_script(tmp_path, wide[0][0], command=small) as parent:
        assert parent.communicate(timeout=60) == ("64\n", "")


def test_oblong_pixels_give_undistorted_tiles_around_the_same_centres(tmp_path):
    scene = making.scene(1024, 1024)
    tall = cv2.resize(scene, (1024, 2048), interpolation=cv2.INTER_CUBIC)
    tifffile.imwrite(tmp_path / "y.ome.tif", tall, metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25})
    tifffile.imwrite(
        tmp_path / "x.ome.tif", tall.swapaxes(0, 1), metadata={"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5}
    )
    found = collect([tmp_path / "x.ome.tif", tmp_path / "y.ome.tif"], tmp_path)
    assert len(found["x.ome"]) == len(found["y.ome"]) == 4 * 8
    wanted = scene[320:576, 256:512].astype(int)  # around the centre (384, 896) of the tall picture
    assert np.abs(found["y.ome"][256, 768] - wanted).mean() < 1
    assert np.abs(found["x.ome"][768, 256] - wanted.swapaxes(0, 1)).mean() < 1
