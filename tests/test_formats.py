"""Each kind of file is read, or refused with its cause."""

import os
import shlex
import struct
from contextlib import closing
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image

from tests import making, reference
from tests.test_readers import SCENE, difference, read, stated
from zsmil_core.shared.entries import Slide
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.provenance import Box, Tiling
from zsmil_core.slides.formats import picture_slides, slide_id
from zsmil_core.slides.identity import Fingerprints
from zsmil_core.slides.opening import open_slide
from zsmil_core.slides.pictures import thumbnail, tile_pictures
from zsmil_core.slides.plan import plan_slide


def plan(path, tmp_path, tiling=None, **sizes):
    with closing(open_slide(path)) as reader:
        return plan_slide(Slide(path, **sizes), reader, tiling or Tiling(), Fingerprints(tmp_path / "f"))


@pytest.mark.filterwarnings("ignore:hamamatsu")
@pytest.mark.parametrize(
    ("name", "reason"),
    [
        *((f"CMU-1-Small-Region.{codec}.tiff", "impossible pixel size, 0.00499") for codec in ("jpeg", "jp2", "webp")),
        *((name, "no pixel size") for name in ("tcga-cr-7395-01a-01-ts1.svs", "kidney-48-5.tif", "XYC-jpeg.ome.tiff")),
        ("test3-TRITC-2-560.ndpi", "fluorescence"),
        ("smalltif.tif", "not an 8-bit colour image"),
        ("boxes.tiff", "impossible pixel size, 352.8"),
        ("small.svs", "smaller than one tile"),
        ("dicom-tiny/sm_image.dcm", "smaller than one tile"),
    ],
)
def test_real_files_that_are_refused(shared, tmp_path, name, reason):
    with pytest.raises(SlideError, match=reason):
        plan(shared / "data" / "slides" / name, tmp_path)


@pytest.mark.parametrize("name", ["dicom-jpeg", *(f"CMU-1-Small-Region.{c}.tiff" for c in ("jpeg", "jp2", "webp"))])
def test_copies_of_one_scan_give_its_tiles(shared, tmp_path, name):
    folder, corners = shared / "data" / "slides", [(1001, 1203), (2100, 2800)]
    original, copy = (
        plan(folder / "CMU-1-Small-Region.svs", tmp_path),
        plan(folder / name, tmp_path, fallback_mpp=0.499),
    )
    assert (len(original.coords), original.scan.warnings, copy.scan.warnings) == (51, (), ())
    assert len(set(map(tuple, original.coords)) ^ set(map(tuple, copy.coords))) <= 2  # at the tissue's rim
    for corner, ours in zip(corners, read(folder / name, corners, 256), strict=True):
        assert (
            difference(ours, reference.tile(openslide.OpenSlide(folder / "CMU-1-Small-Region.svs"), corner, 256)) < 13
        )


def test_a_dicom_folder_states_its_pixel_size_and_holds_one_slide(shared, tmp_path):
    folder = making.writable_copy(shared / "data" / "slides" / "dicom-jpeg", tmp_path)
    assert stated(folder) == pytest.approx((0.499, 0.499))
    making.writable_copy(shared / "data" / "slides" / "dicom-tiny", tmp_path)
    with pytest.raises(SlideError, match="2 DICOM slides"):
        open_slide(folder)


def write_mirax(path, tiles, columns, rows):
    """One level of 256 px images, by their number in the grid."""
    folder, records, data = path.with_suffix(""), [], b""
    folder.mkdir()
    for number, tile in tiles.items():
        stored = imagecodecs.jpeg8_encode(tile.copy(), level=95)
        records += [number, len(data), len(stored), 0]
        data += stored
    index = [14, 14, 18, 0, 26, len(tiles), 0, *records]  # two roots, the level's pointer, then its pages
    (folder / "Index.dat").write_bytes(b"01.02a" + struct.pack(f"<{len(index)}i", *index))
    (folder / "Data0000.dat").write_bytes(data)
    (folder / "Slidedat.ini").write_text(
        f"[GENERAL]\nSLIDE_ID=a\nIMAGENUMBER_X={columns}\nIMAGENUMBER_Y={rows}\nOBJECTIVE_MAGNIFICATION=20\n"
        "[HIERARCHICAL]\nHIER_COUNT=1\nNONHIER_COUNT=0\nINDEXFILE=Index.dat\nHIER_0_NAME=Slide zoom level\n"
        "HIER_0_COUNT=1\nHIER_0_VAL_0_SECTION=LEVEL\n[DATAFILE]\nFILE_COUNT=1\nFILE_0=Data0000.dat\n"
        "[LEVEL]\nIMAGE_CONCAT_FACTOR=0\nOVERLAP_X=0\nOVERLAP_Y=0\nMICROMETER_PER_PIXEL_X=0.5\n"
        "MICROMETER_PER_PIXEL_Y=0.5\nIMAGE_FORMAT=JPEG\nIMAGE_FILL_COLOR_BGR=16777215\nDIGITIZER_WIDTH=256\n"
        "DIGITIZER_HEIGHT=256\n"
    )
    path.touch()
    return path


def test_a_mirax_slide_is_tiled_from_its_bounds(tmp_path):
    path = write_mirax(tmp_path / "a.mrxs", {7: SCENE[:256, :256], 8: SCENE[:256, 256:512]}, 5, 3)
    found = plan(path, tmp_path)
    assert (found.scan.bounds, found.coords.tolist()) == (Box(512, 256, 512, 256), [[512, 256], [768, 256]])
    with closing(open_slide(path)) as reader:
        assert difference(thumbnail(reader, 512)[0], SCENE[:256, :512]) < 2
    with pytest.raises(SlideError, match="folder b, which is not beside it"):
        open_slide(path.rename(tmp_path / "b.mrxs"))


@pytest.mark.parametrize("name", ["a.png", "a.JPG", "palette.png", "clear.png", "png.jpeg"])
def test_png_and_jpeg_are_read_and_ask_for_a_pixel_size(tmp_path, name):
    path, image = tmp_path / name, Image.fromarray(SCENE)
    image = {"palette.png": image.quantize(256), "clear.png": image.convert("RGBA")}.get(name, image)
    image.save(path, "PNG" if "png" in name else "JPEG", quality=95, dpi=(96, 96))
    (edge,) = read(path, [(600, 400)], 256)
    assert difference(edge[:100, :100], np.asarray(image.convert("RGB"))[400:, 600:]) < 1.5
    assert edge[100:].min() == edge[:, 100:].min() == 255
    with pytest.raises(SlideError, match="--slide-mpp"):
        plan(path, tmp_path)
    assert len(plan(path, tmp_path, fallback_mpp=0.5).coords) == 6


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_half_a_picture_is_an_error(tmp_path, name):
    Image.fromarray(SCENE).save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(SlideError, match="damaged"):
        read(path, [(0, 0)], 16)


def test_pictures_are_slides_only_among_themselves():
    pictures = [Path("x/a.b.PNG"), Path("c.jpeg")]
    assert picture_slides([*pictures, Path("labels.csv")]) == pictures
    assert [slide_id(path.name, pictures=True) for path in pictures] == ["a.b", "c"]
    for other in ("y/a.svs", "a.vsi", "h5_files/a.h5", "a.hdf5", "a.pt", "a.zarr/tables/0"):
        assert picture_slides([*pictures, Path(other)]) == []


@pytest.mark.parametrize(("unit", "per_unit"), [("micron", 4), ("um", 4), ("\\u00B5m", 4), ("mm", 4000)])
def test_imagej_states_its_pixel_size(tmp_path, unit, per_unit):
    tifffile.imwrite(tmp_path / "a.tif", SCENE, imagej=True, resolution=(per_unit,) * 2, metadata={"unit": unit})
    assert stated(tmp_path / "a.tif") == pytest.approx((0.25, 0.25))


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_channels_that_are_dyes_are_refused_by_name(tmp_path, dtype):
    def write(*names, dtype="u1"):
        metadata = {"axes": "CYX", "Channel": {"Name": names}}
        tifffile.imwrite(path, SCENE.transpose(2, 0, 1).astype(dtype), photometric="minisblack", metadata=metadata)
        return path

    path = tmp_path / "a.ome.tif"
    with pytest.raises(SlideError, match=r"'DAPI', 'FITC', 'Cy5', as a fluorescence"):
        open_slide(write("DAPI", "FITC", "Cy5", dtype=dtype))
    with pytest.raises(SlideError, match="save it as RGB"):
        open_slide(write("Blue", "Green", "Red"))
    for names in [("Red", "Green", "Blue"), ("R", "G", "B"), ("Channel 1", "Channel 2", "Channel 3")]:
        assert np.array_equal(read(write(*names), [(0, 0)], 64)[0], SCENE[:64, :64])


@pytest.mark.parametrize("ending", [".vsi", ".CZI"])
def test_vsi_and_czi_get_qupaths_command(ending):
    with pytest.raises(SlideError, match=ending[1:].upper()) as refusal:
        open_slide(Path(f"it's $a{ending}"))
    command = shlex.split(str(refusal.value).split("`")[1])
    assert command == ["QuPath", "convert-ome", f"it's $a{ending}", "it's $a.ome.tif"]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "a.svs")
    with pytest.raises(SlideError, match="pipe"):
        open_slide(tmp_path / "a.svs")


def test_a_10x_scan_is_said_to_be_enlarged(tmp_path):
    (warning,) = plan(making.write_svs(tmp_path / "a.svs", SCENE, 1.0), tmp_path).scan.warnings
    assert "enlarged" in warning


def write_sparse(path, width, height, tile):
    count = -(-width // tile) * -(-height // tile)
    return making.write_encoded(path, [b"x"] * count, (height, width, 3), tile=(tile, tile), compression="jpeg")


@pytest.mark.parametrize(
    ("size", "tiling", "reason"),
    [
        ((2_100_000, 4096, 4096), Tiling(), "2,000,000 px a side"),
        ((300_000, 300_000, 8192), Tiling(), "15.0 × 15.0 cm"),
        ((200_000, 200_000, 8192), Tiling(16, 0.25), "tiles in all"),
        ((32768, 32768, 32768), Tiling(), "in one piece"),
    ],
)
def test_sizes_beyond_the_limits_are_refused_before_a_pixel_is_read(tmp_path, size, tiling, reason):
    with pytest.raises(SlideError, match=reason):
        plan(write_sparse(tmp_path / "a.svs", *size), tmp_path, tiling)


def test_over_a_million_tiles_are_refused(tmp_path):
    path = making.write_svs(tmp_path / "a.svs", making.glass(4096, 4096, (0, 0, 4096, 4096)), 1.0)
    with pytest.raises(SlideError, match="1,048,576 tiles on tissue"):
        plan(path, tmp_path, Tiling(16, 0.25))


@pytest.mark.parametrize("options", [{}, {"levels": (1,)}, {"levels": (1,), "tile": None, "compression": "zlib"}])
def test_thumbnails_and_tile_pictures_equal_the_resized_picture(tmp_path, options):
    scene = making.scene(3000, 1300)
    with closing(open_slide(making.write_svs(tmp_path / "a.svs", scene, **options))) as reader:
        picture, downsample = thumbnail(reader, 600)
        tiles = tile_pictures(reader, np.array([(2400, 640), (16, 32)]), 512, 128)
        assert thumbnail(reader, 5000)[0].shape == scene.shape
        assert tile_pictures(reader, np.array([(2990, 1290)]), 64, 128)[0, 30:].min() == 255
    assert downsample == 5
    assert difference(picture, cv2.resize(scene, (600, 260), interpolation=cv2.INTER_AREA)) < 3
    for (x, y), tile in zip([(2400, 640), (16, 32)], tiles, strict=True):
        assert difference(tile, cv2.resize(scene[y : y + 512, x : x + 512], (128, 128), None, 0, 0, cv2.INTER_AREA)) < 3
