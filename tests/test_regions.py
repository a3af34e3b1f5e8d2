"""Annotations: reading them, what their classes mean, and which tiles they select."""

import json
from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import zsmil_core as zsmil
from tests import making, reference
from zsmil_core.cohort.geojson import parse_geojson, read_geojson
from zsmil_core.cohort.roles import Vocabulary
from zsmil_core.cohort.selection import select_tiles
from zsmil_core.mil.task import task_from_labels
from zsmil_core.shared.entries import Bag, Entry, Region, Slide
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.provenance import Box, Origin, Scan, Tiling
from zsmil_core.shared.view import View


def feature(name, shape, **properties):
    kind = {"classification": {"name": name, "color": [0, 0, 0]}} if name else {}
    return {"type": "Feature", "geometry": shapely.geometry.mapping(shape), "properties": kind | properties}


def test_every_version_and_form_of_export_gives_the_same_annotations(shared):
    def read(name):
        regions = read_geojson(shared / "data" / "qupath" / "geojson" / name)
        return sorted((region.names, round(region.shape.area, -2) if region.shape else 0) for region in regions)

    wanted = read("written-by-0.7.0.geojson")
    assert len(wanted) == 11
    assert (("Tumor",), 304_500) in wanted  # the quadrilateral, less its hole of 200 × 200
    assert {("Tumor", "Positive"), ("Ignore*",), ()} < {names for names, _ in wanted}
    for version in ("0.3.2", "0.4.4", "0.5.1", "0.6.0"):
        assert read(f"written-by-{version}.geojson") == wanted
    for form in ("featurecollection.geojson", "list.geojson", "geojson.gz", "zip"):
        assert read(f"tumor_01.{form}") == wanted
    assert (read("empty.geojson"), read("z-plane.geojson")) == ([], [(("Tumor",), 0)])
    assert len(read("single-object.geojson")) == 1


def test_a_self_crossing_outline_keeps_both_halves_and_tiles_are_not_labels():
    bow_tie = shapely.Polygon([(0, 0), (10, 10), (10, 0), (0, 10)])
    (region,) = parse_geojson(json.dumps([feature("a", bow_tie), feature("a", bow_tie, objectType="tile")]))
    assert region.shape.area == 50


@pytest.mark.parametrize("content", ["", "{}", "[1]", '[{"geometry": {"type": "Polygon", "coordinates": [[[0, 1]]]}}]'])
def test_broken_geojson_is_refused_by_name(tmp_path, content):
    (tmp_path / "a.geojson").write_text(content)
    with pytest.raises(zsmil.RefusedError, match=r"a\.geojson is not GeoJSON"):
        read_geojson(tmp_path / "a.geojson")


@pytest.mark.parametrize(
    ("name", "image", "mapping", "role", "label"),
    [
        ("luad", None, {}, "label", "LUAD"),
        ("LUSC", "LUAD", {}, "label", "LUSC"),
        ("LUAD: Solid", None, {}, "label", "LUAD"),
        ("Tumor: LUSC", "LUAD", {}, "label", "LUSC"),
        ("Tumor", "LUSC", {}, "label", "LUSC"),
        ("Tumor: Positive", "LUAD", {}, "label", "LUAD"),
        ("Tumor", None, {}, "unused", None),
        ("LUAD: LUSC", None, {}, "label", "LUAD"),
        ("Stroma: Positive", "LUAD", {}, "background", None),
        ("Necrosis", "LUAD", {}, "background", None),
        ("Ignore*", "LUAD", {}, "ignore", None),
        ("LUAD: Blurred*", None, {}, "ignore", None),
        ("Region*", "LUAD", {}, "restrict", None),
        ("Immune cells", "LUAD", {}, "unused", None),
        ("", "LUAD", {}, "unused", None),
        ("Tumor: Positive", "LUAD", {"tumor": "lusc"}, "label", "LUSC"),
        ("Tumor: Positive", "LUAD", {"Tumor:Positive": "ignore"}, "ignore", None),
        ("Necrosis", None, {"Necrosis": "LUSC"}, "label", "LUSC"),
        ("Fat", None, {"Fat": "background"}, "background", None),
    ],
)
def test_what_a_class_means(name, image, mapping, role, label):
    region = Region(tuple(filter(None, name.split(": "))), shapely.box(0, 0, 1, 1))
    assigned = Vocabulary(["LUAD", "LUSC"], mapping).assign(region, image)
    assert (assigned.role, assigned.label) == (role, label)


def select(*regions, view=None):
    """Return the tiles kept on a grid of 8 × 8, and those of each outline, as (column, row)."""
    grid = np.array([(x, y) for y in range(8) for x in range(8)])
    scan = Scan("", 0, 800, 800, Box(0, 0, 800, 800), None, 1.0)
    bag = Bag(np.ones((64, 1), np.float32), grid * 100, Origin(scan, None, Tiling(100, 1.0)))
    regions = tuple(Region(("x",), shape, role, label) for role, label, shape in regions)
    found = select_tiles(Entry("a", Slide(Path()), regions=regions, view=view or View()), bag)
    return [set(map(tuple, grid[rows].tolist())) for rows in (found.rows, *(rows for _, rows in found.outlines))]


def tiles(xs, ys):
    return {(x, y) for x in xs for y in ys}


def test_holes_pieces_and_regions_smaller_than_a_tile():
    ring = shapely.box(0, 0, 300, 300) - shapely.box(110, 110, 190, 190)
    speck = shapely.box(690, 710, 730, 720)  # holds no centre, and lies mostly in column 7
    _, outline = select(("label", "A", ring | speck))
    assert outline == tiles(range(3), range(3)) - {(1, 1)} | {(7, 7)}


def test_the_smaller_of_two_overlapping_regions_decides():
    _, a, b, inner = select(
        ("background", None, shapely.box(0, 0, 800, 800)),
        ("label", "A", shapely.box(0, 0, 400, 200)),
        ("background", None, shapely.box(0, 0, 100, 200)),
        ("label", "B", shapely.box(300, 0, 500, 100)),
        ("label", "A", shapely.box(100, 0, 200, 100)),
    )
    assert (a, b, inner) == ({(1, 0), (2, 0), (1, 1), (2, 1), (3, 1)}, {(3, 0), (4, 0)}, {(1, 0)})


def test_region_restricts_and_ignore_leaves_out():
    kept, outline = select(
        ("restrict", None, shapely.box(0, 0, 200, 200)),
        ("restrict", None, shapely.box(600, 0, 700, 100)),
        ("ignore", None, shapely.box(0, 0, 100, 800)),
        ("label", "A", shapely.box(0, 0, 800, 100)),
    )
    assert (kept, outline) == ({(1, 0), (1, 1), (6, 0)}, {(1, 0), (6, 0)})
    with pytest.raises(SlideError, match="no tissue is left"):
        select(("ignore", None, shapely.box(0, 0, 800, 800)))


def test_a_crop_keeps_only_its_own_tiles():
    view = View(opened=(800, 800), size=(800, 800)).cropped(Box(200, 100, 300, 200)).turned()
    assert select(view=view) == [tiles((2, 3, 4), (1, 2))]


@given(st.lists(st.one_of(st.none(), st.tuples(st.integers(0, 2), st.integers(0, 2))), max_size=6))
def test_a_view_follows_the_pixels_through_crops_and_turns(steps):
    picture, view = np.arange(40 * 30).reshape(30, 40)[5:, 7:], View(opened=(33, 25), size=(33, 25))
    for step in steps:
        picture = np.rot90(picture, -1) if step is None else picture[step[1] : -1, step[0] : -1]
        view = view.turned() if step is None else view.cropped(Box(*step, *picture.shape[::-1]))
    centres = np.stack([picture % 40, picture // 40], -1).reshape(-1, 2) + 0.5
    scan = Scan("", 0, 40, 30, Box(7, 5, 33, 25), None, 1.0)
    assert np.array_equal(view.from_level0(centres, scan), np.argwhere(picture >= 0)[:, ::-1] + 0.5)


@pytest.mark.parametrize(
    ("labels", "are_words"),
    [
        (["tumor", "NORMAL"], True),
        (["low_grade", "high grade"], True),
        (["0", "1"], False),
        (["G2", "G3"], False),
        (["LUAD", "normal"], False),
        (["grade 2", "grade 3"], False),
        (["Stage II", "Stage III"], False),
    ],
)
def test_words_are_prompts_and_codes_are_not(labels, are_words):
    assert task_from_labels(labels).has_words == are_words


@pytest.fixture
def two_toned(tmp_path):
    """Slides of two tissues: `both` has one in each half."""
    first, second = making.scene(1024, 512, 1), making.scene(1024, 512, 2)[..., [1, 0, 2]]
    for name, pixels in {
        "both": np.hstack([first[:, :512], second[:, :512]]),
        "first": first,
        "second": second,
    }.items():
        making.write_svs(tmp_path / "slides" / f"{name}.svs", np.ascontiguousarray(pixels))
    (tmp_path / "outlines").mkdir()

    def outline(*features):
        (tmp_path / "outlines" / "both.svs.geojson").write_text(json.dumps(features))
        return "run", tmp_path / "slides", "--annotations", tmp_path / "outlines", "--out", tmp_path / "out"

    return outline


def test_one_slide_teaches_two_coded_classes_and_an_edit_encodes_nothing(two_toned, zsmil_cli, encoder, tmp_path):
    left, right = shapely.box(0, 0, 512, 512), shapely.box(512, 0, 1024, 512)
    assert "codes" in zsmil_cli(*two_toned(feature("G1", left), feature("G2", right)), "--encoder", encoder)
    assert [reference.predictions(tmp_path / "out")[name]["prediction"] for name in ("first", "second")] == ["G1", "G2"]
    assert "0 encoded" in zsmil_cli(*two_toned(feature("G2", left), feature("G1", right)))
    assert [reference.predictions(tmp_path / "out")[name]["prediction"] for name in ("first", "second")] == ["G2", "G1"]


@pytest.mark.parametrize(
    ("name", "shape"),
    [("Tumor", shapely.box(0, 0, 512, 512)), ("LUAD", shapely.Point(5, 5)), ("LUAD", shapely.box(5000, 0, 6000, 512))],
)
def test_classified_annotations_of_which_none_is_usable_are_refused(
    two_toned, zsmil_cli, encoder, tmp_path, name, shape
):
    command = *two_toned(feature(name, shape)), "--task", "nsclc", "--encoder", encoder
    assert "Not used" in zsmil_cli(*command, status=2)
    assert not (tmp_path / "out" / "predictions.csv").exists()
    zsmil_cli(*command, "--method", "zero-shot")
