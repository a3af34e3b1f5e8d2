"""Finding tissue as CLAM does, by saturation, with every size in physical units."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import cv2
import numpy as np

from zsmil_core.shared.entries import Ints, Pixels
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.provenance import Box
from zsmil_core.slides.reader import Reader

MASK_MPP = 8.0
MEDIAN_PX, MIN_SATURATION, CLOSING_PX = 7, 8, 4
MIN_FRAGMENT_MM2 = 0.02
MIN_HOLE_MM2, MOST_HOLES = 0.26, 8
"""CLAM's hole limits as they fall on a 40x scan."""

_SURVIVES_BLUR = 0.75
"""The share of the smallest fragment's area that is left inside its outline after the median blur."""
_BLACK = 32
"""Below this brightness, saturation is only compression noise."""
_FAINT_TINT, _STRONGEST_TINT = 4 / 255, 20 / 255
"""The saturations between which the brightest part of a slide is taken for tinted glass, and not for pale tissue."""
_CHUNK_PX = 1024


@dataclass(frozen=True)
class Tissue:
    """A mask that covers the slide's bounds, and one point, as x and y in the mask, on each fragment."""

    mask: Pixels
    anchors: Ints
    bounds: Box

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
        return np.asarray(np.argwhere(keep)[:, ::-1] * side_level0 + (self.bounds.x, self.bounds.y), np.int64)


def find_tissue(reader: Reader, slide_mpp: float) -> Tissue:
    """Return the slide's tissue. Raises `SlideError` if it has none, or is not a brightfield image."""
    mask = _saturation(reader, slide_mpp)
    cv2.medianBlur(mask, MEDIAN_PX, mask)
    cv2.threshold(mask, MIN_SATURATION, 1, cv2.THRESH_BINARY, mask)
    cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((CLOSING_PX, CLOSING_PX), np.uint8), mask)
    fragments = _fragments(mask)
    if not fragments:
        raise SlideError("no tissue was found. Check that the slide is not blank, and that its pixel size is right.")
    mask[:] = 0
    for outlines in fragments:
        cv2.fillPoly(mask, outlines, (1,))
    return Tissue(mask, np.array([_anchor(mask, outlines[0]) for outlines in fragments]), reader.bounds)


def _saturation(reader: Reader, slide_mpp: float) -> Pixels:
    """Return the saturation within the bounds at `MASK_MPP`. Where the glass is tinted, it is taken as white."""
    step = MASK_MPP / slide_mpp
    plane = np.empty((math.ceil(reader.bounds.height / step), math.ceil(reader.bounds.width / step)), np.uint8)
    samples = []
    for window, pixels in _chunks(reader, step, plane.shape):
        plane[window] = _saturation_of(pixels)
        samples.append(pixels[::4, ::4].reshape(-1, 3))
    glass = _glass(np.concatenate(samples))
    if 1 - glass.min() / glass.max() >= _FAINT_TINT:
        for window, pixels in _chunks(reader, step, plane.shape):
            balanced = (pixels * (glass.min() / glass)).round().astype(np.uint8)
            plane[window] = np.minimum(plane[window], _saturation_of(balanced))  # unscanned areas stay white
    return plane


def _saturation_of(pixels: np.ndarray) -> np.ndarray:
    _, saturation, value = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV))
    return np.asarray(saturation * (value >= _BLACK))


def _glass(colours: np.ndarray) -> np.ndarray:
    """Return the colour of bare glass, or white if none shows. Raises `SlideError` for a dark field."""
    grey = cv2.cvtColor(colours[None], cv2.COLOR_RGB2GRAY)[0]
    if (grey >= 100).sum() < 0.05 * (grey > 0).sum():
        raise SlideError("it is dark throughout, as a fluorescence scan is. zsmil reads brightfield slides only.")
    scanned = (grey >= 100) & (grey < 254)
    if scanned.any():
        glass = np.median(colours[scanned & (grey >= np.percentile(grey[scanned], 90))], axis=0)
        if glass.min() >= (1 - _STRONGEST_TINT) * glass.max():
            return np.asarray(glass)
    return np.ones(3)


def _chunks(reader: Reader, step: float, shape: tuple[int, ...]) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
    """Yield the bounds at `step` level-0 pixels a pixel, in chunks, so that no pyramid is needed."""
    bounds, scale = reader.bounds, reader.scale_for(step)
    chunk = max(1, int(_CHUNK_PX * min(1, scale.downsample / step)))

    def spans(start: int, length: int, count: int) -> list[tuple[slice, int, int]]:
        edges = [*range(0, count, chunk), count]
        places = [round((start + edge * length / count) / scale.downsample) for edge in edges]
        return [(slice(*e), p, max(1, q - p)) for e, (p, q) in zip(pairwise(edges), pairwise(places), strict=True)]

    for (rows, y, height), (columns, x, width) in product(
        spans(bounds.y, bounds.height, shape[0]), spans(bounds.x, bounds.width, shape[1])
    ):
        pixels = np.empty((1, height, width, 3), np.uint8)
        reader.fill(scale, np.array([[x, y]]), pixels)
        size = columns.stop - columns.start, rows.stop - rows.start
        yield (rows, columns), cv2.resize(pixels[0], size, interpolation=cv2.INTER_AREA)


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
