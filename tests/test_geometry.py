"""Wherever a tile is said to be, that is where its pixels come from."""

from contextlib import closing

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests import making
from zsmil_core.shared.entries import Slide
from zsmil_core.shared.provenance import Box, Tiling
from zsmil_core.slides.identity import Fingerprints
from zsmil_core.slides.opening import open_slide
from zsmil_core.slides.plan import BLOCK_BYTES, plan_slide
from zsmil_core.slides.tissue import Tissue


@given(
    st.tuples(st.integers(700, 1100), st.integers(700, 1100)),
    st.floats(0.24, 1.1),
    st.integers(32, 160),
    st.sampled_from([(1,), (1, 2), (1, 4)]),
    st.sampled_from([(64, 96), None]),
)
def test_tiles_cover_a_slide_once_and_show_their_own_place(tmp_path_factory, size, mpp, size_px, levels, tile):
    folder, (xs, ys) = tmp_path_factory.mktemp("ramp"), np.meshgrid(*map(np.arange, size))
    ramp = np.dstack([128 + xs % 256 // 2, ys % 256 // 2, np.full_like(xs, 200)]).astype(np.uint8)
    path = making.write_svs(folder / "a.svs", ramp, mpp, levels, tile=tile, compression=None)
    side = round(size_px * 0.5 / mpp)
    with closing(open_slide(path)) as reader:
        plan = plan_slide(Slide(path), reader, Tiling(size_px, 0.5), Fingerprints(folder))
        tiles = np.empty((len(plan.coords), plan.cut.side_px, plan.cut.side_px, 3), np.uint8)
        for rows in plan.blocks:
            assert tiles[rows].nbytes <= BLOCK_BYTES
            plan.cut.fill(reader, plan.coords[rows], tiles[rows])
    assert np.concatenate([np.arange(len(tiles))[rows] for rows in plan.blocks]).tolist() == list(range(len(tiles)))
    corners = set(map(tuple, plan.coords.tolist()))
    assert len(corners) == len(tiles)
    whole, touched = (
        {(x, y) for x in range(0, size[0] - less, side) for y in range(0, size[1] - less, side)} for less in (side, 0)
    )
    assert whole <= corners <= touched
    step = plan.cut.scale.downsample
    assert (plan.cut.span_px or plan.cut.side_px) * step == side
    for corner, offset, pixels in zip(plan.coords, plan.cut.offsets(plan.coords), tiles, strict=True):
        x, y = (corner - offset * step).round().astype(int)
        assert np.abs(pixels[0, 0] - ramp[y : y + int(step), x : x + int(step)].mean((0, 1))).max() <= 1


@given(st.integers(0, 10**6), st.tuples(st.integers(0, 5000), st.integers(0, 5000)), st.integers(1, 6))
def test_a_mask_of_whole_tiles_gives_those_tiles_from_any_origin(seed, origin, fineness):
    rng = np.random.default_rng(seed)
    wanted, side = rng.random(rng.integers(1, 12, 2)) < 0.4, int(rng.integers(16, 1000))
    wanted[0, 0] = True
    bounds = Box(*origin, wanted.shape[1] * side, wanted.shape[0] * side)
    tissue = Tissue(np.kron(wanted, np.ones((fineness, fineness), np.uint8)), np.zeros((1, 2), int), bounds)
    assert np.array_equal(tissue.tile_corners(side), np.argwhere(wanted)[:, ::-1] * side + origin)
