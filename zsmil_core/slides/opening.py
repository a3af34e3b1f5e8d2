"""Choosing the reader for a file."""

import shlex
import stat
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from openslide import OpenSlide, OpenSlideError
from tifffile import TiffFile

from zsmil_core.shared.entries import Location
from zsmil_core.shared.errors import SlideError, cause_of
from zsmil_core.slides.formats import FOR_QUPATH, REMOTE, UNSUPPORTED, data_folder, is_dicom, is_picture
from zsmil_core.slides.openslide_reader import OpenSlideReader
from zsmil_core.slides.pixel_size import is_believable
from zsmil_core.slides.plain_reader import PlainReader
from zsmil_core.slides.reader import Reader
from zsmil_core.slides.remote import RemoteFile
from zsmil_core.slides.tiff_reader import TiffReader

if TYPE_CHECKING:
    from upath import UPath

_PLAIN_TIFFS = (None, "aperio", "generic-tiff", "hamamatsu", "philips")
"""OpenSlide's names for files whose pages are the picture as it stands. Ventana and Trestle tiles overlap, and Leica
places its images on a canvas: read as plain TIFF, they come out shifted with no error."""
_NEEDS_A_FILE = "{} can only be read from a local file. Copy it to a disk, and give that."


def open_slide(path: Location, series: int | None = None) -> Reader:
    """Return the reader that suits the file. Raises `SlideError`."""
    if path.suffix.lower() in UNSUPPORTED:
        raise SlideError(f"{path.suffix[1:].upper()} files cannot be read. {_how_to_convert(path)}")
    try:
        return _open(path, series) if isinstance(path, Path) else _open_remote(path, series)
    except SlideError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise SlideError(f"it cannot be reached ({cause_of(error)}). Check its disk, link and permissions.") from error
    except Exception as error:  # on a malformed file, the libraries raise whatever the fault happens to cause
        raise SlideError(
            f"it cannot be opened as a slide ({cause_of(error)}). If the file is whole, convert it to OME-TIFF."
        ) from error


def _open(path: Path, series: int | None) -> Reader:
    if stat.S_ISFIFO(path.stat().st_mode):
        raise SlideError("it is a pipe. Save the slide as a file, and give that.")
    if path.is_dir() or is_dicom(path):
        from zsmil_core.slides.dicom import open_dicom  # slow to import

        return open_dicom(path)
    if is_picture(path):
        return PlainReader(path)
    if (folder := data_folder(path)) and not folder.is_dir():
        raise SlideError(f"its pixels are in the folder {folder.name}, which is not beside it. Copy that too.")
    vendor = OpenSlide.detect_format(path)
    return _open_tiff(path, series, vendor) if vendor in _PLAIN_TIFFS else OpenSlideReader(path)


def _open_tiff(path: Path, series: int | None, vendor: str | None) -> Reader:
    """Open it with tiffslide, or with OpenSlide if tiffslide cannot."""
    try:
        reader = TiffReader(path, series)
    except Exception as error:
        if isinstance(error, SlideError) or vendor is None or series:
            raise
        return OpenSlideReader(path)
    if vendor and not is_believable(reader.stated_mpp):
        with suppress(OpenSlideError), closing(OpenSlideReader(path)) as other:
            reader.stated_mpp = other.stated_mpp or reader.stated_mpp
    return reader


def _open_remote(path: "UPath", series: int | None) -> Reader:
    """OpenSlide takes only paths, so whatever needs it is refused."""
    if not path.name.lower().endswith(REMOTE):
        raise SlideError(_NEEDS_A_FILE.format("this format"))
    file = RemoteFile(path)
    try:
        if vendor := _vendor_of_odd_layout(file):
            raise SlideError(_NEEDS_A_FILE.format(f"a {vendor} slide"))
        file.seek(0)
        return TiffReader(file, series)
    except NotImplementedError as error:
        raise SlideError(_NEEDS_A_FILE.format("this kind of TIFF")) from error
    finally:
        if file.fault:
            raise file.fault


def _vendor_of_odd_layout(file: RemoteFile) -> str | None:
    """Tell them by what OpenSlide looks for, whatever the file's extension."""
    with TiffFile(file) as tiff:  # type: ignore[arg-type]
        page = tiff.pages.first
        signs = {
            "Leica SCN": "leica-microsystems.com/scn" in page.description,
            "Ventana": "iScan" in str(page.tags.valueof("XMP", "")),
            "Trestle": page.software.startswith("MedScan"),
        }
    return next((vendor for vendor, is_there in signs.items() if is_there), None)


def _how_to_convert(path: Location) -> str:
    if path.suffix.lower() not in FOR_QUPATH:
        return "Export it as SVS or TIFF with the scanner's software, and put that in its place."
    command = shlex.join(["QuPath", "convert-ome", str(path), str(path.with_suffix(".ome.tif"))])
    return (
        f"Convert it with `{command}`, and move the original out of the folder. If that gives the label or overview, "
        "choose the scan with --series 1, 2 and so on."
    )
