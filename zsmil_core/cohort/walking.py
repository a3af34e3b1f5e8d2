"""The files under a folder, and a word on those that are not used."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from zsmil_core.cohort.feature_files import is_store
from zsmil_core.shared.entries import Entry, Location
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import Notice, counted, some_of
from zsmil_core.shared.files import CACHE
from zsmil_core.slides.formats import HDF5, data_folder, is_dicom, is_hidden, is_picture

_OUR_FOLDERS = "features", "heatmaps", "history", "search", "evaluation"
_SIDE_FILES = (
    *(".csv", ".tsv", ".xls", ".xlsx", ".txt", ".md", ".log", ".pdf", ".html", ".xml", ".json", ".geojson", ".yaml"),
    *(".ini", ".db", ".ndpa", ".qpdata", ".npz", *HDF5, ".pt", ".safetensors", ".onnx"),
)
"""What lies beside slides, and nobody takes for one."""


def files_under(source: Path) -> Iterator[Path]:
    """Yield every file, following links, but for hidden ones, a MIRAX slide's parts and zsmil's own results.

    A zarr store is one file.
    """

    def refuse(error: OSError) -> None:
        raise RefusedError(f"{error.filename} cannot be listed: {error.strerror}. Give a folder that can be read.")

    visited = {source.resolve()}
    for parent, folders, names in os.walk(source, onerror=refuse, followlinks=True):
        files = [Path(parent, name) for name in sorted(names) if not is_hidden(name)]
        if broken := [file for file in files if not file.suffix and not file.exists()]:
            raise RefusedError(f"{broken[0]} is a link that leads nowhere. Mount its disk, or remove the link.")
        yield from files
        visited |= {folder.resolve() for file in files if (folder := data_folder(file))}
        listed, folders[:] = sorted(folders), []
        for name in listed:
            if is_hidden(name) or (CACHE in listed and name in _OUR_FOLDERS):
                continue
            if is_store(Path(parent, name)):
                yield Path(parent, name)
            elif (real := Path(parent, name).resolve()) not in visited:
                visited.add(real)
                folders.append(name)


def passed_over(files: Sequence[Location], kind: str, *, warning: bool = True) -> tuple[Notice, ...]:
    text = f"Passed over: {counted(len(files), 'file')} {kind}: {some_of([file.name for file in files])}."
    return (Notice(text, warning=warning),) if files else ()


def beside_slides(files: Sequence[Location], slides: Sequence[Entry]) -> tuple[Notice, ...]:
    """Name whatever a user may have meant as a slide."""
    used = {slide.source.path for slide in slides}
    rest = [f for f in files if f not in used and not is_dicom(f) and f.suffix.lower() not in _SIDE_FILES]
    return (
        *passed_over([f for f in rest if is_picture(f)], "taken for thumbnails"),
        *passed_over(
            [f for f in rest if is_store(f)], "of features (to use those, give the slides' folder as --slides)"
        ),
        *passed_over([f for f in rest if not is_picture(f) and not is_store(f)], "in no slide format"),
    )
