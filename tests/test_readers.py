"""Every layout gives the pixels that OpenSlide, or the source picture, has at that place."""

import os
from contextlib import closing
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests import making, reference
from zsmil_core.shared.entries import Slide
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.provenance import Box
from zsmil_core.slides.opening import open_slide
from zsmil_core.slides.pixel_size import mpp_of
from zsmil_core.slides.reader import Scale
from zsmil_core.slides.tiff_reader import TiffReader

SCENE = making.scene(700, 500)
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 45))


def read(path, corners, side, shrink=1):
    out = np.zeros((len(corners), side, side, 3), np.uint8)
    with closing(open_slide(path)) as reader:
        reader.fill(Scale(0, shrink, shrink), np.array(corners), out)
    return out


def difference(a, b):
    return np.abs(np.asarray(a, float) - np.asarray(b, float)).mean()


LAYOUTS = {
    "jpeg": {},
    "jpeg rgb": {"compressionargs": {"outcolorspace": "rgb"}},
    "jpeg 2000": {"compression": 33005},
    "raw": {"compression": None},
    "deflate": {"compression": "zlib", "predictor": True},
    "strips": {"tile": None, "compression": "lzw", "rowsperstrip": 37},
    "jpeg strips": {"tile": None, "rowsperstrip": 32},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_give_the_picture_and_white_beyond_its_edge(tmp_path, layout):
    path = making.write_svs(tmp_path / "a.svs", SCENE, levels=(1,), **LAYOUTS[layout])
    inside, edge = read(path, [(131, 77), (600, 400)], 256)
    assert difference(inside, SCENE[77:333, 131:387]) < 1.5
    assert difference(edge[:100, :100], SCENE[400:, 600:]) < 1.5
    assert edge[100:].min() == edge[:, 100:].min() == 255


ALPHA = np.dstack([SCENE, np.broadcast_to(np.linspace(0, 255, 700).astype(np.uint8), (500, 700))])
PREMULTIPLIED = np.dstack([SCENE * (ALPHA[..., 3:] / 255), ALPHA[..., 3]]).astype(np.uint8)
PLANES = SCENE.transpose(2, 0, 1)
TILED = {
    **{f"jpeg {x}:{y}": (SCENE, {"compression": "jpeg", "subsampling": (x, y)}) for x, y in [(1, 1), (2, 1), (2, 2)]},
    "jpeg rgb": (SCENE, {"compression": "jpeg", "compressionargs": {"outcolorspace": "rgb"}}),
    "jpeg planes": (PLANES, {"compression": "jpeg", "planarconfig": "separate"}),
    **{str(name): (SCENE, {"compression": name}) for name in (None, "lzw", "zlib", "zstd", "packbits")},
    "predictor": (SCENE, {"compression": "lzw", "predictor": True}),
    "planes": (PLANES, {"compression": "zlib", "planarconfig": "separate"}),
    "alpha": (ALPHA, {"extrasamples": ["unassalpha"]}),
    "premultiplied": (PREMULTIPLIED, {"extrasamples": ["assocalpha"]}),
    "bigtiff": (SCENE, {"compression": "jpeg", "bigtiff": True}),
    "jpeg 2000": (SCENE, {"compression": 33005, "description": "Aperio Image Library\nx|MPP = 0.5"}),
}


@pytest.mark.parametrize("layout", TILED)
def test_every_tiled_layout_equals_openslide(tmp_path, layout):
    path, (pixels, options), corners = tmp_path / "a.tif", TILED[layout], [(131, 77), (600, 400), (-30, -20)]
    tifffile.imwrite(path, pixels, tile=(96, 128), photometric="rgb", metadata=None, **options)
    with closing(open_slide(path)) as reader:
        assert isinstance(reader, TiffReader)
    for corner, ours in zip(corners, read(path, corners, 256), strict=True):
        assert difference(ours, reference.tile(openslide.OpenSlide(path), corner, 256)) < 0.6


@pytest.mark.parametrize("layout", ["jpeg 2:2", "jpeg rgb", "lzw", "packbits", "planes", "alpha", "None"])
@pytest.mark.parametrize("rows", [48, 512])
def test_strips_which_openslide_refuses_equal_libtiff(tmp_path, layout, rows):
    path, (pixels, options) = tmp_path / "a.tif", TILED[layout]
    tifffile.imwrite(path, pixels, rowsperstrip=rows, photometric="rgb", metadata=None, **options)
    theirs = Image.alpha_composite(Image.new("RGBA", (700, 500), "white"), Image.open(path).convert("RGBA"))
    assert difference(read(path, [(400, 244)], 256)[0], np.asarray(theirs)[244:, 400:656, :3]) < 0.6


@pytest.mark.parametrize("layout", ["jpeg 2:2", "jpeg rgb", "jpeg 2000", "zlib", "lzw", "planes", "None"])
@pytest.mark.filterwarnings("ignore")
def test_fuzzed_files_give_pixels_or_a_slide_error(tmp_path, layout):
    path, (pixels, options), rng = tmp_path / "a.tif", TILED[layout], np.random.default_rng(0)
    small = pixels[:, :96, :96] if layout == "planes" else pixels[:96, :96]
    tifffile.imwrite(path, small, tile=(64, 64), photometric="rgb", metadata=None, **options)
    whole, clean, refused = np.fromfile(path, np.uint8), read(path, [(0, 0)], 96)[0], 0
    with tifffile.TiffFile(path) as file:
        start, size = file.pages[0].dataoffsets[0], file.pages[0].databytecounts[0]
    for turn in range(ROUNDS):
        low, high = [(0, start), (start, start + min(size, 200)), (start, start + size)][turn % 3]
        spoiled, places = whole.copy(), rng.integers(low, high, rng.integers(1, 4))
        spoiled[places] = rng.integers(0, 256, len(places))
        spoiled.tofile(path)
        try:
            (tile,) = read(path, [(0, 0)], 96)
        except SlideError:
            refused += 1
        else:
            assert low == 0 or np.array_equal(tile[64:], clean[64:])  # damage stays within its tile
    assert refused


def test_a_stored_tile_of_the_wrong_size_is_an_error(tmp_path):
    tiles = [imagecodecs.jpeg8_encode(SCENE[:1, :1].copy())]
    path = making.write_encoded(tmp_path / "a.svs", tiles, (256, 256, 3), tile=(256, 256), compression="jpeg")
    with pytest.raises(SlideError, match="tile 0 is damaged"):
        read(path, [(0, 0)], 100)


@pytest.mark.parametrize("axes", ["CYX", "SYX"])
def test_colour_planes_stored_apart(tmp_path, axes):
    photometric = "minisblack" if axes == "CYX" else "rgb"
    options = {"tile": (128, 128), "photometric": photometric, "metadata": {"axes": axes}}
    tifffile.imwrite(tmp_path / "a.ome.tif", SCENE.transpose(2, 0, 1), **options)
    assert np.array_equal(read(tmp_path / "a.ome.tif", [(131, 77)], 256)[0], SCENE[77:333, 131:387])


def test_aperio_ycbcr_jpeg_2000_comes_out_as_rgb(tmp_path):
    ycbcr = cv2.cvtColor(SCENE, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]]
    tiles = [imagecodecs.jpeg2k_encode(cell, codecformat="j2k", mct=False) for cell in making.cells(ycbcr, 256)]
    path = making.write_encoded(tmp_path / "a.svs", tiles, SCENE.shape, tile=(256, 256), compression=33003)
    assert difference(read(path, [(131, 77)], 256)[0], reference.tile(openslide.OpenSlide(path), (131, 77), 256)) < 0.5


def test_subsampled_aperio_jpeg_2000_is_converted_once(tmp_path):
    tile = (Path(__file__).with_name("data") / "ycbcr-422.j2k").read_bytes()  # a scene, compressed by opj_compress
    path = making.write_encoded(tmp_path / "a.svs", [tile], (256, 256, 3), tile=(256, 256), compression=33003)
    assert difference(read(path, [(0, 0)], 256)[0], reference.tile(openslide.OpenSlide(path), (0, 0), 256)) < 1


def test_left_out_and_transparent_areas_are_white(tmp_path):
    tiles = [imagecodecs.jpeg8_encode(cell) for cell in making.cells(SCENE, 256)]
    tiles[1] = b""
    sparse = making.write_encoded(tmp_path / "a.svs", tiles, SCENE.shape, tile=(256, 256), compression="jpeg")
    assert read(sparse, [(256, 0)], 256).min() == 255
    clear = np.dstack([SCENE, np.zeros(SCENE.shape[:2], np.uint8)])
    clear[:100, :, 3] = 255
    tifffile.imwrite(tmp_path / "b.tif", clear, tile=(256, 256), photometric="rgb", extrasamples=["unassalpha"])
    (tile,) = read(tmp_path / "b.tif", [(0, 0)], 256)
    assert np.array_equal(tile[:100], SCENE[:100, :256])
    assert tile[100:].min() == 255


@pytest.fixture(scope="module")
def lossless(tmp_path_factory):
    return making.write_svs(tmp_path_factory.mktemp("s") / "a.svs", SCENE, tile=(48, 80), compression=None)


@given(st.lists(st.tuples(st.integers(-90, 750), st.integers(-90, 550)), min_size=1, max_size=4), st.integers(1, 200))
def test_any_boxes_equal_slices_of_the_picture(lossless, corners, side):
    padded = np.pad(SCENE, ((300, 300), (300, 300), (0, 0)), constant_values=255)
    for (x, y), box in zip(corners, read(lossless, corners, side), strict=True):
        assert np.array_equal(box, padded[y + 300 : y + 300 + side, x + 300 : x + 300 + side])


@pytest.mark.parametrize("shrink", [2, 4, 8])
def test_reduced_jpeg_decoding_equals_shrinking_afterwards(tmp_path, shrink):
    path = making.write_svs(tmp_path / "a.svs", SCENE)
    wanted = cv2.resize(SCENE[80:400, 160:480], (320 // shrink,) * 2, interpolation=cv2.INTER_AREA)
    assert difference(read(path, [(160 // shrink, 80 // shrink)], 320 // shrink, shrink)[0], wanted) < 2.5


@pytest.mark.parametrize(
    "name",
    ["CMU-1-Small-Region.svs", "CMU-1-Small-Region.jpeg.tiff", "tcga-cr-7395-01a-01-ts1.svs", "test3-TRITC-2-560.ndpi"],
)
def test_real_scans_equal_openslide(shared, name):
    path, corners = shared / "data" / "slides" / name, [(1001, 1203), (1900, 2600)]
    for corner, ours in zip(corners, read(path, corners, 300), strict=True):
        assert difference(ours, reference.tile(openslide.OpenSlide(path), corner, 300, 300)) < 0.1


def test_leica_bounds_are_openslides(shared):
    with closing(open_slide(shared / "data" / "qupath" / "slides" / "bounds_03.scn")) as reader:
        assert reader.bounds == Box(1000, 600, 2048, 1536)


def test_a_half_zeroed_tile_is_an_error(tmp_path):
    path = making.write_svs(tmp_path / "a.svs", SCENE)
    making.zero_half_of_tile(path, 1)
    with pytest.raises(SlideError, match="tile 1 is damaged"):
        read(path, [(240, 0)], 100)


def stated(path):
    with closing(open_slide(path)) as reader:
        return reader.stated_mpp


def test_pixel_size_with_a_decimal_comma_and_from_ome_xml(tmp_path):
    assert stated(making.write_svs(tmp_path / "a.svs", SCENE, mpp="0,499")) == (0.499, 0.499)
    sizes = {"PhysicalSizeX": 263, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.263}
    tifffile.imwrite(tmp_path / "b.ome.tif", SCENE, metadata=sizes, resolution=(72, 72))
    assert stated(tmp_path / "b.ome.tif") == pytest.approx((0.263, 0.263))


@pytest.mark.parametrize(
    "tags", [{}, {"resolution": (72, 72)}, {"resolution": (200_000, 200_000), "resolutionunit": "centimeter"}]
)
def test_a_missing_or_impossible_pixel_size_is_never_guessed(tmp_path, tags):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, SCENE, tile=(256, 256), **tags)
    with pytest.raises(SlideError, match="--slide-mpp"):
        mpp_of(Slide(path), stated(path))
    assert mpp_of(Slide(path, fallback_mpp=0.3), stated(path)) == 0.3


def test_which_pixel_size_wins(tmp_path):
    assert mpp_of(Slide(tmp_path, fallback_mpp=0.3), (0.5, 0.5)) == 0.5
    assert mpp_of(Slide(tmp_path, mpp=0.2, fallback_mpp=0.3), (0.5, 0.5)) == 0.2
    assert mpp_of(Slide(tmp_path, fallback_mpp=0.3), (0.5, 0.25)) == 0.5


def test_each_scene_is_read_when_named_and_none_stands_for_all(tmp_path):
    path, second = tmp_path / "a.ome.tif", making.scene(900, 600, seed=1)
    with tifffile.TiffWriter(path) as file:
        file.write(SCENE, tile=(128, 128), metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5})
        file.write(second.transpose(2, 0, 1), photometric="rgb", metadata={"PhysicalSizeX": 0.3, "PhysicalSizeY": 0.3})
        file.write(SCENE, metadata={"Name": "macro image"})
    with pytest.raises(SlideError, match="2 scenes"):
        open_slide(path)
    with closing(open_slide(path, 1)) as reader:
        out = np.empty((1, 200, 200, 3), np.uint8)
        reader.fill(Scale(0, 1, 1), np.array([(690, 390)]), out)
        assert np.array_equal(out[0], second[390:590, 690:890])
        assert reader.stated_mpp == (0.3, 0.3)


def test_a_stack_is_not_called_from_its_first_plane(tmp_path):
    tifffile.imwrite(tmp_path / "a.ome.tif", np.stack([SCENE] * 2), tile=(128, 128), metadata={"axes": "ZYXS"})
    with pytest.raises(SlideError, match="stack"):
        open_slide(tmp_path / "a.ome.tif")
