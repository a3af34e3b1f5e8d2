"""A project's images as entries."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qupath_plugin.builders import innermost_uri, read_builder
from qupath_plugin.locating import Locator, recorded_path
from qupath_plugin.project_file import Image
from zsmil_core.results.heatmap import PREFIX
from zsmil_core.shared.entries import Entry, Slide
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.names import name_key
from zsmil_core.slides.formats import is_ome, slide_id


def entries_of(images: Sequence[Image], locator: Locator) -> dict[int, Entry]:
    """Return each image's entry by its number in the project. One that cannot be mapped or found has a `fault`."""
    entries = {}
    recorded: dict[object, set[str]] = {}
    for image, entry_id in zip(images, _ids(images), strict=True):
        metadata = {key: value for key, value in image.metadata.items() if value and not key.startswith(PREFIX)}
        uri = innermost_uri(image.builder)
        entry = Entry(
            entry_id,
            Slide(Path(recorded_path(uri))),
            metadata=metadata,
            name=image.name or entry_id,
            alias=f"zsmil-entry-{image.entry_id}",
        )
        try:
            built, path = read_builder(image.builder), locator.find(uri)
        except SlideError as error:
            entries[image.entry_id] = replace(entry, fault=str(error))
            continue
        recorded.setdefault(path, set()).add(str(recorded_path(uri)))
        # In other formats, Bio-Formats numbers the series in its own way. The view checks that ours has the same size.
        slide = Slide(path, mpp=built.mpp, series=built.series if is_ome(path.name) else 0)
        entries[image.entry_id] = replace(entry, source=slide, view=built.view)
    for number, entry in entries.items():
        if len(places := recorded.get(entry.source.path, ())) > 1 and not entry.fault:
            fault = (
                f"{entry.source.path} would stand for both {' and '.join(sorted(places))}. Update the URIs in QuPath."
            )
            entries[number] = replace(entry, fault=fault)
    return entries


def _ids(images: Sequence[Image]) -> list[str]:
    """Return each file's name less its extension, with the image's number where that would not be unique."""
    files = [recorded_path(innermost_uri(image.builder)) for image in images]
    names = [re.sub(r'[\x00-\x1f<>:"/\\|?*]|^\.', "_", slide_id(f.name) or f.stem) or "image" for f in files]
    counts = Counter(map(name_key, names))
    return [
        name if counts[name_key(name)] == 1 else f"{name} (image {image.entry_id})"
        for name, image in zip(names, images, strict=True)
    ]
