"""Real scans and real lung tissue, with a small model that was really trained on it."""

import csv
import json

import numpy as np
import open_clip
import openslide
import pytest
import shapely
from sklearn.metrics import roc_auc_score

import zsmil_core as zsmil
from tests import reference


@pytest.fixture(scope="module")
def lung(shared_tool, lung_encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lung")
    shared_tool("lung_slides.py", folder)
    truth = {row["slide_id"]: row["label"] for row in csv.DictReader((folder / "labels.csv").read_text().splitlines())}
    few = [f"{name},{label}\n" for label in ("LUAD", "LUSC") for name in [n for n in truth if truth[n] == label][:4]]
    (folder / "few.csv").write_text("slide_id,label\n" + "".join(few))
    cohort = zsmil.read_cohort(folder / "slides", labels=folder / "few.csv")
    return folder, truth, zsmil.run(cohort, task="nsclc", encoder=lung_encoder)


def test_four_labels_a_class_call_the_rest(lung):
    _, truth, summary = lung
    right = [result.prediction == truth[result.slide_id] for result in summary.results if not result.trained_on]
    assert len(right) == 16
    assert sum(right) >= 15
    assert {result.tiles for result in summary.results} == {112}  # the cells of the disc, at 20x and 40x alike


def in_tumour(folder, name, centres):
    [outline] = json.loads((folder / "tumour" / f"{name}.geojson").read_text())["features"]
    return shapely.contains_xy(shapely.geometry.shape(outline["geometry"]), *centres.T)


def test_attention_lies_on_the_tumour_of_every_slide(lung):
    folder, truth, summary = lung
    areas = []
    for name in truth:
        bag = zsmil.read_bag(summary.out / "features" / f"{name}.h5")
        areas.append(roc_auc_score(in_tumour(folder, name, bag.coords + 100), summary.head(bag.features).attention))
    assert np.mean(areas) > 0.95
    assert min(areas) > 0.8


def test_a_search_finds_squamous_tumours(lung):
    folder, truth, _ = lung
    hits = zsmil.search(zsmil.read_cohort(folder / "slides"), "squamous cell carcinoma").found.hits
    assert sum(truth[h.entry.id] == "LUSC" and in_tumour(folder, h.entry.id, np.add(h.corner, 100)) for h in hits) >= 45


def test_a_model_with_no_text_tower_learns_from_the_labels_and_refuses_zero_shot(lung, tmp_path):
    folder, truth, _ = lung
    options = {"task": "nsclc", "encoder": "timm:resnet18.a1_in1k", "out": tmp_path, "heatmaps": "none"}
    with pytest.raises(zsmil.RefusedError, match="no text tower"):
        zsmil.run(zsmil.read_cohort(folder / "slides"), **options)
    results = zsmil.run(zsmil.read_cohort(folder / "slides", labels=folder / "few.csv"), **options).results
    assert sum(result.prediction == truth[result.slide_id] for result in results if not result.trained_on) >= 13


def test_features_and_calls_agree_with_the_reference(lung, lung_encoder):
    folder, _, summary = lung
    model, transform = open_clip.create_model_from_pretrained(lung_encoder)
    for result in summary.results:
        bag, path = (
            zsmil.read_bag(summary.out / "features" / f"{result.slide_id}.h5"),
            folder / "slides" / f"{result.slide_id}.svs",
        )
        side = round(128 / float(openslide.OpenSlide(path).properties["openslide.mpp-x"]))
        wanted = reference.features(path, bag.coords, side, model, transform)
        assert (wanted * bag.features).sum(1).mean() >= 0.99
        assert summary.head.info.classes[summary.head(wanted).probabilities.argmax()] == result.prediction


def test_features_agree_when_tiles_fall_between_pixels(lung, lung_encoder, tmp_path):
    path = lung[0] / "slides" / "lung-00.svs"
    (tmp_path / "sheet.csv").write_text("slide_id,mpp\nlung-00,0.2527\n")
    zsmil.encode(zsmil.read_cohort(path, labels=tmp_path / "sheet.csv"), encoder=lung_encoder, out=tmp_path)
    bag = zsmil.read_bag(tmp_path / "features" / "lung-00.h5")
    wanted = reference.features(path, bag.coords, 507, *open_clip.create_model_from_pretrained(lung_encoder))
    assert (wanted * bag.features).sum(1).mean() >= 0.99


def test_a_real_scans_heatmap_lies_on_its_tissue(shared, encoder, tmp_path):
    path = shared / "data" / "slides" / "CMU-1-Small-Region.svs"
    zsmil.run(zsmil.read_cohort(path), task="nsclc", encoder=encoder, out=tmp_path)
    slide = openslide.OpenSlide(path)
    stained = np.asarray(slide.read_region((0, 0), 0, slide.dimensions))[..., 1] < 190
    covered = np.zeros_like(stained)
    for tile in reference.heatmap(tmp_path, path.stem):
        left, top, right, bottom = map(int, shapely.geometry.shape(tile["geometry"]).bounds)
        assert stained[top:bottom, left:right].mean() > 0.02
        covered[top:bottom, left:right] = True
    assert covered[stained].mean() > 0.95


def test_heatmaps_start_at_the_bounds_as_qupath_does(shared, encoder, tmp_path):
    path = shared / "data" / "qupath" / "slides" / "bounds_03.scn"
    zsmil.run(zsmil.read_cohort(path), task="nsclc", encoder=encoder, out=tmp_path)
    corners = [tile["geometry"]["coordinates"][0][0] for tile in reference.heatmap(tmp_path, "bounds_03")]
    assert np.array_equal(np.add(corners, (1000, 600)), zsmil.read_bag(tmp_path / "features" / "bounds_03.h5").coords)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("CMU-1-Small-Region.webp.tiff", "--slide-mpp"),
        ("tcga-cr-7395-01a-01-ts1.svs", "--slide-mpp"),
        ("test3-TRITC-2-560.ndpi", "fluorescence"),
        ("smalltif.tif", "not an 8-bit colour image"),
        ("small.svs", "smaller than one tile"),
        ("dicom-tiny", "smaller than one tile"),
    ],
)
def test_real_files_that_cannot_be_used_say_why(shared, encoder, tmp_path, name, reason):
    summary = zsmil.encode(zsmil.read_cohort(shared / "data" / "slides" / name), encoder=encoder, out=tmp_path)
    (failure,) = summary.failures
    assert reason in failure.reason
