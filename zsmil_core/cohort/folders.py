"""Slides or feature files in a folder, as entries."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from zsmil_core.cohort.feature_files import feature_entries, is_store
from zsmil_core.cohort.walking import beside_slides, files_under, passed_over
from zsmil_core.shared.entries import Cohort, Entry, FeatureFile, Location, Slide
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import Notice, counted, some_of
from zsmil_core.shared.files import CACHE
from zsmil_core.shared.names import name_key
from zsmil_core.slides.formats import EXTENSIONS, is_dicom, is_picture, picture_slides, slide_id

_NAMELESS = "dicom", "dcm", "images", "wsi"
"""Folders of DICOM files that are named after the folder above."""
_NOT_ON_WINDOWS = re.compile(r'[\x00-\x1f<>:"\\|?*]|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.IGNORECASE)


def read_folder(source: Path, slides: Path | None = None) -> Cohort:
    """Return the slides under a folder, or one slide. Where there is none, or `slides` has them, the feature files."""
    if not source.exists():
        raise RefusedError(f"{source} does not exist. Give a slide, a folder of slides or a folder of features.")
    is_folder = source.is_dir() and not is_store(source)
    files = list(files_under(source)) if is_folder else [source]
    if source.suffix == ".qpproj":
        raise RefusedError(f"{source} is a QuPath project. Open it with qupath_plugin.Project, and give its cohort.")
    entries = [] if slides else list(slide_entries(files))
    if entries:
        notices = beside_slides(files, entries)
    else:
        stored = source / "features" if (source / CACHE).is_dir() else None  # a working folder stands for its features
        entries, others = feature_entries(files)
        entries = entries or (feature_entries(list(files_under(stored)))[0] if stored and stored.is_dir() else [])
        notices = passed_over(others, "with no tile features")
        notices += passed_over(list(filter(is_picture, files)), "taken for thumbnails of features", warning=False)
    if not entries:
        raise RefusedError(
            f"No {'' if slides else 'slides or '}feature files in {source}. Slides end in {', '.join(EXTENSIONS)}; "
            "features end in .h5, .pt or .zarr, and hold a row for each tile."
        )
    if slides:
        entries, notices = _with_slides(entries, slides, notices)
    check_ids(entries)
    whole = Path(os.path.abspath(source))  # noqa: PTH100  (resolve() would follow a link to the slides' own disk)
    name = whole.name if is_folder else entries[0].id
    return Cohort(
        tuple(sorted(entries, key=lambda entry: entry.id)),
        default_out=whole.parent / f"{name}-zsmil",
        notices=notices,
    )


def _with_slides(
    entries: list[Entry], folder: Path, notices: tuple[Notice, ...]
) -> tuple[list[Entry], tuple[Notice, ...]]:
    slides = list(slide_entries(list(files_under(folder)))) if folder.is_dir() else []
    check_ids(slides)
    paths = {name_key(slide.id): Path(str(slide.source.path)) for slide in slides}
    missing = [entry.id for entry in entries if name_key(entry.id) not in paths]
    if len(missing) == len(entries):
        raise RefusedError(f"--slides {folder} holds no slide named as the features are, such as {missing[0]}.")
    if missing:
        notices += (Notice(f"{counted(len(missing), 'slide')} not in {folder}: {some_of(missing)}.", warning=True),)
    return [
        replace(entry, source=replace(entry.source, slide=paths.get(name_key(entry.id))))
        for entry in entries
        if isinstance(entry.source, FeatureFile)
    ], notices


def check_ids(entries: Iterable[Entry]) -> None:
    """Refuse ids that would share an output file, on any file system."""
    seen: dict[str, Entry] = {}
    for entry in entries:
        if any("\ud800" <= character <= "\udfff" for character in entry.id):
            raise RefusedError(f"The name of {str(entry.source.path)!a} is not valid UTF-8. Rename it.")
        if len(entry.id.encode()) > 240:
            raise RefusedError(f"The name of {entry.source.path} is too long to name its results after. Shorten it.")
        if sys.platform == "win32" and _NOT_ON_WINDOWS.search(entry.id):
            raise RefusedError(f"Windows allows no file to be named after {entry.source.path}. Rename it.")
        if (first := seen.setdefault(name_key(entry.id), entry)) is not entry:
            way_out = "Rename one" if isinstance(entry.source, Slide) else "Give the folder of one extraction"
            raise RefusedError(f"{first.source.path} and {entry.source.path} would both be {entry.id!r}. {way_out}.")


def slide_entries(files: Sequence[Location]) -> Iterator[Entry]:
    yield from (Entry(file.stem, Slide(file)) for file in picture_slides(files))
    dicom: dict[Location, list[Location]] = {}
    for file in files:
        if is_dicom(file):
            dicom.setdefault(file.parent, []).append(file)
        elif name := slide_id(file.name):
            yield Entry(name, Slide(file))
    for folder, parts in dicom.items():
        named = folder.resolve().parent if folder.name.lower() in _NAMELESS else folder.resolve()
        yield Entry(parts[0].stem, Slide(parts[0])) if len(parts) == 1 else Entry(named.name, Slide(folder))
