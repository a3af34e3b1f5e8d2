"""Which files are slides, what they are called, and which files hold their pixels."""

from collections.abc import Sequence
from pathlib import Path

from zsmil_core.shared.entries import Location

FOR_QUPATH = (".vsi", ".czi")
UNSUPPORTED = (*FOR_QUPATH, ".isyntax", ".sdpc", ".kfb")
"""Slides that get a row and a reason, so that none is dropped in silence."""

REMOTE = (".ome.tiff", ".ome.tif", ".ome.btf", ".tiff", ".tif", ".btf", ".qptiff", ".svs", ".ndpi")
"""Slides that can be read by byte range, in object storage."""

EXTENSIONS = (*REMOTE, ".scn", ".bif", ".mrxs", ".svslide", ".dcm", *UNSUPPORTED)
PICTURES = (".png", ".jpg", ".jpeg")
HDF5 = (".h5", ".hdf5")
FEATURES = (*HDF5, ".pt", ".zarr")


def slide_id(name: str, *, pictures: bool = False) -> str | None:
    """Return a file name less its slide extension, or None if it has none. PNG and JPEG count only with `pictures`."""
    endings = EXTENSIONS + PICTURES if pictures else EXTENSIONS
    return next((name[: -len(ending)] for ending in endings if name.lower().endswith(ending)), None)


def picture_slides(files: Sequence[Location]) -> list[Location]:
    """Return the PNG and JPEG files that are slides. Beside other slides or features, they are only thumbnails."""
    for file in files:
        if slide_id(file.name) or file.suffix.lower() in FEATURES or ".zarr/" in file.as_posix().lower():
            return []
    return list(filter(is_picture, files))


def is_picture(path: Location) -> bool:
    return path.suffix.lower() in PICTURES


def is_ome(name: str) -> bool:
    return name.lower().endswith(tuple(ending for ending in EXTENSIONS if ending.startswith(".ome.")))


def is_hidden(name: str) -> bool:
    return name.lower().startswith((".", "__macosx", "$recycle.bin", "system volume information", "lost+found"))


def is_dicom(path: Location) -> bool:
    return path.suffix.lower() == ".dcm"


def data_folder(path: Path) -> Path | None:
    """Return the folder in which a MIRAX slide keeps its pixels."""
    return path.with_suffix("") if path.suffix.lower() == ".mrxs" else None


def files_of(path: Path) -> list[Path]:
    """Return the files that make up a slide."""
    if path.is_dir():
        return [file for file in _visible(path) if is_dicom(file)]
    folder = data_folder(path)
    return [path, *(_visible(folder) if folder and folder.is_dir() else [])]


def _visible(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.is_file() and not is_hidden(file.name))
