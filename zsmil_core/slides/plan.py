"""Where a slide's tiles are, and how they are read in blocks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from zsmil_core.shared.entries import Ints, Pixels, Slide
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.provenance import Box, Scan, Tiling
from zsmil_core.slides.identity import Fingerprints, size_bytes
from zsmil_core.slides.limits import MOST_PLACES, check_extent, check_tiles
from zsmil_core.slides.pictures import picture_of
from zsmil_core.slides.pixel_size import aspect_of, mpp_of
from zsmil_core.slides.reader import Reader, Scale
from zsmil_core.slides.sampling import Wanted
from zsmil_core.slides.tissue import Tissue, find_tissue

BLOCK_PX = 2560
"""The most that a block spans. Stored tiles on its rim are decoded for its neighbour too, so larger wastes less."""
BLOCK_BYTES = BLOCK_PX * BLOCK_PX * 3
_MOST_ACROSS = 16
"""Small tiles grow to the model's input a block at a time, which must fit the device."""
_NOTABLY_ENLARGED, _MOST_ENLARGED = 1.25, 4.5
_NOTABLY_MARKED = 0.005


@dataclass(frozen=True)
class Cut:
    """How tiles are read: at `scale`, to be handed on at `side_px`."""

    scale: Scale
    side_px: int
    span_px: float | None = None
    """Where tiles do not fall on the scale's whole pixels, the true side of each within what was read."""
    field: Box | None = None
    """Where the worker itself resizes, what it reads, from each tile's corner."""

    def offsets(self, corners_level0: Ints) -> NDArray[np.float64]:
        """Return how far into what was read each tile starts, as x and y."""
        return corners_level0 / self.scale.downsample % 1

    def fill(self, reader: Reader, corners_level0: Ints, out: Pixels) -> None:
        """Fill `out` [tiles, side_px, side_px, 3]."""
        if self.field is None:
            reader.fill(self.scale, np.floor(corners_level0 / self.scale.downsample).astype(np.int64), out)
            return
        downsample = min(self.field.width, self.field.height) / self.side_px
        for (x, y), tile in zip(corners_level0.tolist(), out, strict=True):
            box = replace(self.field, x=x + self.field.x, y=y + self.field.y)
            tile[:] = picture_of(reader, box, self.side_px, self.side_px, downsample)


@dataclass(frozen=True)
class Plan:
    """A slide's tiles in reading order: level-0 `coords` [tiles, 2], and the rows that each block holds."""

    scan: Scan
    cut: Cut
    coords: Ints
    blocks: tuple[slice, ...]
    all_coords: Ints
    """With those that are not to be read."""


def plan_slide(
    slide: Slide, reader: Reader, tiling: Tiling, fingerprints: Fingerprints, wanted: Wanted | None = None
) -> Plan:
    """Find the tiles on tissue. Raises `SlideError` if there are none or too many, or the pixel size is unknown."""
    mpp, aspect, bounds = mpp_of(slide, reader.stated_mpp), aspect_of(slide, reader.stated_mpp), reader.bounds
    side = tiling.side_level0(slide_mpp=mpp)
    _check_size(bounds, mpp, tiling)
    fingerprint = fingerprints.of(slide)
    tissue = find_tissue(reader, mpp, aspect)
    coords = tissue.tile_corners(side)
    about = fingerprint, size_bytes(slide.path), reader.width, reader.height, bounds, reader.stated_mpp, mpp
    scan = Scan(*about, aspect, tissue.cores, tuple(_warnings(tissue, mpp, aspect, tiling)))

    cut = _cut(reader, side, aspect, tiling)
    across = min(_MOST_ACROSS, max(1, BLOCK_PX // max(cut.side_px, tiling.size_px)))
    shape = np.array((across * across, 1) if reader.in_strips else (across, across))
    column, row = ((coords - np.array([bounds.x, bounds.y])) // (side * shape)).T
    block = row * (column.max() + 1) + column
    order = np.argsort(block, kind="stable")
    all_coords = coords[order]
    if wanted:
        missing = wanted.missing(all_coords, side, scan)
        order = order[missing] if missing.any() else order[:1]
    edges = [0, *(np.flatnonzero(np.diff(block[order])) + 1).tolist(), len(order)]
    return Plan(scan, cut, coords[order], tuple(slice(*pair) for pair in pairwise(edges)), all_coords)


def _check_size(bounds: Box, mpp: float, tiling: Tiling) -> None:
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
    check_extent(bounds, mpp)
    check_tiles(bounds.width * bounds.height // side**2, MOST_PLACES, "in all")


def _warnings(tissue: Tissue, mpp: float, aspect: float, tiling: Tiling) -> Iterator[str]:
    if not tissue.is_h_and_e:
        yield "its stain does not look like H&E, on which most models were trained. Check it before trusting the call."
    if tissue.marked_share >= _NOTABLY_MARKED:
        yield f"{tissue.marked_share:.0%} of what looked like tissue was left out as pen ink or a coverslip's edge."
    if mpp > _NOTABLY_ENLARGED * tiling.mpp:
        yield f"it was scanned at {mpp:.3g} µm/px, so its tiles were enlarged to {tiling.mpp:g} µm/px."
    if aspect != 1:
        yield "its pixels are not square, so each tile was read from a field that is square on the glass."


def _cut(reader: Reader, side_level0: int, aspect: float, tiling: Tiling) -> Cut:
    """With oblong pixels, tiles stay squares of pixels, and each is read as the true square around its centre."""
    scale = reader.scale_for(side_level0 / tiling.size_px)
    span = side_level0 / scale.downsample
    if aspect != 1 or span >= BLOCK_PX - 1:
        width, height = round(side_level0 * max(aspect, 1)), round(side_level0 / min(aspect, 1))
        field = Box((side_level0 - width) // 2, (side_level0 - height) // 2, width, height)
        return Cut(scale, tiling.size_px, field=field)
    if all(length % scale.downsample == 0 for length in (side_level0, reader.bounds.x, reader.bounds.y)):
        return Cut(scale, round(span))
    return Cut(scale, math.ceil(span) + 1, span)
