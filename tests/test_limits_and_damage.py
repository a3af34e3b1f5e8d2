"""Sheets and GeoJSON that are damaged, or beyond the limits."""

import gzip
import io
import json
import zipfile
from contextlib import suppress

import numpy as np
import openpyxl
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.test_cohort import touch
from tests.test_regions import feature
from zsmil_core import RefusedError, read_cohort
from zsmil_core.cohort.geojson import read_geojson

RING = shapely.box(0, 0, 30, 30) - shapely.box(10, 10, 20, 20)
FEATURES = [feature("Tumor", RING, objectType="annotation"), feature("a: b", RING | shapely.box(40, 0, 50, 10))]
EXPORT = json.dumps({"type": "FeatureCollection", "features": FEATURES}).encode()


def zipped(content, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("a.geojson"), content, method, 1)
    return packed.getvalue()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")

    def call(content, name="a.geojson"):
        (folder / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return read_geojson(folder / name)

    return call


def check_sound(regions):
    for region in regions:
        assert ": ".join(region.names).encode() or not region.names
        assert region.why_unused if region.shape is None else region.shape.is_valid and 0 < region.shape.area < np.inf


WORDS = ["type", "name", "names", "coordinates", "geometries", "plane", "z", "parentClass", "Feature", "\ud800"]
WORDS += ["Point", "LineString", "Polygon", "MultiPolygon", "GeometryCollection", "tmaCore"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers(-50, 50) | st.sampled_from([10**400, *WORDS]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=3),
    max_leaves=8,
)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 999), VALUES), min_size=1, max_size=3))
def test_any_value_anywhere_gives_sound_regions_or_a_refusal(read, changes):
    export = json.loads(EXPORT)
    for at, value in changes:
        found = list(places(export))
        holder, key = found[at % len(found)]
        holder[key] = json.loads(json.dumps(value))
    with suppress(RefusedError):
        check_sound(read(export))


@settings(max_examples=200)
@given(st.sampled_from(["a.geojson.gz", "a.zip"]), st.integers(0, 999), st.binary(max_size=3), st.integers(0, 3))
def test_a_damaged_archive_gives_the_same_regions_or_a_refusal(read, name, at, new, cut):
    whole = zipped(EXPORT) if name == "a.zip" else gzip.compress(EXPORT, mtime=0)
    at %= len(whole)
    with suppress(RefusedError):
        assert read(whole[:at] + new + whole[at + cut :], name) == read(EXPORT)


def outline(points):
    return [{"geometry": {"type": "Polygon", "coordinates": [points]}}]


@settings(max_examples=100)
@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 8)), min_size=4, max_size=12))
def test_any_scribble_is_mended_within_its_hull(read, points):
    (region,) = read(outline(points))
    check_sound([region])
    assert region.shape is None or shapely.MultiPoint(points).convex_hull.buffer(1e-6).covers(region.shape)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: outline([[0, 0]] * 1_000_001), "1,000,000 points"),
        (lambda: outline(np.random.default_rng(0).random((5000, 2)).tolist()), "crosses itself"),
        (lambda: outline([[0, 0], [1e300, 0], [0, 1e300]]), "beyond 1,000,000,000 px"),
        (lambda: b"[" * 100_000, "is not GeoJSON"),
    ],
)
def test_outlines_beyond_the_limits(read, make, message):
    with pytest.raises(RefusedError, match=rf"a\.geojson.*{message}"):
        read(make())


@pytest.fixture
def sheet(tmp_path):
    return lambda name: read_cohort(touch(tmp_path, "a.svs"), labels=tmp_path / name)


def test_small_files_that_unpack_to_too_much(read, sheet, tmp_path):
    bomb = zipped(bytes(256_000_001))
    (tmp_path / "a.xlsx").write_bytes(bomb)
    for attempt in (
        lambda: read(gzip.compress(bytes(10**6)) * 5000, "a.geojson.gz"),
        lambda: read(bomb, "a.zip"),
        lambda: sheet("a.xlsx"),
    ):
        with pytest.raises(RefusedError, match="limit of 256 MB"):
            attempt()
    (tmp_path / "a.xlsx").write_bytes(bomb.replace((256_000_001).to_bytes(4, "little"), (9).to_bytes(4, "little")))
    with pytest.raises(RefusedError, match="is damaged"):
        sheet("a.xlsx")
    with pytest.raises(RefusedError, match="deflate"):
        read(zipped(EXPORT, zipfile.ZIP_BZIP2), "a.zip")


def test_sheets_beyond_the_limits(sheet, tmp_path):
    (tmp_path / "long.csv").write_text("slide_id,label\n" + "a,A\n" * 2**20)
    (tmp_path / "wide.csv").write_text("slide_id,label" + "," * 100_000 + "\na,A" * 201)
    book = openpyxl.Workbook()
    book.active["ALL30000"] = "stray"
    book.save(tmp_path / "far.xlsx")
    for name in "long.csv", "wide.csv", "far.xlsx":
        with pytest.raises(RefusedError, match=f"{name} is beyond the limit"):
            sheet(name)
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(256_000_001)
    with pytest.raises(RefusedError, match="limit of 256 MB"):
        sheet("large.csv")
