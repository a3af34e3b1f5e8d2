"""Finding tissue as CLAM does, by saturation, with every size in physical units."""

import math
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from zsmil_core.shared.entries import Ints, Pixels
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.provenance import Box
from zsmil_core.slides.colours import BLACK, Colours, check_brightfield, glass_of, grain_of
from zsmil_core.slides.limits import MOST_TILES, check_tiles
from zsmil_core.slides.marks import MARKS_MPP, find_fat, find_marks, unscanned
from zsmil_core.slides.microarray import count_cores
from zsmil_core.slides.pictures import picture_of
from zsmil_core.slides.reader import Reader

MASK_MPP = 8.0
MEDIAN_PX, MIN_SATURATION, CLOSING_PX = 7, 8, 4
MIN_FRAGMENT_MM2 = 0.02
MIN_HOLE_MM2, MOST_HOLES = 0.26, 8
"""CLAM's hole limits as they fall on a 40x scan."""

_SURVIVES_BLUR = 0.75
"""The share of the smallest fragment's area that is left inside its outline after the median blur."""
_FAINT_TINT = 4 / 255
"""The saturation from which glass counts as tinted."""
_BAND_PX = 256


@dataclass(frozen=True)
class Tissue:
    """A mask that covers the slide's bounds, and one point, as x and y in the mask, on each fragment."""

    mask: Pixels
    anchors: Ints
    bounds: Box
    marked_share: float = 0.0
    """How much of what looked like tissue was left out as ink or an edge."""
    is_h_and_e: bool = True
    cores: int = 0

    def tile_corners(self, side_level0: int) -> Ints:
        """Return the level-0 corners [tiles, 2] of the tiles on tissue, from one grid that starts at the bounds.

        A tile is kept if tissue lies a quarter of its side from its centre along any diagonal, as in CLAM.
        A fragment that would slip between those points keeps the tile that it lies in.
        """
        size = np.array([self.bounds.width, self.bounds.height])
        per_tile = side_level0 * np.array(self.mask.shape[::-1]) / size
        columns, rows = -(-size // side_level0)
        keep = np.zeros((rows, columns), bool)
        for across, down in product((0.25, 0.75), repeat=2):
            xs = ((np.arange(columns) + across) * per_tile[0]).astype(int)
            ys = ((np.arange(rows) + down) * per_tile[1]).astype(int)
            xs, ys = xs[xs < self.mask.shape[1]], ys[ys < self.mask.shape[0]]
            keep[: len(ys), : len(xs)] |= self.mask[np.ix_(ys, xs)] > 0
        column, row = ((self.anchors + 0.5) / per_tile).astype(int).T
        keep[row, column] = True
        check_tiles(int(keep.sum()), MOST_TILES, "on tissue")
        return np.asarray(np.argwhere(keep)[:, ::-1] * side_level0 + (self.bounds.x, self.bounds.y), np.int64)


def find_tissue(reader: Reader, slide_mpp: float, aspect: float = 1.0) -> Tissue:
    """Return the slide's tissue. Raises `SlideError` if it has none, or is not a brightfield image."""
    mask, colours = _look(reader, slide_mpp, aspect)
    cv2.threshold(mask, MIN_SATURATION, 1, cv2.THRESH_BINARY, mask)
    # The median is over the threshold exactly where most of its pixels are, and counting those is far quicker.
    cv2.boxFilter(mask, -1, (MEDIAN_PX, MEDIAN_PX), mask, normalize=False, borderType=cv2.BORDER_REPLICATE)
    cv2.threshold(mask, MEDIAN_PX**2 // 2, 1, cv2.THRESH_BINARY, mask)
    cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((CLOSING_PX, CLOSING_PX), np.uint8), mask)
    fragments = _tidy(mask)
    coarse = _resized(mask, colours.smooth.shape)
    marks, fat = find_marks(colours), find_fat(colours, coarse)
    if fat.any():
        mask |= _resized(fat, mask.shape)
        fragments = _tidy(mask)
    marked = np.count_nonzero(marks & (coarse | colours.black) & (1 - unscanned(colours))) if marks.any() else 0
    if marked:
        clean = _resized(1 - marks, mask.shape)
        mask &= clean
        fragments = _tidy(mask)
        mask &= clean  # a dot of ink is a small hole, which was filled again
    if not fragments:
        found = "only pen ink or edges, and no tissue, were" if marked else "no tissue was"
        raise SlideError(f"{found} found. Check that the slide is not blank, and that its pixel size is right.")
    anchors = np.array([_anchor(mask, outline) for outline in fragments])
    share = marked / (marked + np.count_nonzero(mask) * marks.size / mask.size)
    return Tissue(mask, anchors, reader.bounds, share, colours.is_h_and_e, count_cores(fragments, MASK_MPP))


def _look(reader: Reader, slide_mpp: float, aspect: float) -> tuple[Pixels, Colours]:
    """Return the saturation within the bounds at `MASK_MPP`, and the colours at `MARKS_MPP`."""
    step, bounds = MASK_MPP / slide_mpp, reader.bounds
    width, height = math.ceil(bounds.width / step / max(aspect, 1)), math.ceil(bounds.height / step * min(aspect, 1))
    overview = picture_of(reader, bounds, width, height, step)
    grain, sample = grain_of(overview), np.ascontiguousarray(overview[::4, ::4])
    check_brightfield(sample)
    glass = glass_of(sample, grain[::4, ::4])
    saturation = np.empty((height, width), np.uint8)
    for top in range(0, height, _BAND_PX):
        saturation[top : top + _BAND_PX] = _saturation(overview[top : top + _BAND_PX], glass)
    shape = math.ceil(height * MASK_MPP / MARKS_MPP), math.ceil(width * MASK_MPP / MARKS_MPP)
    return saturation, Colours.of(_resized(overview, shape, cv2.INTER_LINEAR), _resized(grain, shape), glass)


def _saturation(pixels: Pixels, glass: np.ndarray) -> np.ndarray:
    """Where the glass is tinted, it is taken as white. Unscanned areas stay white."""

    def of(rgb: np.ndarray) -> np.ndarray:
        _, saturation, value = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV))
        return np.asarray(saturation * (value >= BLACK))

    if 1 - glass.min() / glass.max() < _FAINT_TINT:
        return of(pixels)
    return np.asarray(np.minimum(of(pixels), of(cv2.transform(pixels, np.diag(glass.min() / glass)))))


def _resized(pixels: np.ndarray, shape: tuple[int, ...], how: int = cv2.INTER_NEAREST) -> Pixels:
    return np.asarray(cv2.resize(pixels, (shape[1], shape[0]), interpolation=how), np.uint8)


def _tidy(mask: Pixels) -> list[np.ndarray]:
    """Remove a mask's small fragments and fill its small holes. Return the outlines of what is left."""
    fragments = _fragments(mask)
    mask[:] = 0
    for outlines in fragments:
        cv2.fillPoly(mask, outlines, (1,))
    return [outlines[0] for outlines in fragments]


def _fragments(mask: Pixels) -> list[list[np.ndarray]]:
    """Return each fragment that is large enough, as its outline followed by its large holes."""
    outlines, hierarchy = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    areas_mm2 = [cv2.contourArea(outline) * (MASK_MPP / 1000) ** 2 for outline in outlines]
    parents = hierarchy[0, :, 3].tolist() if outlines else []
    holes: dict[int, list[int]] = {index: [] for index, parent in enumerate(parents) if parent < 0}
    for index, parent in enumerate(parents):
        if parent >= 0:
            holes[parent].append(index)
    fragments = []
    for index, inner in holes.items():
        if areas_mm2[index] - sum(areas_mm2[hole] for hole in inner) >= MIN_FRAGMENT_MM2 * _SURVIVES_BLUR:
            largest = sorted(inner, key=areas_mm2.__getitem__)[-MOST_HOLES:]
            fragments.append([outlines[index], *(outlines[hole] for hole in largest if areas_mm2[hole] > MIN_HOLE_MM2)])
    return fragments


def _anchor(mask: Pixels, outline: np.ndarray) -> tuple[int, int]:
    """Return a point on tissue in the fragment's middle row."""
    x, y, width, height = cv2.boundingRect(outline)
    row = y + height // 2
    on_tissue = np.flatnonzero(mask[row, x : x + width])
    return x + int(on_tissue[len(on_tissue) // 2]), row
