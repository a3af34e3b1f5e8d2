"""Decoding the stored tiles of one TIFF level, each once for all the boxes that it touches."""

import math
from collections import defaultdict

import cv2
import numpy as np
import simplejpeg
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffPage

from zsmil_core.shared.entries import Ints, Pixels
from zsmil_core.shared.errors import SlideError, cause_of
from zsmil_core.slides.limits import check_piece
from zsmil_core.slides.reader import WHITE, decoded_once, on_white
from zsmil_core.slides.remote import RemoteFile

_START, _END = b"\xff\xd8", b"\xff\xd9"
_RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
"""Aperio stores RGB JPEGs with no marker that says so, and libjpeg would take them for YCbCr."""
_PLAIN_ROWS = 32
_J2K_CHROMA_STEP = 46
"""Where a JPEG 2000 codestream gives the horizontal subsampling of its second component."""
_LARGE_PX = 4096 * 4096
"""A stored piece of this size serves many blocks, so it is worth keeping."""

_Window = tuple[slice, slice]


class StoredTiles:
    """A level whose tiles, or strips, hold colour pixels, whole or a plane at a time."""

    def __init__(self, page: TiffPage, remote: RemoteFile | None = None) -> None:
        self._page, self._remote = page, remote
        self._is_plain = not page.is_tiled and page.is_final and page.planarconfig == PLANARCONFIG.CONTIG
        if self._is_plain:  # any rows can be read, however the file groups them
            self._cell_height, self._cell_width = _PLAIN_ROWS, page.imagewidth
        elif page.is_tiled:
            self._cell_height, self._cell_width = page.tilelength, page.tilewidth
        else:
            self._cell_height, self._cell_width = page.rowsperstrip, page.imagewidth
        check_piece(self._cell_width, self._cell_height)
        self._columns = math.ceil(page.imagewidth / self._cell_width)
        self._planes = page.samplesperpixel if page.planarconfig == PLANARCONFIG.SEPARATE else 1
        self._is_jpeg = page.compression == COMPRESSION.JPEG and page.samplesperpixel == 3 and self._planes == 1
        marker = _RGB_MARKER if page.photometric == PHOTOMETRIC.RGB else b""
        self._jpeg_start = _START + marker + (page.jpegtables or b"")[2:-2]
        self._cells = self._columns * math.ceil(page.imagelength / self._cell_height)
        listed = min(len(page.dataoffsets), len(page.databytecounts))
        if listed < self._cells * self._planes and not self._is_plain:
            raise SlideError("its list of tiles is damaged. Copy or download it again.")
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
        is_large = self._cell_width * self._cell_height >= _LARGE_PX
        if self._remote and not is_large:
            self._remote.fetch(self._span(n + plane * self._cells) for n in pieces for plane in range(self._planes))
        for index in sorted(pieces):
            cell = decoded_once(self._cell, index, shrink) if is_large else self._cell(index, shrink)
            for piece, window in pieces[index]:
                piece[:] = cell[window]

    def _cell(self, index: int, shrink: int) -> Pixels:
        """Return one stored tile as RGB. It is white if the scanner left it out."""
        row, column = divmod(index, self._columns)
        height = min(self._cell_height, self._page.imagelength - row * self._cell_height)
        width = min(self._cell_width, self._page.imagewidth - column * self._cell_width)
        shape = -(-height // shrink), -(-width // shrink)
        try:
            planes = [self._read(index + plane * self._cells, shrink) for plane in range(self._planes)]
            if len(stored := [plane for plane in planes if plane is not None]) < self._planes:
                return np.broadcast_to(np.uint8(WHITE), (*shape, 3))
            pixels = stored[0] if self._planes == 1 else np.dstack(stored)
            if pixels.shape[0] < shape[0] or pixels.shape[1] < shape[1] or pixels.shape[2] < 3:
                raise ValueError("it has too few pixels")
        except (ValueError, RuntimeError, IndexError, MemoryError) as error:
            raise SlideError(f"stored tile {index} is damaged ({cause_of(error)}). Copy the slide again.") from error
        if self._page.extrasamples == (EXTRASAMPLE.ASSOCALPHA,) and pixels.shape[2] == 4:
            return np.asarray(cv2.add(pixels[..., :3], np.repeat(WHITE - pixels[..., 3:], 3, axis=2)), np.uint8)
        return on_white(pixels)

    def _span(self, index: int) -> tuple[int, int]:
        """Return a stored tile's offset and length in the file. One that was left out has no length."""
        page = self._page
        if self._is_plain:
            size = _PLAIN_ROWS * page.imagewidth * page.samplesperpixel
            return page.dataoffsets[0] + index * size, min(size, page.nbytes - index * size)
        return page.dataoffsets[index], page.databytecounts[index] if page.dataoffsets[index] else 0

    def _read(self, index: int, shrink: int) -> Pixels | None:
        page, file, (offset, size) = self._page, self._page.parent.filehandle, self._span(index)
        if not size:
            return None
        file.seek(offset)
        data = file.read(size)
        if self._is_plain:
            return np.frombuffer(data, np.uint8).reshape(-1, page.imagewidth, page.samplesperpixel)
        return self._decode_jpeg(data, shrink) if self._is_jpeg else self._decode_other(data, index)

    def _decode_jpeg(self, data: bytes, shrink: int) -> Pixels:
        # An NDPI level is one huge JPEG. tifffile cuts it after each restart marker, and gives the pieces a header.
        header = self._page.jpegheader
        data = header + data[:-2] + _END if header else self._jpeg_start + data[2:]
        height, width = simplejpeg.decode_jpeg_header(data)[:2]
        if height * width > max(_LARGE_PX, 2 * self._cell_height * self._cell_width):
            raise ValueError(f"it claims {width} × {height} px")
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
