from contextlib import closing

import numpy as np
import pytest

from tests import making
from zsmil_core.shared.errors import SlideError
from zsmil_core.slides.opening import open_slide
from zsmil_core.slides.tissue import find_tissue


def tiles(tmp_path, pixels, side=256, mpp=0.5, **options):
    with closing(open_slide(making.write_svs(tmp_path / "a.svs", pixels, mpp, **options))) as reader:
        return set(map(tuple, find_tissue(reader, mpp).tile_corners(side).tolist()))


def grid(xs, ys, side=256):
    return {(x * side, y * side) for x in xs for y in ys}


@pytest.mark.parametrize("levels", [(1,), (1, 4, 16)])
def test_a_tile_is_kept_when_tissue_reaches_a_quarter_point(tmp_path, levels):
    # The box ends 100 px into column 4, past its first quarter point, and 16 px into row 3, short of it.
    pixels = making.glass(2000, 1500, (512, 256, 512 + 100, 512 + 16))
    assert tiles(tmp_path, pixels, levels=levels) == grid((2, 3, 4), (1, 2))


def test_the_last_row_and_column_keep_their_places(tmp_path):
    pixels = making.glass(round(10.9 * 256), round(6.9 * 256), (9 * 256, 5 * 256, 500, 500))
    assert tiles(tmp_path, pixels) == grid((9, 10), (5, 6))


@pytest.mark.parametrize("mpp", [0.25, 0.5, 2.0])
def test_fragments_count_from_two_hundredths_of_a_square_millimetre(tmp_path, mpp):
    def box(x_um, area_mm2):
        side = round(1000 * area_mm2**0.5 / mpp)
        return round(x_um / mpp), round(100 / mpp), side, side

    pixels = making.glass(round(800 / mpp), round(400 / mpp), box(100, 0.02), box(600, 0.008))
    found = tiles(tmp_path, pixels, side=round(128 / mpp), mpp=mpp)
    assert found
    assert max(x for x, _ in found) * mpp < 256


def test_a_fragment_between_the_quarter_points_keeps_its_tile(tmp_path):
    assert tiles(tmp_path, making.glass(4096, 2048, (2900, 850, 320, 320)), side=2048) == {(2048, 0)}


def test_large_holes_are_left_out_and_small_ones_kept(tmp_path):
    pixels = making.glass(1280, 640, (0, 0, 1280, 640))  # at 2 µm/px, a tile is 64 px
    pixels[128:512, 128:512] = making.GLASS  # 0.59 mm²
    pixels[128:256, 896:1024] = making.GLASS  # 0.07 mm²
    wanted = grid(range(20), range(10), 64) - grid(range(2, 8), range(2, 8), 64)
    assert tiles(tmp_path, pixels, side=64, mpp=2.0) == wanted


def test_black_areas_are_not_tissue_but_dark_tissue_is(tmp_path):
    pixels = making.glass(2048, 1024)
    pixels[:, :768] = np.random.default_rng(0).integers(0, (12, 3, 6), (1024, 768, 3))
    pixels[256:768, 1280:1792] = (60, 20, 80)
    assert tiles(tmp_path, pixels) == grid((5, 6), (1, 2))


def test_a_blank_slide_is_an_error(tmp_path):
    with pytest.raises(SlideError, match="no tissue"):
        tiles(tmp_path, making.glass(1024, 1024))


def test_tinted_glass_is_not_tissue(tmp_path):
    def tinted(pixels):
        pixels = (pixels * (1, 0.98, 0.945)).astype(np.uint8)
        pixels[:, -256:] = 255  # not scanned
        return pixels

    assert tiles(tmp_path, tinted(making.glass(2048, 1024, (512, 256, 512, 512)))) == grid((2, 3), (1, 2))
    with pytest.raises(SlideError, match="no tissue"):
        tiles(tmp_path, tinted(making.glass(2048, 1024)))
