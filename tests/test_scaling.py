"""Several devices, shards and a Ray cluster give the features of one device."""

import faulthandler
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
import psutil
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import zsmil_core as zsmil
from benchmarks.cluster import loopback_cluster
from tests import making
from zsmil_core.encoders.devices import pick_devices
from zsmil_core.features import machines, processes
from zsmil_core.features.cluster import shares_of
from zsmil_core.features.dealing import lots_of
from zsmil_core.results.out_folder import OutFolder
from zsmil_core.shared.workers import usable_cores


@pytest.fixture(scope="module")
def archive(tmp_path_factory, encoder):
    """Five slides, each larger than the last, and their features from one device."""
    folder = tmp_path_factory.mktemp("archive")
    for seed, name in enumerate("abcde"):
        making.write_svs(folder / "slides" / f"{name}.svs", making.scene(2048 + 1024 * seed, 1536, seed))
    zsmil.encode(zsmil.read_cohort(folder / "slides"), encoder=encoder, out=folder / "local", device="cpu")
    return folder


def assert_same(out, archive):
    stored = sorted(path.name for path in (out / "features").iterdir())
    assert stored == [f"{name}.h5" for name in "abcde"]  # and no half file
    for name in "abcde":
        ours, local = (zsmil.read_bag(folder / "features" / f"{name}.h5") for folder in (out, archive / "local"))
        assert (ours.origin, ours.coords.tolist()) == (local.origin, local.coords.tolist())
        assert np.allclose(ours.features, local.features, atol=0.01)
        assert np.abs(ours.features - local.features).mean() < np.abs(ours.features[::-1] - local.features).mean() / 5


@contextmanager
def mid_slide(slide, victims, kill):
    """Meanwhile, kill the first of the `victims` (by process id) under which a reader has the slide open."""

    def watch():
        while not over.wait(0.02):
            with suppress(psutil.Error):
                for pid, victim in victims().items():
                    readers = psutil.Process(pid).children(recursive=True)
                    if any(file.path == str(slide) for reader in readers for file in reader.open_files()):
                        kill(victim)
                        return True
        return False

    over = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        killed = pool.submit(watch)
        try:
            yield
        finally:
            over.set()
    assert killed.result()


def stations():
    return [child for child in psutil.Process().children() if "LokyProcess" in " ".join(child.cmdline())]


def test_two_devices_complete_a_sample_although_one_is_killed(archive, encoder, tmp_path):
    slides, events = shutil.copytree(archive / "slides", tmp_path / "slides"), []
    options = {"encoder": encoder, "out": tmp_path / "out"}
    zsmil.encode(zsmil.read_cohort(slides / "e.svs"), max_tiles=10, **options)
    (slides / "broken.svs").write_text("no slide")
    with mid_slide(slides / "e.svs", lambda: {station.pid: station for station in stations()}, psutil.Process.kill):
        summary = zsmil.encode(zsmil.read_cohort(slides), device="cpu,cpu", on_event=events.append, **options)
    assert [failure.slide_id for failure in summary.failures] == ["broken"]
    assert_same(tmp_path / "out", archive)
    assert events[-1] == zsmil.Progress("Encoding", 470, 470, "tiles")
    assert not stations()


def test_slides_fail_when_their_workers_keep_dying(archive, encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "MOST_RESTARTS", 1)
    with ThreadPoolExecutor(1) as pool:
        cohort = zsmil.read_cohort(archive / "slides")
        job = pool.submit(zsmil.encode, cohort, encoder=encoder, out=tmp_path, device="cpu,cpu")
        while not job.done():
            with suppress(psutil.Error):
                [station.kill() for station in stations()]
    assert ["was lost" in failure.reason for failure in job.result().failures] == [True] * 5


def test_labelled_slides_go_first_and_then_the_largest(archive, encoder, tmp_path, monkeypatch):
    order = []
    monkeypatch.setattr(machines, "encode_on", lambda lines, slides, _: order.extend(slides) or ())
    (tmp_path / "labels.csv").write_text("slide_id,label\na,LUAD\nc,LUSC\n")
    cohort = zsmil.read_cohort(archive / "slides", labels=tmp_path / "labels.csv")
    zsmil.encode(cohort, encoder=encoder, out=tmp_path, device="cpu,cpu")
    assert [slide.path.stem for slide in order] == list("caedb")


@given(st.integers(1, 3000), st.integers(1, 40))
def test_each_slide_is_dealt_once_and_the_first_to_all_stations(slides, count):
    lots = [list(lot.slides) for lot in lots_of(dict.fromkeys(range(slides)), count)]
    assert sorted(slide for lot in lots for slide in lot) == list(range(slides))
    assert [lot[0] for lot in lots[:count]] == list(range(min(slides, count)))
    assert len(lots[-1]) == 1 or count == 1


def test_every_gpu_is_used_unless_some_are_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    assert [device.index for device in pick_devices("auto")] == [0, 1, 2]
    assert [device.index for device in pick_devices("cuda:0, cuda:2")] == [0, 2]
    with pytest.raises(zsmil.RefusedError, match="PyTorch finds"):
        pick_devices("cuda:0,cuda:3")


def test_workers_keep_within_what_slurm_or_ray_grants(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert usable_cores() == 1
    nodes = [{}, {"CPU": 32.0, "GPU": 4.0}, {"CPU": 12.0, "GPU": 2.0}]
    assert (shares_of(nodes, use_gpus=True), shares_of(nodes, use_gpus=False)) == ((6, 6, 1), (3, 12, 0))


def test_three_shards_started_at_once(archive, encoder, tmp_path):
    command = [sys.executable, "-c", "from cli.main import app; app()", "encode", archive / "slides", "--device", "cpu"]
    command += ["--encoder", encoder, "--out", tmp_path / "out", "--workers", "1", "--shard"]
    jobs = [subprocess.Popen([*command, f"{number}/3"], stdout=subprocess.PIPE, text=True) for number in (1, 2, 3)]
    assert [job.communicate()[0].split(" encoded")[0] for job in jobs] == ["Slides: 2", "Slides: 2", "Slides: 1"]
    assert [job.returncode for job in jobs] == [0, 0, 0]
    assert_same(tmp_path / "out", archive)


def test_shards_keep_out_all_but_each_other_and_spare_files_being_written(zsmil_cli, slides, encoder, tmp_path):
    options = slides, "--encoder", encoder, "--out", (out := tmp_path / "out")
    with OutFolder(out).held((1, 9)):
        (out / "features").mkdir()
        (half := out / "features" / ".a.zsmil-partial").touch()
        assert "Another zsmil" in zsmil_cli("run", *options, "--task", "nsclc", status=2)
        for rival in ("1/9", "2/3"):
            assert "Another zsmil" in zsmil_cli("encode", *options, "--shard", rival, status=2)
        assert "0 encoded" in zsmil_cli("encode", *options, "--shard", "9/9")
        assert half.exists()
    with OutFolder(out).held():
        assert not half.exists()
        assert "Another zsmil" in zsmil_cli("encode", *options, "--shard", "2/9", status=2)
    for wrong in ("0/3", "4/3", "2", "/3"):
        assert "from 1 to N" in zsmil_cli("encode", *options, "--shard", wrong, status=2)


@pytest.mark.skipif(sys.platform == "win32", reason="Ray has no clusters there")
def test_two_ray_nodes_of_which_one_is_killed_mid_slide(zsmil_cli, archive, encoder, tmp_path, monkeypatch):
    with loopback_cluster(1, 1) as cluster:
        monkeypatch.chdir(archive)  # the nodes stay where they were
        options = "--encoder", encoder, "--out", tmp_path, "--max-tiles", 10, "--task", "nsclc"
        assert "on 2 Ray workers" in zsmil_cli("run", "slides", *options, "--ray", cluster.address)
        assert len(zsmil.read_bag(tmp_path / "features" / "e.h5").coords) == 10

        nodes, events = {node.all_processes["raylet"][0].process.pid: node for node in cluster.worker_nodes}, []
        with mid_slide(archive / "slides" / "e.svs", nodes.copy, partial(cluster.remove_node, allow_graceful=False)):
            cohort = zsmil.read_cohort("slides")
            summary = zsmil.encode(cohort, out=tmp_path, ray=cluster.address, on_event=events.append)
        assert (summary.encoded, summary.failures, len(cluster.worker_nodes)) == (5, (), 1)
        assert zsmil.Progress("Encoding", 430, 430, "tiles") in events
        assert_same(tmp_path, archive)
        assert not faulthandler.is_enabled()  # it would crash the Java of a QuPath project
        address = cluster.address
    options = "slides", "--encoder", encoder, "--out", tmp_path / "other", "--ray"
    assert "cannot be joined" in zsmil_cli("encode", *options, address, status=2)
    assert "HOST:PORT" in zsmil_cli("encode", *options, "elsewhere", status=2)
