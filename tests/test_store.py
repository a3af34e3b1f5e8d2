"""Stored features are reused exactly when slide, encoder and tiling match."""

import os
import shutil

import h5py
import numpy as np
import pytest

import zsmil_core as zsmil
from tests import making, reference


@pytest.fixture
def encode(slides, encoder, tmp_path):
    def call(source=slides, cohort=None, **options):
        options = {"encoder": encoder, "out": tmp_path / "out"} | options
        summary = zsmil.encode(zsmil.read_cohort(source, **(cohort or {})), **options)
        assert not summary.failures
        return summary.encoded

    assert call() == 4
    return call


def test_the_file_is_what_clam_and_trident_read(encode, tmp_path):
    with h5py.File(tmp_path / "out" / "features" / "a.h5") as file:
        assert file["features"].shape == (6, 16)
        assert np.linalg.norm(file["features"], axis=1) == pytest.approx(1, abs=1e-5)
        assert sorted(file["coords"][:].tolist()) == [[x, y] for x in (0, 256, 512) for y in (0, 256)]
        assert file["coords"].attrs["patch_size_level0"] == 256
        assert (file.attrs["format_version"], file.attrs["total_tiles"]) == (1, 6)
        assert {"embedding", "tiling", "slide_fingerprint"} <= set(file.attrs)


def test_moving_touching_or_renaming_encodes_nothing(encode, slides, encoder, tmp_path):
    assert encode() == 0
    moved = shutil.copytree(slides, tmp_path / "elsewhere", copy_function=shutil.copyfile)
    (moved / "a.svs").rename(moved / "renamed.svs")
    model = shutil.copytree(encoder.removeprefix("local-dir:"), tmp_path / "model")
    assert encode(moved, encoder=f"local-dir:{model}") == 0
    features = tmp_path / "out" / "features"
    assert np.array_equal(zsmil.read_bag(features / "renamed.h5").features, zsmil.read_bag(features / "a.h5").features)


def test_a_change_of_one_byte_with_the_same_size_and_date_is_seen(encode, slides):
    path = making.write_svs(slides / "a.svs", making.scene(768, 512), compression=None)
    assert encode() == 1
    before, content = path.stat(), bytearray(path.read_bytes())
    content[len(content) // 3] ^= 0xFF
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert encode() == 1


def test_swapped_names_swap_the_features(encode, slides, tmp_path):
    def stored():
        return [zsmil.read_bag(tmp_path / "out" / "features" / f"{name}.h5").features for name in "ab"]

    before = stored()
    for old, new in ("ax", "ba", "xb"):
        (slides / f"{old}.svs").rename(slides / f"{new}.svs")
    encode()
    assert np.allclose(stored(), before[::-1], atol=1e-6)


def test_another_encoder_tiling_or_pixel_size_encodes_again(encode, tmp_path):
    assert encode(cohort={"slide_mpp": 0.25}) == 0  # only for slides that state none
    (tmp_path / "sheet.csv").write_text("slide_id,mpp\nb,0.25\n")
    assert encode(cohort={"labels": tmp_path / "sheet.csv"}) == 1
    (failure,) = zsmil.encode(zsmil.read_cohort(tmp_path / "slides"), out=tmp_path / "out").failures
    assert "states 0.5 µm/px, but was encoded as 0.25" in failure.reason
    (tmp_path / "sheet.csv").write_text("slide_id,mpp\nb,0.5\n")
    assert encode(cohort={"labels": tmp_path / "sheet.csv"}) == 1
    assert encode(tile_size=128) == 4
    assert encode(mpp=1.0) == 4
    assert encode(encoder=making.write_model(tmp_path / "other", seed=1)) == 4


def test_trying_another_encoder_or_tiling_costs_no_features(encode, tmp_path):
    path, other = tmp_path / "out" / "features" / "a.h5", making.write_model(tmp_path / "other", seed=1)
    first = zsmil.read_bag(path)
    assert [encode(encoder=other, max_tiles=2), encode(mpp=1.0), encode(mpp=0.5)] == [4, 4, 0]
    assert np.array_equal(zsmil.read_bag(path).features, first.features)
    assert [encode(encoder=other, max_tiles=2), encode(mpp=1.0)] == [0, 0]
    assert len(list(path.parent.iterdir())) == 3 * 4


def test_a_first_looks_results_stay_while_the_other_tiles_are_encoded(slides, encoder, tmp_path):
    cohort, out = zsmil.read_cohort(slides), tmp_path / "out"
    zsmil.run(cohort, task="nsclc", encoder=encoder, max_tiles=2, out=out)
    assert zsmil.encode(cohort, out=out).encoded == 4
    assert (out / "report.html").exists()
    assert {row["sampled"] for row in reference.predictions(out).values()} == {"true"}
    zsmil.run(cohort, task="nsclc", out=out)
    assert {row["sampled"] for row in reference.predictions(out).values()} == {"false"}
    assert len(reference.heatmap(out, "a")) == 6


def test_options_that_are_left_out_come_from_the_stored_features(encode, slides, tmp_path):
    encode(mpp=1.0, tile_size=128)
    making.write_svs(slides / "e.svs", making.scene(768, 512, 9))
    assert encode(encoder=None) == 1
    assert str(zsmil.read_bag(tmp_path / "out" / "features" / "e.h5").origin.tiling) == "128 px tiles at 1 µm/px"


def test_mixed_stored_features_need_the_option(encode, slides):
    encode(slides / "a.svs", mpp=1.0)
    with pytest.raises(zsmil.RefusedError, match="--mpp"):
        encode()
    assert encode(mpp=0.5) == 0


def test_a_cut_file_is_made_again(encode, tmp_path):
    path = tmp_path / "out" / "features" / "c.h5"
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert encode() == 1


@pytest.mark.parametrize(
    ("attribute", "value", "message"), [("format", "", "not written by"), ("format_version", 2, "newer")]
)
def test_another_programs_file_is_never_replaced(encode, tmp_path, attribute, value, message):
    with h5py.File(tmp_path / "out" / "features" / "c.h5", "r+") as file:
        file.attrs[attribute] = value
    before = reference.files_under(tmp_path / "out" / "features")
    with pytest.raises(zsmil.RefusedError, match=message):
        encode(mpp=1.0)
    assert reference.files_under(tmp_path / "out" / "features") == before


def test_features_of_what_a_file_used_to_be_are_set_aside(encode, slides, tmp_path):
    (slides / "a.svs").write_bytes((slides / "b.svs").read_bytes()[:5000])
    assert len(zsmil.encode(zsmil.read_cohort(slides), out=tmp_path / "out").failures) == 1
    assert [entry.id for entry in zsmil.read_cohort(tmp_path / "out" / "features").entries] == ["b", "c", "d"]


def test_zeroed_features_fail_once_and_are_then_made_again(encode, slides, tmp_path):
    with h5py.File(tmp_path / "out" / "features" / "c.h5", "r+") as file:
        file["features"][2:4] = 0
    summary = zsmil.run(zsmil.read_cohort(slides), task="nsclc", out=tmp_path / "out")
    assert [failure.slide_id for failure in summary.failures] == ["c"]
    assert encode() == 1


def test_a_new_slide_alone_takes_the_folders_encoder(encode, tmp_path):
    assert encode(making.write_svs(tmp_path / "new.svs", making.scene(768, 512, 9)), encoder=None) == 1


def test_encoding_again_does_not_write_through_a_link_into_another_folder(encode, tmp_path):
    stored = tmp_path / "out" / "features"
    (tmp_path / "linked" / "features").mkdir(parents=True)
    for path in stored.iterdir():
        (tmp_path / "linked" / "features" / path.name).symlink_to(path)
    before = reference.files_under(stored)
    assert encode(out=tmp_path / "linked", mpp=1.0) == 4
    assert reference.files_under(stored) == before
