"""Slides or feature files in a folder, as entries."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from zsmil_core.shared.entries import Cohort, Entry, FeatureFile, Slide
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import Notice, counted, some_of
from zsmil_core.shared.names import name_key
from zsmil_core.slides.formats import EXTENSIONS, data_folder, is_dicom, is_hidden, slide_id

_PICTURES = (".png", ".jpg", ".jpeg", ".jp2", ".bmp", ".vms", ".vmu", ".zip")
"""Files that a user may have meant as slides."""


def read_folder(source: Path) -> Cohort:
    """Return the slides under a folder, or one slide; where there is none, the feature files."""
    if not source.exists():
        raise RefusedError(f"{source} does not exist. Give a slide, a folder of slides or a folder of features.")
    files = list(files_under(source)) if source.is_dir() else [source]
    if source.suffix == ".qpproj":
        raise RefusedError(f"{source} is a QuPath project. Open it with qupath_plugin.Project, and give its cohort.")
    entries = list(_slides(files)) or [Entry(f.stem, FeatureFile(f)) for f in files if f.suffix.lower() == ".h5"]
    if not entries:
        raise RefusedError(f"No slides or feature files in {source}. Slides end in {', '.join(EXTENSIONS)}.")
    check_ids(entries)
    passed = [file.name for file in files if file.suffix.lower() in _PICTURES]
    text = f"{counted(len(passed), 'file')} in no slide format passed over: {some_of(passed)}."
    whole = Path(os.path.abspath(source))  # noqa: PTH100  (resolve() would follow a link to the slides' own disk)
    name = whole.name if source.is_dir() else entries[0].id
    return Cohort(
        tuple(sorted(entries, key=lambda entry: entry.id)),
        default_out=whole.parent / f"{name}-zsmil",
        notices=(Notice(text, warning=True),) if passed else (),
    )


def check_ids(entries: Iterable[Entry]) -> None:
    """Refuse ids that would share an output file, on any file system."""
    seen: dict[str, Entry] = {}
    for entry in entries:
        if any("\ud800" <= character <= "\udfff" for character in entry.id):
            raise RefusedError(f"The name of {str(entry.source.path)!a} is not valid UTF-8. Rename it.")
        if len(entry.id.encode()) > 240:
            raise RefusedError(f"The name of {entry.source.path} is too long to name its results after. Shorten it.")
        if (first := seen.setdefault(name_key(entry.id), entry)) is not entry:
            raise RefusedError(f"{first.source.path} and {entry.source.path} would both be {entry.id!r}. Rename one.")


def files_under(source: Path) -> Iterator[Path]:
    """Yield every file that is not hidden or a part of a MIRAX slide, following links."""

    def refuse(error: OSError) -> None:
        raise RefusedError(f"{error.filename} cannot be listed: {error.strerror}. Give a folder that can be read.")

    visited = {source.resolve()}
    for parent, folders, names in os.walk(source, onerror=refuse, followlinks=True):
        files = [Path(parent, name) for name in sorted(names) if not is_hidden(name)]
        yield from files
        visited |= {folder.resolve() for file in files if (folder := data_folder(file))}
        listed, folders[:] = sorted(folders), []
        for name in listed:
            if not is_hidden(name) and (real := Path(parent, name).resolve()) not in visited:
                visited.add(real)
                folders.append(name)


def _slides(files: list[Path]) -> Iterator[Entry]:
    dicom: dict[Path, list[Path]] = {}
    for file in files:
        if is_dicom(file):
            dicom.setdefault(file.parent, []).append(file)
        elif name := slide_id(file.name):
            yield Entry(name, Slide(file))
    for folder, parts in dicom.items():
        yield Entry(parts[0].stem, Slide(parts[0])) if len(parts) == 1 else Entry(folder.resolve().name, Slide(folder))
