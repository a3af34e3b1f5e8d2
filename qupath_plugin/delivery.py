"""One run's results on their way into a project."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from qupath_plugin.builders import read_builder
from qupath_plugin.image_data import ImageData
from qupath_plugin.java import QuPath
from qupath_plugin.project_file import Image, read_project, set_our_metadata, state_of
from qupath_plugin.tiles import put_heatmap, remove_heatmap
from zsmil_core.results.heatmap import PREFIX
from zsmil_core.results.sinks import Drawn
from zsmil_core.shared.entries import Entry, Failure
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.files import write_whole
from zsmil_core.shared.prediction import Result

MANIFEST, MANIFEST_VERSION = "qupath.json", 1
"""What the menu script needs to load the results, with QuPath as the only writer."""


class Delivery:
    """Writes each heatmap as it comes, and the calls at the end. Without `qupath`, it writes only the manifest."""

    def __init__(self, project: Path, images: Mapping[str, Image], task: str, out: Path, qupath: QuPath | None) -> None:
        self._project, self._images, self._out, self._qupath = project, images, out, qupath
        self._prefix = f"{PREFIX}{task}: "
        self._records: dict[int, dict[str, Any]] = {}
        self._state: object = None
        self._now: dict[int, Image] = {}

    def deliver(self, entry: Entry, outcome: Result | Failure, drawn: Drawn | None) -> None:
        image = self._images[entry.id]
        self._record(image, outcome, drawn)
        if self._qupath is None:
            return
        try:
            data = ImageData(self._project.parent, self._as_it_is_now(image, must_match=drawn is not None))
            if drawn:
                put_heatmap(self._qupath, data, drawn.heatmap, drawn.key)
            else:
                remove_heatmap(self._qupath, data)
        except SlideError as error:
            if isinstance(outcome, Result):
                self._record(image, Failure(entry.id, str(error)), None)
            raise

    def write_calls(self) -> None:
        if self._qupath:
            calls = {number: record["metadata"] for number, record in self._records.items()}
            set_our_metadata(self._project, self._prefix, calls)

    def write_manifest(self) -> None:
        manifest = {"format_version": MANIFEST_VERSION, "prefix": self._prefix, "images": list(self._records.values())}
        write_whole(self._out / MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)))

    def _record(self, image: Image, outcome: Result | Failure, drawn: Drawn | None) -> None:
        if isinstance(outcome, Failure):
            values = {"error": outcome.reason}
        else:
            values = {
                "call": outcome.prediction,
                **{f"p {name}": f"{p:.6f}" for name, p in outcome.probabilities.items()},
            }
        size = image.builder.get("metadata") or {}
        self._records[image.entry_id] = {
            "entry": str(image.entry_id),
            "name": image.name,
            "width": size.get("width"),
            "height": size.get("height"),
            "metadata": {self._prefix + key: value for key, value in values.items()},
            "heatmap": Path(os.path.relpath(drawn.file, self._out)).as_posix() if drawn else None,
            "key": drawn.key if drawn else None,
        }

    def _as_it_is_now(self, image: Image, *, must_match: bool) -> Image:
        """A run is long, and the project may have been edited since it was read."""
        if (state := state_of(self._project)) != self._state:
            self._state, self._now = state, {one.entry_id: one for one in read_project(self._project).images}
        now = self._now.get(image.entry_id)
        if now is None or (must_match and read_builder(now.builder) != read_builder(image.builder)):
            raise SlideError(
                "it was removed from the project, or its file or pixel size changed, meanwhile. Run again."
            )
        return now
