"""Slides that only OpenSlide lays out correctly."""

from pathlib import Path

import numpy as np
from openslide import OpenSlide, OpenSlideError

from zsmil_core.shared.entries import Pixels
from zsmil_core.shared.errors import SlideError, cause_of
from zsmil_core.shared.provenance import Box
from zsmil_core.slides.pixel_size import parse_mpp
from zsmil_core.slides.reader import Reader, on_white


class OpenSlideReader(Reader):
    def __init__(self, path: Path) -> None:
        self._slide = OpenSlide(path)
        properties = self._slide.properties
        self.width, self.height = self._slide.dimensions
        whole = {"x": 0, "y": 0, "width": self.width, "height": self.height}
        self.bounds = Box(*(int(properties.get(f"openslide.bounds-{key}", value)) for key, value in whole.items()))
        self.downsamples = tuple(self._slide.level_downsamples)
        self.stated_mpp = parse_mpp(properties.get("openslide.mpp-x"), properties.get("openslide.mpp-y"))

    def close(self) -> None:
        self._slide.close()

    def region(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        step = self.downsamples[level]
        try:
            pixels = self._slide.read_region((round(x * step), round(y * step)), level, (width, height))
        except OpenSlideError as error:
            raise SlideError(f"a part of it is damaged ({cause_of(error)}). Copy the slide again.") from error
        return on_white(np.asarray(pixels))
