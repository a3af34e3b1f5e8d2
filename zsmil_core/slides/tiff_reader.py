"""TIFF-based slides, opened by tiffslide."""

import math
import re
from pathlib import Path

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries
from tiffslide import TiffSlide

from zsmil_core.shared.entries import Ints, Pixels
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.provenance import Box
from zsmil_core.slides.pixel_size import parse_mpp
from zsmil_core.slides.reader import NOT_COLOUR, Reader, Scale, decoded_once, padded
from zsmil_core.slides.remote import RemoteFile
from zsmil_core.slides.stored_tiles import StoredTiles
from zsmil_core.slides.tiff_metadata import check_channels, described_mpp

_NO_SCENE = re.compile("label|macro|thumbnail|overview|preview|map", re.IGNORECASE)
_LARGER_THAN_A_LABEL = 4096 * 4096
_CONVERTS_YCBCR = (COMPRESSION.JPEG, COMPRESSION.APERIO_JP2000_YCBC)


class TiffReader(Reader):
    """Decodes stored tiles directly where it can, and asks tiffslide for the other layouts."""

    def __init__(self, file: Path | RemoteFile, series: int | None) -> None:
        self._slide = TiffSlide(file)
        self._remote = file if isinstance(file, RemoteFile) else None
        try:
            self._describe(series or 0)
            if series is None:
                _check_one_scene(self._slide.ts_tifffile)
        except BaseException:
            self.close()
            raise

    def _describe(self, number: int) -> None:
        file = self._slide.ts_tifffile
        if not file.series:
            raise ValueError("it holds no picture")
        if number >= len(file.series):
            raise SlideError(f"it has no series {number}. Check that it is the file that QuPath opened.")
        series = file.series[number]
        check_channels(file, number)
        _check_colour(series)
        if len(series.shape) > 3:
            if file.is_ndpi:
                raise NotImplementedError("OpenSlide knows which plane is in focus")
            raise SlideError("it is a stack of several pictures. Export the one that is in focus, and give that.")
        pages = [level.keyframe for level in series.levels]
        self._stored = [
            StoredTiles(p, self._remote) if isinstance(p, TiffPage) and StoredTiles.accepts(p) else None for p in pages
        ]
        if number == 0 and series.axes != "SYX":  # tiffslide describes only the first series, and no planar RGB
            properties, sizes = self._slide.properties, list(self._slide.level_dimensions)
            tagged = parse_mpp(properties["tiffslide.mpp-x"], properties["tiffslide.mpp-y"])
        elif all(self._stored):
            tagged, sizes = None, [(page.imagewidth, page.imagelength) for page in pages]
        else:
            raise NotImplementedError(f"series {number}, with the axes {series.axes}, is not supported")
        self.width, self.height = sizes[0]
        self.bounds = Box(0, 0, self.width, self.height)
        self.downsamples = tuple(_downsample(sizes[0], size) for size in sizes)
        self.stated_mpp = described_mpp(file, number) or tagged
        self.in_strips = not pages[0].is_tiled

    def close(self) -> None:
        self._slide.close()
        decoded_once.cache_clear()

    def shrinks(self, level: int) -> tuple[int, ...]:
        return stored.shrinks if (stored := self._stored[level]) else (1,)

    def fill(self, scale: Scale, corners: Ints, out: Pixels) -> None:
        if stored := self._stored[scale.level]:
            stored.fill(scale.shrink, corners, out)
        else:
            super().fill(scale, corners, out)

    def region(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        step = self._slide.level_downsamples[level]

        def read(part: Box) -> Pixels:
            corner, size = (math.ceil(part.x * step), math.ceil(part.y * step)), (part.width, part.height)
            return np.asarray(self._slide.read_region(corner, level, size, as_array=True, padding=False), np.uint8)

        return padded(Box(x, y, width, height), self._slide.level_dimensions[level], read)


def _check_colour(series: TiffPageSeries) -> None:
    page, sizes = series.keyframe, dict(zip(series.axes, series.shape, strict=True))
    if series.dtype != np.uint8 or not (sizes.get("S") in (3, 4) or sizes.get("C") == 3):
        raise SlideError(NOT_COLOUR)
    plain = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK)
    if not plain and not (page.photometric == PHOTOMETRIC.YCBCR and page.compression in _CONVERTS_YCBCR):
        raise NotImplementedError(f"tiffslide does not convert {PHOTOMETRIC(page.photometric).name} to RGB")


def _check_one_scene(file: TiffFile) -> None:
    """Refuse to call a slide from the first of its scenes alone."""
    first, *others = [
        (series.keyframe.imagewidth, series.keyframe.imagelength)
        for number, series in enumerate(file.series)
        if number == 0 or not _NO_SCENE.search(series.name or "")
    ]

    def is_scene(width: int, height: int) -> bool:
        is_level = (
            not file.is_ome and width < first[0] and math.isclose(width * first[1], height * first[0], rel_tol=0.02)
        )
        return not is_level and width * height >= min(first[0] * first[1] / 10, _LARGER_THAN_A_LABEL)

    if scenes := sum(is_scene(*size) for size in others):
        raise SlideError(
            f"it holds {scenes + 1} scenes. Save each as a file of its own, or, for OME-TIFF, add it to a QuPath "
            "project, where each is an image."
        )


def _downsample(full: tuple[int, int], level: tuple[int, int]) -> float:
    """Return 4 for 4.0003: a level's size is rounded to whole pixels, but its pixels are not stretched."""
    ratio = (full[0] / level[0] + full[1] / level[1]) / 2
    return float(round(ratio)) if abs(ratio - round(ratio)) <= round(ratio) / min(level) else ratio
