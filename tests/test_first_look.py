"""`--max-tiles`: an even sample first, and the rest later."""

import json

import h5py
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import zsmil_core as zsmil
from tests import making, reference
from zsmil_core.features import pace
from zsmil_core.slides.sampling import spread_evenly


@given(st.integers(20, 70), st.integers(20, 70), st.integers(32, 200))
def test_any_beginning_of_the_order_covers_each_quarter(width, height, count):
    coords = 256 * np.argwhere(np.ones((width, height)))
    order = spread_evenly(coords, 256)
    assert sorted(order) == list(range(len(coords)))
    quarters = (coords >= coords.mean(0)) @ [1, 2]
    assert (
        np.abs(np.bincount(quarters[order[:count]], minlength=4) - count * np.bincount(quarters) / len(coords)).max()
        <= 0.7 * count**0.5
    )


@pytest.fixture
def run(encoder, tmp_path):
    for seed, name in enumerate("ab"):
        making.write_svs(tmp_path / "slides" / f"{name}.svs", making.scene(2048, 1536, seed))

    def call(out="out", annotations=None, labels=None, **options):
        """Returns the summary, and how many tiles were encoded."""
        events = []
        cohort = zsmil.read_cohort(tmp_path / "slides", annotations=annotations, labels=labels)
        summary = zsmil.run(
            cohort, task="nsclc", encoder=encoder, out=tmp_path / out, on_event=events.append, **options
        )
        call.notices = [event.text for event in events if isinstance(event, zsmil.Notice)]
        return summary, max([event.done for event in events if getattr(event, "stage", "") == "Encoding"], default=0)

    return call


def test_a_sample_is_marked_and_later_runs_encode_only_the_rest(run, zsmil_cli, tmp_path):
    summary, encoded = run(max_tiles=10)
    assert (encoded, summary.results[0].tiles, summary.results[0].sampled_from) == (20, 10, 48)
    with h5py.File(tmp_path / "out" / "features" / "a.h5") as file:
        assert (len(file["features"]), file.attrs["total_tiles"]) == (10, 48)
    zsmil_cli("run", tmp_path / "out" / "features", "--task", "nsclc", "--out", tmp_path / "other")
    assert reference.predictions(tmp_path / "other")["a"]["sampled"] == "true"
    assert [run(max_tiles=most)[1] for most in (5, 25, None, 10)] == [0, 30, 46, 0]
    assert reference.predictions(tmp_path / "out")["a"]["sampled"] == "false"
    run("whole")
    parts, whole = (zsmil.read_bag(tmp_path / out / "features" / "b.h5") for out in ("out", "whole"))
    assert (parts.origin, parts.coords.tolist()) == (whole.origin, whole.coords.tolist())
    assert np.allclose(parts.features, whole.features, atol=0.02)
    assert ((parts.features - whole.features.mean(0)) * (whole.features - whole.features.mean(0))).sum(1).min() > 0


def test_outlined_tiles_are_always_kept_and_do_not_tilt_the_call(run, tmp_path):
    run(max_tiles=4)
    (tmp_path / "drawn").mkdir()
    for name, label in (("a", "LUAD"), ("b", "LUSC")):
        outline = {"type": "Feature", "geometry": shapely.geometry.mapping(shapely.box(10, 10, 1000, 700))}
        (tmp_path / "drawn" / f"{name}.geojson").write_text(
            json.dumps(outline | {"properties": {"classification": label}})
        )
    summary, _ = run(max_tiles=4, annotations=tmp_path / "drawn")
    coords = zsmil.read_bag(tmp_path / "out" / "features" / "a.h5").coords
    assert (coords < (1000, 700)).all(1).sum() == 12
    assert summary.results[0].tiles < 8
    assert run(max_tiles=4, annotations=tmp_path / "drawn")[1] == 0


def test_labelled_slides_go_first_and_a_long_run_is_announced(run, tmp_path, monkeypatch):
    (tmp_path / "labels.csv").write_text("slide_id,label\nb,LUAD\n")
    making.write_svs(tmp_path / "slides" / "c.svs", making.scene(2048, 1536, 3))
    monkeypatch.setattr(pace, "MEASURED_SECONDS", 0)
    monkeypatch.setattr(pace, "LONG_SECONDS", 0)
    run(labels=tmp_path / "labels.csv")
    assert sum("--max-tiles 200" in text for text in run.notices) == 1
    a, b = ((tmp_path / "out" / "features" / f"{name}.h5").stat().st_mtime_ns for name in "ab")
    assert b < a


def test_a_damaged_sample_fails_once_and_its_results_go_with_it(run, tmp_path):
    run(max_tiles=10)
    with h5py.File(tmp_path / "out" / "features" / "a.h5", "r+") as file:
        file["features"][2] = 0
    (failure,) = zsmil.encode(zsmil.read_cohort(tmp_path / "slides" / "a.svs"), out=tmp_path / "out").failures
    assert "is damaged" in failure.reason
    assert not (tmp_path / "out" / "heatmaps" / "a.geojson").exists()
    assert not run()[0].failures
