"""Ink, edges, fat, other stains and microarrays, on scenes of 4 µm/px whose tiles are 32 px."""

from itertools import product

import cv2
import numpy as np
import pytest

from tests import making
from tests.test_formats import plan
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.provenance import Tiling
from zsmil_core.slides.microarray import check_one_specimen

SIDE = 1024
H_AND_E, LYMPHOID = [(230, 150, 190), (120, 70, 160)], [(70, 45, 125), (35, 20, 80)]
INKS = {
    "green": (20, 130, 80),
    "blue": (25, 60, 190),
    "black": (20, 20, 22),
    "grey": (60, 60, 65),
    "red": (205, 20, 30),
}


def section(colours=H_AND_E, mask=None, glass=making.GLASS):
    """A mottled blend of two colours within a mask, by default a disc."""
    mask = drawn(cv2.circle, (512, 512), 350, 1, -1) if mask is None else mask
    share = cv2.resize(np.random.default_rng(0).random((SIDE // 2, SIDE // 2)), (SIDE, SIDE))[..., None]
    return np.where(mask[..., None], share * colours[0] + (1 - share) * colours[1], glass).astype(np.uint8)


def drawn(shape, *arguments):
    return shape(np.zeros((SIDE, SIDE), np.uint8), *arguments)


def discs(centres, radius):
    return sum(drawn(cv2.circle, (round(x), round(y)), radius, 1, -1) for x, y in centres)


def look(tmp_path, pixels):
    """Return the rows and columns of the tiles, and the scan."""
    found = plan(making.write_svs(tmp_path / "a.svs", pixels, 4.0, (1,)), tmp_path, Tiling(32, 4.0))
    return {(y // 32, x // 32) for x, y in found.coords.tolist()}, found.scan


def tiles_with(mask, least):
    return set(map(tuple, np.argwhere((mask > 0).reshape(32, 32, 32, 32).mean((1, 3)) > least).tolist()))


@pytest.mark.parametrize("ink", INKS)
def test_pen_strokes_on_glass_and_tissue_are_left_out_and_counted(tmp_path, ink):
    clean, _ = look(tmp_path, section())
    stroke = drawn(cv2.circle, (512, 512), 450, 1, 50) | drawn(cv2.line, (200, 300), (800, 700), 1, 70)
    cover = cv2.GaussianBlur(stroke * 0.97, (0, 0), 3)[..., None]
    kept, scan = look(tmp_path, (section() * (1 - cover) + cover * INKS[ink]).astype(np.uint8))
    assert clean - tiles_with(cv2.dilate(stroke, np.ones((41, 41))), 0) <= kept <= clean - tiles_with(stroke, 0.8)
    (warning,) = scan.warnings
    assert "pen ink" in warning
    assert int(warning.split("%")[0]) == pytest.approx(
        100 * stroke.sum() / (stroke | discs([(512, 512)], 350)).sum(), abs=9
    )


def test_coverslip_edges_and_bubbles_are_left_out(tmp_path):
    pixels = section()
    clean, _ = look(tmp_path, pixels)
    cv2.line(pixels, (0, 68), (SIDE, 78), (120, 115, 105), 14)
    cv2.line(pixels, (966, 0), (970, SIDE), (70, 75, 85), 14)
    cv2.ellipse(pixels, (0, SIDE), (200, 160), 0, 0, 360, (110, 105, 100), 12)
    assert look(tmp_path, pixels)[0] == clean


def test_black_unscanned_areas_are_not_called_ink(tmp_path):
    pixels = section()
    pixels[:, :320] = 0
    kept, scan = look(tmp_path, pixels)
    assert (min(column for _, column in kept), scan.warnings) == (10, ())


@pytest.mark.parametrize(
    ("colours", "glass"),
    [
        (H_AND_E, making.GLASS),
        (LYMPHOID, making.GLASS),
        ([(80, 80, 170), (45, 40, 120)], making.GLASS),
        ([(220, 70, 90), (170, 25, 45)], making.GLASS),
        ([(246, 236, 242), (232, 220, 232)], making.GLASS),
        ([(254, 247, 251), (240, 226, 238)], (255, 255, 255)),
        (H_AND_E, (195, 195, 195)),
    ],
    ids=["usual", "lymphoid", "blue lymphoid", "blood", "pale", "pale on white", "dim"],
)
def test_h_and_e_of_any_shade_is_kept_without_a_word(tmp_path, colours, glass):
    kept, scan = look(tmp_path, section(colours, glass=glass))
    disc = discs([(512, 512)], 350)
    assert tiles_with(disc, 0.5) <= kept <= tiles_with(disc, 0)
    assert (scan.warnings, scan.cores) == ((), 0)


def test_a_crop_of_dark_tissue_is_no_fluorescence_but_bright_cells_on_black_are(tmp_path):
    assert len(look(tmp_path, section(LYMPHOID, np.ones((SIDE, SIDE))))[0]) == 32 * 32
    with pytest.raises(SlideError, match="fluorescence"):
        look(tmp_path, section([(20, 230, 60), (10, 60, 220)], glass=(4, 4, 6)))


def test_fat_is_kept(tmp_path):
    pixels, rng = making.glass(SIDE, SIDE), np.random.default_rng(0)
    for centre in product(range(200, 820, 26), repeat=2):
        cv2.circle(pixels, (centre + rng.integers(-3, 4, 2)).tolist(), 13, (230, 210, 224), 1)
    assert look(tmp_path, pixels)[0] >= set(product(range(7, 25), repeat=2))


@pytest.mark.parametrize(
    "colours",
    [[(200, 205, 225), (130, 140, 185)], [(190, 160, 130), (110, 70, 45)], [(90, 150, 200), (40, 90, 160)]],
    ids=["counterstain", "DAB", "trichrome"],
)
def test_other_stains_keep_their_tissue_and_get_a_warning(tmp_path, colours):
    kept, scan = look(tmp_path, section(colours))
    assert kept >= tiles_with(discs([(512, 512)], 350), 0.5)
    (warning,) = scan.warnings
    assert "H&E" in warning


def test_a_microarray_is_known_though_askew_and_with_cores_missing(tmp_path):
    places = [(110 + 200 * x - 6 * y, 100 + 190 * y + 6 * x) for x, y in product(range(5), repeat=2)]
    _, scan = look(tmp_path, section(mask=discs(places[2:11] + places[12:], 72)))
    with pytest.raises(SlideError, match="microarray of 22 cores"):
        check_one_specimen(scan, "a")


@pytest.mark.parametrize(
    "mask",
    [
        sum(drawn(cv2.line, (60, y), (960, y + 30), 1, 60) for y in range(60, 960, 100)),
        discs(product(range(90, 1000, 165), (400, 565)), 65),
        sum(drawn(cv2.rectangle, (x, y), (x + 128, y + 128), 1, -1) for x, y in product(range(32, 900, 192), repeat=2)),
        discs(np.random.default_rng(0).uniform(60, 960, (24, 2)), 50),
    ],
    ids=["needle cores", "serial sections", "squares", "scattered"],
)
def test_other_layouts_are_no_microarray(tmp_path, mask):
    kept, scan = look(tmp_path, section(mask=mask))
    assert kept >= tiles_with(mask, 0.7)
    assert (scan.warnings, scan.cores) == ((), 0)


def test_real_stains(shared, tmp_path):
    folder = shared / "data" / "slides"
    assert plan(folder / "tcga-cr-7395-01a-01-ts1.svs", tmp_path, mpp=0.5).scan.warnings == ()
    assert "H&E" in plan(folder / "kidney-48-5.tif", tmp_path, Tiling(32, 8.0), mpp=8.0).scan.warnings[0]
