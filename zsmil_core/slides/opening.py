"""Choosing the reader for a file."""

from contextlib import closing, suppress
from pathlib import Path

from openslide import OpenSlide, OpenSlideError

from zsmil_core.shared.errors import SlideError, cause_of
from zsmil_core.slides.formats import UNSUPPORTED
from zsmil_core.slides.openslide_reader import OpenSlideReader
from zsmil_core.slides.pixel_size import is_believable
from zsmil_core.slides.reader import Reader
from zsmil_core.slides.tiff_reader import TiffReader

_PLAIN_TIFFS = (None, "aperio", "generic-tiff", "hamamatsu", "philips")
"""OpenSlide's names for files whose pages are the picture as it stands. Ventana and Trestle tiles overlap, and Leica
places its images on a canvas: read as plain TIFF, they come out shifted with no error."""


def open_slide(path: Path, series: int | None = None) -> Reader:
    """Open a slide with tiffslide, or with OpenSlide if tiffslide cannot. Raises `SlideError`."""
    if path.suffix.lower() in UNSUPPORTED:
        raise SlideError(f"{path.suffix} files are not supported. Convert it to OME-TIFF, for example with QuPath.")
    vendor = "dicom" if path.is_dir() else OpenSlide.detect_format(path)
    if vendor not in _PLAIN_TIFFS:
        return _with_openslide(path)
    try:
        reader = TiffReader(path, series)
    except SlideError:
        raise
    except Exception as error:  # on a malformed file, tifffile raises whatever the fault happens to cause
        if vendor is None or series:
            raise _unreadable(error) from error
        return _with_openslide(path)
    if vendor and not is_believable(reader.stated_mpp):
        with suppress(OpenSlideError), closing(OpenSlideReader(path)) as other:
            reader.stated_mpp = other.stated_mpp or reader.stated_mpp
    return reader


def _with_openslide(path: Path) -> Reader:
    try:
        return OpenSlideReader(path)
    except OpenSlideError as error:
        raise _unreadable(error) from error


def _unreadable(error: Exception) -> SlideError:
    return SlideError(
        f"it cannot be opened as a slide ({cause_of(error)}). If the file is whole, convert it to OME-TIFF."
    )
