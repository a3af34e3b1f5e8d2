"""Runs that are killed, or run out of disk or device memory, and the runs after them."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

import zsmil_core as zsmil
from tests import making, reference
from zsmil_core.encoders.catalogue import find_encoder
from zsmil_core.encoders.runner import Runner
from zsmil_core.shared.errors import ZsmilError

KILLS = int(os.environ.get("ZSMIL_TEST_KILLS", "3"))


@pytest.fixture
def command(slides, encoder):
    for seed in range(4, 10):
        making.write_svs(slides / f"{seed}.svs", making.scene(2048, 1536, seed))
    program = Path(sys.executable).with_name("zsmil")
    return [
        program,
        "run",
        slides,
        "--labels",
        slides.parent / "labels.csv",
        "--task",
        "nsclc",
        "--encoder",
        encoder,
        "--workers",
        "1",
    ]


def results(out):
    return {
        path.relative_to(out): path.read_bytes()
        for name in ("predictions.csv", "head.*", "report.*", "heatmaps/*")
        for path in out.glob(name)
    }


def test_killed_runs_end_as_a_clean_one(command, zsmil_cli, tmp_path):
    def start(out):
        """Returns once it is past its imports, with the time from which a kill can do harm."""
        process = psutil.Popen([*command, "--out", out], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        next(line for line in process.stderr if line.startswith(b"Encoding"))
        return process, time.monotonic()

    process, began = start(tmp_path / "clean")
    for _ in process.stderr:
        pass
    length, rng = time.monotonic() - began, np.random.default_rng(0)
    for number in range(KILLS):
        process, _ = start(out := tmp_path / str(number))
        time.sleep(0.85 * length * rng.random())
        children = process.children(recursive=True)
        process.kill()
        process.communicate(timeout=30)  # its workers hold the pipe too, so this ends only when they have
        assert not [child for child in psutil.wait_procs(children, 5)[1] if child.status() != psutil.STATUS_ZOMBIE]
        zsmil_cli(*command[1:], "--out", out)
        assert results(out) == results(tmp_path / "clean")
        assert not list(out.rglob("*.zsmil-partial"))


@pytest.mark.skipif(sys.platform == "win32", reason="there is no limit on a file's size")
@pytest.mark.parametrize("room", [5_000, 100_000])
def test_a_full_disk_stops_the_run_with_a_message_and_the_next_carries_on(command, zsmil_cli, tmp_path, room):
    import resource
    import signal

    def fill_up(event):
        if getattr(event, "stage", "") == "Encoding" and event.done:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))

    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    cohort = zsmil.read_cohort(command[2], labels=command[4])
    try:
        with pytest.raises(OSError, match="too large"):
            zsmil.run(cohort, task="nsclc", encoder=command[8], out=tmp_path / "out", workers=1, on_event=fill_up)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert not (tmp_path / "out" / "report.html").exists()
    for name in ("out", "clean"):
        zsmil_cli(*command[1:], "--out", tmp_path / name)
    assert reference.predictions(tmp_path / "out") == reference.predictions(tmp_path / "clean")


def test_batches_shrink_until_they_fit_the_device(encoder):
    def runner_with_room_for(tiles):
        def check(_, inputs):
            if len(inputs[0]) > tiles:
                raise torch.OutOfMemoryError

        runner = Runner(find_encoder(encoder), 64, torch.device("cpu"), print)
        runner._tower.register_forward_pre_hook(check)
        return runner

    tiles = torch.from_numpy(np.stack([making.scene(64, 64, seed) for seed in range(20)])).permute(0, 3, 1, 2)
    assert torch.allclose(runner_with_room_for(3).encode(tiles), runner_with_room_for(99).encode(tiles), atol=0.01)
    with pytest.raises(ZsmilError, match="no memory left"):
        runner_with_room_for(0).encode(tiles)
