"""Other tools' feature files, in the layouts that CLAM, TRIDENT 0.3, STAMP and LazySlide 0.13 write."""

import os
import shutil

import h5py
import numpy as np
import pyarrow.parquet
import pytest
import shapely
import torch
import zarr

import zsmil_core as zsmil
from tests import making, reference

CORNERS = np.array([[1024, 512], [0, 0], [512, 0], [512, 512], [2048, 1024]])
"""At level 0 of a 40x slide, where a tile of 128 µm spans 512 px."""
FEATURES = np.random.default_rng(0).normal(size=(5, 16)).astype("f4")
TRIDENT = {"patch_size": 256, "patch_size_level0": 512.0, "target_magnification": 20.0, "level0_magnification": 40}


def h5(path, attributes=None, **datasets):
    """Each dataset is an array, or an array and its attributes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.attrs.update(attributes or {})
        for name, value in datasets.items():
            file[name], own = value if isinstance(value, tuple) else (value, {})
            file[name].attrs.update(own)


def pt(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(content, path)


def clam(folder, name="a", features=FEATURES):
    h5(folder / "h5_files" / f"{name}.h5", features=features, coords=CORNERS.astype("i4"))
    pt(folder / "pt_files" / f"{name}.pt", torch.from_numpy(features))


def trident(folder, name="a", features=FEATURES, encoder="ctranspath"):
    run = folder / "20x_256px_0px_overlap"
    h5(run / f"features_{encoder}" / f"{name}.h5", features=(features, {"encoder": encoder}), coords=(CORNERS, TRIDENT))
    h5(run / "patches" / f"{name}_patches.h5", coords=(CORNERS, TRIDENT))
    h5(run / "slide_features_titan" / f"{name}.h5", features=features[0], coords=(CORNERS, TRIDENT))


def trident_pt(folder):
    pt(folder / "20x_256px_0px_overlap" / "features_ctranspath" / "a.pt", FEATURES)
    h5(folder / "20x_256px_0px_overlap" / "patches" / "a_patches.h5", coords=(CORNERS, TRIDENT))


def stamp(folder, attributes=None):
    attributes = attributes or {"tile_size_um": 128.0, "tile_size_px": 224, "unit": "um", "extractor": "ctranspath"}
    h5(
        folder / "ctranspath-49b04e14" / "a.h5",
        attributes,
        feats=FEATURES.astype("f2"),
        coords=(CORNERS / 4).astype("f4"),
    )


def stamp_2_0(folder):
    stamp(folder, {"tile_size": 128.0, "unit": "um"})


def lazyslide(folder, models=("ctranspath",)):
    root, ids = zarr.open_group(folder / "a.zarr", mode="w"), np.array([7, 3, 9, 0, 4])
    root.attrs["tile_spec"] = {"my_tiles": {"width": 256, "height": 256, "mpp": 0.5, "base_downsample": 2.0}}
    for sign, model in zip((1, -1), models, strict=False):
        table = root.create_group(f"tables/{model}_my_tiles", attributes={"region": "my_tiles"})
        table.create_array("X", data=sign * FEATURES)
        table.create_array("obs/tile_id", data=ids)
    boxes = shapely.to_wkb(shapely.box(*CORNERS.T, *(CORNERS + 512).T))
    (shapes := folder / "a.zarr" / "shapes" / "my_tiles").mkdir(parents=True)
    pyarrow.parquet.write_table(
        pyarrow.table({"tile_id": ids[::-1], "geometry": boxes[::-1]}), shapes / "shapes.parquet"
    )


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "features"


@pytest.fixture
def run(zsmil_cli, tmp_path, folder):
    np.savez(tmp_path / "text.npz", prototypes=np.eye(16)[:2], classes=["A", "B"], logit_scale=10)

    def call(*extra, text=("--prototypes", tmp_path / "text.npz"), status=0):
        return zsmil_cli("run", folder, *text, "--out", tmp_path / "out", *extra, status=status)

    return call


def boxes(out, name="a"):
    return np.array([shapely.geometry.shape(tile["geometry"]).bounds for tile in reference.heatmap(out, name)])


@pytest.mark.parametrize("write", [clam, trident, trident_pt, stamp, stamp_2_0, lazyslide])
def test_tiles_lie_in_their_places(write, run, folder, tmp_path):
    write(folder)
    making.write_svs(tmp_path / "slides" / "a.svs", making.glass(2600, 1600), mpp=0.25)
    run("--slides", tmp_path / "slides", "--method", "zero-shot")
    assert np.array_equal(boxes(tmp_path / "out"), np.hstack([CORNERS, CORNERS + 512]))
    cosines = (FEATURES / np.linalg.norm(FEATURES, axis=1, keepdims=True)).mean(0)
    [row] = reference.predictions(tmp_path / "out").values()
    assert float(row["p_A"]) == pytest.approx(1 / (1 + np.exp(10 * (cosines[1] - cosines[0]))), abs=1e-3)
    making.write_svs(tmp_path / "slides" / "a.svs", making.glass(1000, 800), mpp=0.25)
    assert "do not fit" in run("--slides", tmp_path / "slides", status=1)


def test_micrometres_need_a_pixel_size_and_version_1_has_its_own_unit(run, folder, tmp_path):
    h5(folder / "a.h5", feats=FEATURES, coords=CORNERS // 512 * 224)
    assert "No heatmap for a" in run()
    assert reference.predictions(tmp_path / "out")["a"]["prediction"]
    run("--slide-mpp", 0.5)
    assert np.array_equal(boxes(tmp_path / "out"), np.hstack([CORNERS, CORNERS + 512]))


def test_clams_patch_file_gives_the_size_of_overlapping_tiles_and_shows_a_short_file(run, folder, tmp_path):
    clam(folder)
    stated = {"patch_size": 256, "patch_level": 1, "downsample": [4.0001, 4.0002]}
    h5(folder / "patches" / "a.h5", coords=(CORNERS, stated))
    run()
    assert np.array_equal(boxes(tmp_path / "out"), np.hstack([CORNERS, CORNERS + 1024]))
    h5(folder / "h5_files" / "a.h5", features=FEATURES[:3], coords=CORNERS[:3])
    assert "3 of the 5 tiles" in run(status=1)


def test_the_real_clam_files(shared, zsmil_cli, tmp_path):
    files, out = shared / "data" / "features", tmp_path / "out"
    (tmp_path / "l.csv").write_text("slide_id,label\nC3L-03262-22,LUAD\nC3L-01663-21,LSCC\n")
    zsmil_cli("run", files / "clam_resnet50", "--labels", tmp_path / "l.csv", "--out", out)
    rows = reference.predictions(out)
    assert {row["label"]: (row["prediction"], row["tiles"]) for row in rows.values()} == {
        "LUAD": ("LUAD", "195"),
        "LSCC": ("LSCC", "294"),
    }
    with h5py.File(files / "clam_resnet50" / "h5_files" / "C3L-03262-22.h5") as file:
        assert np.array_equal(boxes(out, "C3L-03262-22"), np.hstack([file["coords"], file["coords"][()] + 256]))
    predict = "predict", "--head", out / "head.safetensors", "--out", tmp_path / "again"
    assert "No heatmap" in zsmil_cli(*predict, files / "clam_resnet50" / "pt_files")
    assert [row["p_LUAD"] for row in reference.rows(tmp_path / "again" / "predictions.csv")] == [
        row["p_LUAD"] for row in rows.values()
    ]
    zsmil_cli(*predict, files / "clam_second_run")
    for name in ("clam_other", "clam_patches"):
        assert "feature files in" in zsmil_cli(*predict, files / name, status=2)


class Runs:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_each_bad_bag_fails_alone_and_none_runs_code(run, folder, tmp_path):
    h5(folder / "good.h5", features=FEATURES)
    h5(folder / "empty.h5", features=FEATURES[:0])
    h5(folder / "nan.h5", features=FEATURES * np.nan)
    h5(folder / "uneven.h5", features=FEATURES, coords=CORNERS[:3])
    h5(folder / "busy.h5", features=FEATURES)
    (folder / "busy.h5.lock").touch()
    (folder / "cut.h5").write_bytes((folder / "good.h5").read_bytes()[:900])
    pt(folder / "code.pt", Runs(tmp_path / "ran"))
    pt(folder / "model.pt", {"weight": torch.eye(2)})
    run(status=1)
    errors = {name: row["error"] for name, row in reference.predictions(tmp_path / "out").items()}
    reasons = {"empty": "no tiles", "nan": "not finite", "uneven": "3 positions", "busy": ".lock", "cut": "cut.h5"}
    assert errors.pop("good") == ""
    assert all(r in errors[name] for name, r in (reasons | {"code": "other than arrays", "model": "no array"}).items())
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda folder: trident(folder, "b", encoder="gigapath"), "Encoders must match"),
        (lambda folder: clam(folder, "b"), "an unknown encoder"),
        (lambda folder: trident(folder, "b", FEATURES[:, :8]), "8 dimensions"),
        (lambda folder: trident(folder, "a", encoder="gigapath"), "the folder of one extraction"),
    ],
)
def test_a_mixed_folder_is_refused(run, folder, other, message):
    trident(folder)
    other(folder)
    assert message in run(status=2)


def test_one_of_lazyslides_tables_is_chosen_by_name(run, folder, tmp_path):
    lazyslide(folder, ("first", "second"))
    assert "first_my_tiles, second_my_tiles" in run(status=2)
    calls = set()
    for name in ("first", "second_my_tiles"):
        run("--features-from", name)
        calls.add(reference.predictions(tmp_path / "out")["a"]["prediction"])
    assert calls == {"A", "B"}


def test_without_a_text_tower_classes_start_from_their_means_and_no_weights_are_needed(run, folder, tmp_path):
    for name, axis in zip("abcd", np.eye(1024, dtype="f4")[[0, 1, 0, 1]], strict=True):
        trident(folder, name, axis + np.random.default_rng(ord(name)).normal(0, 0.01, (5, 1024)), "uni_v1")
    assert "no text tower for uni" in run(text=("--task", "nsclc"), status=2)
    (tmp_path / "l.csv").write_text("slide_id,label\na,LUAD\nb,LUSC\n")
    run("--labels", tmp_path / "l.csv", text=("--task", "nsclc"))
    assert [row["prediction"] for row in reference.rows(tmp_path / "out" / "predictions.csv")] == ["LUAD", "LUSC"] * 2
    assert "do not fit the features" in run(status=2)
    assert "made with uni, not keep" in run("--features-from", "keep", status=2)


def test_prompts_need_the_features_origin_and_saved_prototypes_need_no_model(
    zsmil_cli, run, slides, encoder, folder, tmp_path
):
    model, task = shutil.copytree(encoder.removeprefix("local-dir:"), tmp_path / "model"), ("--task", "nsclc")
    name, ours = f"local-dir:{model}", tmp_path / "ours"
    zsmil_cli("run", slides, *task, "--encoder", name, "--out", ours)
    wanted = {name: pytest.approx(float(row["p_LUAD"]), abs=1e-5) for name, row in reference.predictions(ours).items()}

    def found():
        return {name: float(row["p_LUAD"]) for name, row in reference.predictions(tmp_path / "out").items()}

    for path in (ours / "features").iterdir():
        h5(folder / path.name, features=3 * zsmil.read_bag(path).features)
    assert "--features-from" in run(text=task, status=2)
    assert "--features-from" in run("--encoder", name, text=task, status=2)
    assert "--features-from" in zsmil_cli("predict", folder, "--head", ours / "head.safetensors", status=2)
    assert "Is conch meant" in run("--features-from", "conhc", text=task, status=2)
    run("--features-from", name, text=task)
    assert found() == wanted
    zsmil_cli("prototypes", *task, "--encoder", name, "--out", tmp_path / "text.npz")
    shutil.rmtree(model)
    run()
    assert found() == wanted
    zsmil_cli("run", ours / "features", "--prototypes", tmp_path / "text.npz", "--out", tmp_path / "out")
    assert found() == wanted


def test_conch_features_are_projected_exactly_once(run, zsmil_cli, folder, tmp_path):
    rng = np.random.default_rng(0)
    projection, text = rng.normal(size=(512, 512)), np.eye(512)[:2]
    inside = text[0] + rng.normal(0, 0.01, (5, 512))
    outside = (inside @ np.linalg.inv(projection)).astype("f4")
    np.savez(
        tmp_path / "text.npz",
        prototypes=text,
        classes=["A", "B"],
        logit_scale=2,
        embedding="conch",
        projection=projection,
    )
    cosines = (inside / np.linalg.norm(inside, axis=1, keepdims=True)).mean(0)
    for write, features, options in (
        (lambda *given: trident(*given, "conch_v1"), outside, ()),
        (clam, outside, ("--features-from", "conch:unprojected")),
        (clam, inside.astype("f4"), ("--features-from", "conch:projected")),
    ):
        shutil.rmtree(folder, ignore_errors=True)
        write(folder, "a", features)
        run(*options, "--method", "zero-shot")
        found = float(reference.predictions(tmp_path / "out")["a"]["p_A"])
        assert found == pytest.approx(1 / (1 + np.exp(2 * (cosines[1] - cosines[0]))), abs=1e-3)
    assert "conch:unprojected" in run("--features-from", "conch", status=2)

    shutil.rmtree(folder)
    trident(folder, "a", outside, "conch_v1")
    run("--method", "zero-shot")
    zsmil_cli("export", tmp_path / "out" / "head.safetensors")
    for head in ("head.safetensors", "head.onnx"):  # with neither the model nor the prototypes
        zsmil_cli("predict", folder, "--head", tmp_path / "out" / head, "--out", tmp_path / head)
        assert float(reference.predictions(tmp_path / head)["a"]["p_A"]) == pytest.approx(found, abs=1e-3)
    trident(folder, "b", -outside, "conch_v1")
    (tmp_path / "l.csv").write_text("slide_id,label\na,0\nb,1\n")
    assert "projected" not in run("--labels", tmp_path / "l.csv", text=())


def test_a_files_own_name_for_its_encoder_is_not_overruled_in_passing(run, folder):
    trident(folder, "a", np.ones((5, 768)), "conch_v15")
    assert "made with conch_v15, not keep" in run("--features-from", "keep", status=2)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"classes": np.array(["A", "B"], object)}, "Python objects"),
        ({"classes": ["A", "B", "C"]}, "3 classes and 2 prototypes"),
        ({"classes": ["A", "a"]}, "used twice"),
        ({"prototypes": np.zeros((2, 16))}, "not all zero"),
        ({"prototypes": np.eye(8)[:2]}, "8 dimensions"),
        ({"background": np.eye(8)}, "other dimensions"),
        ({"logit_scale": -1}, "logit_scale"),
        ({"embedding": "keep"}, "do not fit the features"),
        ({"format_version": 2}, "newer zsmil"),
    ],
)
def test_faulty_prototypes_are_refused(run, folder, tmp_path, arrays, message):
    trident(folder)
    np.savez(tmp_path / "text.npz", **{"prototypes": np.eye(16)[:2], "classes": ["A", "B"]} | arrays)
    assert message in run(status=2)


@pytest.mark.parametrize(
    "head",
    [
        ("--aggregator", "bgap"),
        ("--aggregator", "bgmp"),
        ("--aggregator", "transmil"),
        ("--init", "xavier-normal"),
        ("--top-k", 2),
    ],
)
def test_every_kind_of_head_is_saved_whole(zsmil_cli, tmp_path, head):
    source, out = making.write_cohort(tmp_path, 4), tmp_path / "bags-zsmil"
    zsmil_cli("run", *source, *head)
    zsmil_cli("predict", *source[:3], "--head", out / "head.safetensors", "--out", tmp_path / "again")
    assert reference.predictions(tmp_path / "again") == reference.predictions(out)
    assert str(head[1]) in str(zsmil.load_head(out / "head.safetensors").info)
