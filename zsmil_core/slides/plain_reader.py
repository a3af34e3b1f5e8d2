"""PNG and JPEG files as slides."""

from pathlib import Path

import imagecodecs
import numpy as np
import simplejpeg
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from zsmil_core.shared.entries import Pixels
from zsmil_core.shared.errors import SlideError, cause_of
from zsmil_core.shared.provenance import Box
from zsmil_core.slides.limits import check_piece
from zsmil_core.slides.pixel_size import parse_mpp
from zsmil_core.slides.reader import NOT_COLOUR, Reader, decoded_once, padded

_MICRONS_IN_AN_INCH = 25400


class PlainReader(Reader):
    """Decodes the whole picture when a part of it is first asked for. As in QuPath, no EXIF rotation is applied."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            self._is_png = file.peek(4).startswith(b"\x89PNG")
            header = (PngImageFile if self._is_png else JpegImageFile)(file)  # Image.open has a lower limit of its own
        if header.mode not in ("RGB", "RGBA", "P"):
            raise SlideError(NOT_COLOUR)
        self.width, self.height = header.size
        check_piece(self.width, self.height)
        self.bounds, self.downsamples = Box(0, 0, self.width, self.height), (1.0,)
        dpi = parse_mpp(*header.info.get("dpi", (0, 0)))
        self.stated_mpp = dpi and (_MICRONS_IN_AN_INCH / dpi[0], _MICRONS_IN_AN_INCH / dpi[1])

    def close(self) -> None:
        decoded_once.cache_clear()

    def region(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        whole = decoded_once(self._decode)
        box, size = Box(x, y, width, height), (self.width, self.height)
        return padded(box, size, lambda part: whole[part.y : part.y + part.height, part.x : part.x + part.width])

    def _decode(self) -> Pixels:
        try:
            pixels = (imagecodecs.png_decode if self._is_png else simplejpeg.decode_jpeg)(self._path.read_bytes())
        except (ValueError, RuntimeError) as error:
            raise SlideError(f"the picture is damaged ({cause_of(error)}). Copy it again.") from error
        return np.asarray(pixels >> 8 if pixels.dtype == np.uint16 else pixels, np.uint8)
