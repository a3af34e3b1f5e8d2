"""Where a slide's tiles are, and how they are read in blocks."""

import math
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from zsmil_core.shared.entries import Ints, Pixels, Slide
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.provenance import Scan, Tiling
from zsmil_core.slides.identity import Fingerprints, size_bytes
from zsmil_core.slides.pixel_size import mpp_of
from zsmil_core.slides.reader import Reader, Scale
from zsmil_core.slides.tissue import find_tissue

BLOCK_PX = 2560
"""The most that a block spans. Stored tiles on its rim are decoded for its neighbour too, so larger wastes less."""
BLOCK_BYTES = BLOCK_PX * BLOCK_PX * 3
_MOST_ACROSS = 16
"""Small tiles grow to the model's input a block at a time, which must fit the device."""
_MOST_ENLARGED = 4.5


@dataclass(frozen=True)
class Cut:
    """How tiles are read: `read_px` a side at `scale`, and handed on at `side_px`."""

    scale: Scale
    read_px: int
    side_px: int
    span_px: float | None = None
    """Where tiles do not fall on the scale's whole pixels, the true side of each within what was read."""

    def offsets(self, corners_level0: Ints) -> NDArray[np.float64]:
        """Return how far into what was read each tile starts, as x and y."""
        return corners_level0 / self.scale.downsample % 1

    def fill(self, reader: Reader, corners_level0: Ints, out: Pixels) -> None:
        """Fill `out` [tiles, side_px, side_px, 3]."""
        corners = np.floor(corners_level0 / self.scale.downsample).astype(np.int64)
        if self.read_px == self.side_px:
            reader.fill(self.scale, corners, out)
            return
        large = np.empty((1, self.read_px, self.read_px, 3), np.uint8)
        for corner, tile in zip(corners, out, strict=True):
            reader.fill(self.scale, corner[None], large)
            cv2.resize(large[0], (self.side_px, self.side_px), tile, interpolation=cv2.INTER_AREA)


@dataclass(frozen=True)
class Plan:
    """A slide's tiles in reading order: level-0 `coords` [tiles, 2], and the rows that each block holds."""

    scan: Scan
    cut: Cut
    coords: Ints
    blocks: tuple[slice, ...]


def plan_slide(slide: Slide, reader: Reader, tiling: Tiling, fingerprints: Fingerprints) -> Plan:
    """Find the tiles on tissue. Raises `SlideError` if there are none, or the pixel size is unknown."""
    mpp, bounds = mpp_of(slide, reader.stated_mpp), reader.bounds
    side = tiling.side_level0(slide_mpp=mpp)
    if mpp > _MOST_ENLARGED * tiling.mpp:
        raise SlideError(
            f"at {mpp:.4g} µm/px, it is too coarse for tiles of {tiling.mpp:g} µm/px. If that pixel size is wrong, "
            "give the true one in an mpp column of the label sheet; else give a larger --mpp."
        )
    if min(bounds.width, bounds.height) < side:
        raise SlideError(
            f"it is smaller than one tile ({bounds.width} × {bounds.height} px; a tile spans {side} px). "
            "Check its pixel size, or give a smaller --tile-size."
        )
    fingerprint = fingerprints.of(slide)
    scan = Scan(fingerprint, size_bytes(slide.path), reader.width, reader.height, bounds, reader.stated_mpp, mpp)
    coords = find_tissue(reader, mpp).tile_corners(side)

    cut = _cut(reader, side, tiling)
    tiles_across = min(_MOST_ACROSS, max(1, BLOCK_PX // max(cut.read_px, tiling.size_px)))
    column, row = ((coords - np.array([bounds.x, bounds.y])) // (side * tiles_across)).T
    block = row * (column.max() + 1) + column
    order = np.argsort(block, kind="stable")
    edges = [0, *(np.flatnonzero(np.diff(block[order])) + 1).tolist(), len(coords)]
    return Plan(scan, cut, coords[order], tuple(slice(*pair) for pair in pairwise(edges)))


def _cut(reader: Reader, side_level0: int, tiling: Tiling) -> Cut:
    scale = reader.scale_for(side_level0 / tiling.size_px)
    span = side_level0 / scale.downsample
    if span >= BLOCK_PX - 1:
        return Cut(scale, round(span), tiling.size_px)
    if all(length % scale.downsample == 0 for length in (side_level0, reader.bounds.x, reader.bounds.y)):
        return Cut(scale, round(span), round(span))
    return Cut(scale, math.ceil(span) + 1, math.ceil(span) + 1, span)
