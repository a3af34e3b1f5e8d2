"""Pictures of a slide at any size. They are read in chunks, so no pyramid is needed and memory stays small."""

import math
from itertools import pairwise, product

import cv2
import numpy as np

from zsmil_core.shared.entries import Ints, Pixels
from zsmil_core.shared.provenance import Box
from zsmil_core.slides.reader import Reader

_CHUNK_PX, _STRIP_CHUNK_PX = (1024, 1024), (65536, 64)


def thumbnail(reader: Reader, longest_px: int) -> tuple[Pixels, float]:
    """Return the scanned area, never enlarged, and how many level-0 pixels each of its pixels spans.

    The level-0 point (x, y) lies at ((x - bounds.x) / downsample, (y - bounds.y) / downsample), to half a pixel.
    """
    bounds = reader.bounds
    downsample = max(1.0, bounds.width / longest_px, bounds.height / longest_px)
    width, height = (max(1, round(length / downsample)) for length in (bounds.width, bounds.height))
    return picture_of(reader, bounds, width, height, downsample), downsample


def tile_pictures(reader: Reader, corners_level0: Ints, side_level0: int, size_px: int) -> Pixels:
    """Return the squares at `corners_level0` [tiles, 2] as [tiles, size_px, size_px, 3]."""
    tiles = np.empty((len(corners_level0), size_px, size_px, 3), np.uint8)
    for (x, y), tile in zip(corners_level0.tolist(), tiles, strict=True):
        tile[:] = picture_of(reader, Box(x, y, side_level0, side_level0), size_px, size_px, side_level0 / size_px)
    return tiles


def picture_of(reader: Reader, box: Box, width: int, height: int, downsample: float) -> Pixels:
    """Return a box resized to `width` × `height`, from pixels that are as fine as `downsample`."""
    scale = reader.scale_for(downsample)
    across, down = _STRIP_CHUNK_PX if reader.in_strips else _CHUNK_PX

    def spans(start: int, length: int, count: int, chunk_px: int) -> list[tuple[slice, int, int]]:
        chunk = max(1, math.floor(chunk_px * min(1, scale.downsample / downsample)))
        edges = [*range(0, count, chunk), count]
        places = [round((start + edge * length / count) / scale.downsample) for edge in edges]
        return [(slice(*e), p, max(1, q - p)) for e, (p, q) in zip(pairwise(edges), pairwise(places), strict=True)]

    picture = np.empty((height, width, 3), np.uint8)
    for (rows, y, high), (columns, x, wide) in product(
        spans(box.y, box.height, height, down), spans(box.x, box.width, width, across)
    ):
        pixels = np.empty((1, high, wide, 3), np.uint8)
        reader.fill(scale, np.array([[x, y]]), pixels)
        size = columns.stop - columns.start, rows.stop - rows.start
        filter_ = cv2.INTER_AREA if downsample >= scale.downsample else cv2.INTER_CUBIC
        picture[rows, columns] = cv2.resize(pixels[0], size, interpolation=filter_)
    return picture
