"""DICOM slides: one file, or a folder of the files of one series."""

from pathlib import Path

import numpy as np
from openslide import OpenSlideError
from pydicom import dcmread
from wsidicom import WsiDicom  # type: ignore[import-untyped]

from zsmil_core.shared.entries import Pixels
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.provenance import Box
from zsmil_core.slides.formats import files_of
from zsmil_core.slides.openslide_reader import OpenSlideReader
from zsmil_core.slides.pixel_size import parse_mpp
from zsmil_core.slides.reader import NOT_COLOUR, Reader, padded


def open_dicom(path: Path) -> Reader:
    """Open it with OpenSlide, as QuPath does, or with wsidicom if OpenSlide does not know its kind of pixels."""
    headers = {file: dcmread(file, stop_before_pixels=True) for file in files_of(path)}
    images = {file: header for file, header in headers.items() if "TotalPixelMatrixColumns" in header}
    if not images:
        raise SlideError("it is DICOM, but no whole-slide image. Give the files that the slide scanner wrote.")
    if (count := len({header.SeriesInstanceUID for header in images.values()})) > 1:
        raise SlideError(f"the folder holds {count} DICOM slides. Give each a folder of its own.")
    largest = max(images, key=lambda file: images[file].TotalPixelMatrixColumns)
    if (images[largest].SamplesPerPixel, images[largest].BitsAllocated) != (3, 8):
        raise SlideError(NOT_COLOUR)
    try:
        return OpenSlideReader(largest)
    except OpenSlideError:
        return _WsiDicomReader(list(images))


class _WsiDicomReader(Reader):
    def __init__(self, files: list[Path]) -> None:
        self._slide = WsiDicom.open(files)
        self._levels = list(self._slide.pyramid.levels)
        self.width, self.height = self._slide.size.to_tuple()
        self.bounds = Box(0, 0, self.width, self.height)
        self.downsamples = tuple(2.0 ** (level.level - self._levels[0].level) for level in self._levels)
        self.stated_mpp = parse_mpp(self._slide.mpp.width, self._slide.mpp.height)

    def close(self) -> None:
        self._slide.close()

    def region(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        stored = self._levels[level]

        def read(part: Box) -> Pixels:
            return np.asarray(self._slide.read_region((part.x, part.y), stored.level, (part.width, part.height)))

        return padded(Box(x, y, width, height), stored.size.to_tuple(), read)
