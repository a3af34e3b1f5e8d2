"""Decoding the stored tiles of one TIFF level, each once for all the boxes that it touches."""

import math
from collections import defaultdict

import cv2
import numpy as np
import simplejpeg
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, TiffPage

from zsmil_core.shared.entries import Ints, Pixels
from zsmil_core.shared.errors import SlideError, cause_of
from zsmil_core.slides.reader import WHITE, on_white

_START, _END = b"\xff\xd8", b"\xff\xd9"
_RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
"""Aperio stores RGB JPEGs with no marker that says so, and libjpeg would take them for YCbCr."""
_J2K_CHROMA_STEP = 46
"""Where a JPEG 2000 codestream gives the horizontal subsampling of its second component."""

_Window = tuple[slice, slice]


class StoredTiles:
    """A level whose tiles, or strips, hold colour pixels, whole or a plane at a time."""

    def __init__(self, page: TiffPage) -> None:
        self._page = page
        self._cell_height, self._cell_width = (
            (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
        )
        self._columns = math.ceil(page.imagewidth / self._cell_width)
        self._planes = page.samplesperpixel if page.planarconfig == PLANARCONFIG.SEPARATE else 1
        self._is_jpeg = page.compression == COMPRESSION.JPEG and page.samplesperpixel == 3 and self._planes == 1
        marker = _RGB_MARKER if page.photometric == PHOTOMETRIC.RGB else b""
        self._jpeg_start = _START + marker + (page.jpegtables or b"")[2:-2]
        if np.add(page.dataoffsets, page.databytecounts).max() > page.parent.filehandle.size:
            raise SlideError("the file is cut short. Copy or download it again.")

    @staticmethod
    def accepts(page: TiffPage) -> bool:
        return page.samplesperpixel in (3, 4)

    @property
    def shrinks(self) -> tuple[int, ...]:
        """libjpeg shrinks while it decodes, for less than a full decode costs."""
        factors = (1, 2, 4, 8) if self._is_jpeg else (1,)
        return tuple(n for n in factors if self._cell_width % n == self._cell_height % n == 0)

    def fill(self, shrink: int, corners: Ints, out: Pixels) -> None:
        """Fill `out` [boxes, height, width, 3] from `corners`, which are in the shrunken level's pixels."""
        pieces: dict[int, list[tuple[Pixels, _Window]]] = defaultdict(list)
        level_width, level_height = -(-self._page.imagewidth // shrink), -(-self._page.imagelength // shrink)
        height, width = out.shape[1:3]
        for (x, y), box in zip(corners.tolist(), out, strict=True):
            if min(x, y) < 0 or x + width > level_width or y + height > level_height:
                box[:] = WHITE
            across = _overlaps(x, width, self._cell_width // shrink, level_width)
            for row, box_rows, cell_rows in _overlaps(y, height, self._cell_height // shrink, level_height):
                for column, box_columns, cell_columns in across:
                    pieces[row * self._columns + column].append((box[box_rows, box_columns], (cell_rows, cell_columns)))
        for index in sorted(pieces):
            cell = self._cell(index, shrink)
            for piece, window in pieces[index]:
                piece[:] = WHITE if cell is None else cell[window]

    def _cell(self, index: int, shrink: int) -> Pixels | None:
        stride = len(self._page.dataoffsets) // self._planes
        planes = [self._read(index + plane * stride, shrink) for plane in range(self._planes)]
        if len(stored := [plane for plane in planes if plane is not None]) < self._planes:
            return None
        return on_white(stored[0] if self._planes == 1 else np.dstack(stored))

    def _read(self, index: int, shrink: int) -> Pixels | None:
        """Return one stored tile, or None where the scanner left it out."""
        offset, size = self._page.dataoffsets[index], self._page.databytecounts[index]
        if not offset or not size:
            return None
        file = self._page.parent.filehandle
        file.seek(offset)
        data = file.read(size)
        try:
            return self._decode_jpeg(data, shrink) if self._is_jpeg else self._decode_other(data, index)
        except (ValueError, RuntimeError) as error:
            raise SlideError(f"stored tile {index} is damaged ({cause_of(error)}). Copy the slide again.") from error

    def _decode_jpeg(self, data: bytes, shrink: int) -> Pixels:
        # An NDPI level is one huge JPEG. tifffile cuts it after each restart marker, and gives the pieces a header.
        header = self._page.jpegheader
        data = header + data[:-2] + _END if header else self._jpeg_start + data[2:]
        height, width = simplejpeg.decode_jpeg_header(data)[:2] if shrink > 1 else (0, 0)
        pixels: Pixels = simplejpeg.decode_jpeg(data, min_height=-(-height // shrink), min_width=-(-width // shrink))
        return pixels

    def _decode_other(self, data: bytes, index: int) -> Pixels:
        pixels = np.asarray(self._page.decode(data, index, jpegtables=self._page.jpegtables)[0], np.uint8)[0]
        if self._page.compression == COMPRESSION.APERIO_JP2000_YCBC and data[_J2K_CHROMA_STEP] == 1:
            # The codec converts to RGB only when the colour components are subsampled.
            return np.asarray(cv2.cvtColor(pixels[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB), np.uint8)
        return np.asarray(pixels)


def _overlaps(start: int, length: int, cell: int, limit: int) -> list[tuple[int, slice, slice]]:
    """Along one axis, return each cell that a span touches, with the shared part in the span and in the cell."""
    first, last = max(start, 0), min(start + length, limit)
    found = []
    for number in range(first // cell, (last - 1) // cell + 1) if first < last else ():
        edge = number * cell
        low, high = max(first, edge), min(last, edge + cell)
        found.append((number, slice(low - start, high - start), slice(low - edge, high - edge)))
    return found
