"""TIFF-based slides, opened by tiffslide."""

import math
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TiffPage, TiffPageSeries
from tiffslide import TiffSlide

from zsmil_core.shared.entries import Ints, Pixels
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.provenance import Box
from zsmil_core.slides.pixel_size import StatedMpp, parse_mpp
from zsmil_core.slides.reader import WHITE, Reader, Scale, on_white
from zsmil_core.slides.stored_tiles import StoredTiles

_MICRONS_IN = {"nm": 1e-3, "µm": 1.0, "um": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}
_CONVERTS_YCBCR = (COMPRESSION.JPEG, COMPRESSION.APERIO_JP2000_YCBC)


class TiffReader(Reader):
    """Decodes stored tiles directly where it can, and asks tiffslide for the other layouts."""

    def __init__(self, path: Path) -> None:
        self._slide = TiffSlide(path)
        try:
            self._describe()
        except BaseException:
            self.close()
            raise

    def _describe(self) -> None:
        file = self._slide.ts_tifffile
        series = file.series[0]
        _check_colour(series)
        properties = self._slide.properties
        self.width, self.height = self._slide.dimensions
        self.bounds = Box(0, 0, self.width, self.height)
        self.downsamples = tuple(map(_whole_if_rounded, self._slide.level_dimensions, self._slide.level_downsamples))
        self.stated_mpp = _ome_mpp(file.ome_metadata) or parse_mpp(
            properties["tiffslide.mpp-x"], properties["tiffslide.mpp-y"]
        )
        self._stored = [
            StoredTiles(page) if isinstance(page := level.keyframe, TiffPage) and StoredTiles.accepts(page) else None
            for level in series.levels
        ]

    def close(self) -> None:
        self._slide.close()

    def shrinks(self, level: int) -> tuple[int, ...]:
        return stored.shrinks if (stored := self._stored[level]) else (1,)

    def fill(self, scale: Scale, corners: Ints, out: Pixels) -> None:
        if stored := self._stored[scale.level]:
            stored.fill(scale.shrink, corners, out)
        else:
            super().fill(scale, corners, out)

    def region(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        step = self._slide.level_downsamples[level]
        corner = math.ceil(x * step), math.ceil(y * step)
        inside = self._slide.read_region(corner, level, (width, height), as_array=True, padding=False)
        pixels = np.full((height, width, 3), WHITE, np.uint8)
        pixels[: inside.shape[0], : inside.shape[1]] = on_white(np.asarray(inside, np.uint8))
        return pixels


def _check_colour(series: TiffPageSeries) -> None:
    page, sizes = series.keyframe, dict(zip(series.axes, series.shape, strict=True))
    if series.dtype != np.uint8 or not (sizes.get("S") in (3, 4) or sizes.get("C") == 3):
        raise SlideError("it is not an 8-bit colour image. zsmil reads brightfield RGB slides only.")
    plain = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK)
    if not plain and not (page.photometric == PHOTOMETRIC.YCBCR and page.compression in _CONVERTS_YCBCR):
        raise NotImplementedError(f"tiffslide does not convert {PHOTOMETRIC(page.photometric).name} to RGB")


def _whole_if_rounded(level_size: tuple[int, int], downsample: float) -> float:
    """Return 4 for 4.0003: a level's size is rounded to whole pixels, but its pixels are not stretched."""
    whole = round(downsample)
    return float(whole) if abs(downsample - whole) <= whole / min(level_size) else downsample


def _ome_mpp(xml: str | None) -> StatedMpp:
    """OME-TIFF keeps its pixel size in XML, which tiffslide does not read."""
    pixels = ElementTree.fromstring(xml).find(".//{*}Pixels") if xml else None
    if pixels is None or not (size := parse_mpp(pixels.get("PhysicalSizeX"), pixels.get("PhysicalSizeY"))):
        return None
    unit_x, unit_y = (_MICRONS_IN.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0.0) for axis in "XY")
    return parse_mpp(size[0] * unit_x, size[1] * unit_y)
