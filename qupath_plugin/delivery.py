"""One run's results on their way into a project."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from qupath_plugin.builders import innermost_uri, read_builder
from qupath_plugin.image_data import ImageData
from qupath_plugin.java import QuPath
from qupath_plugin.locating import recorded_path
from qupath_plugin.project_file import Image, read_project, set_our_metadata, stamp_if_there
from qupath_plugin.tiles import put_heatmap, remove_heatmap
from zsmil_core.results.heatmap import PREFIX
from zsmil_core.results.sinks import Drawn
from zsmil_core.shared.entries import Entry, Failure
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.files import Stamp, write_whole
from zsmil_core.shared.prediction import Predictor, Result

MANIFEST, MANIFEST_VERSION = "qupath.json", 1
"""What the menu script needs to load the results, with QuPath as the only writer."""


class Delivery:
    """Writes each heatmap as it comes, and the calls at the end. Without `qupath`, it writes only the manifest."""

    def __init__(
        self, project: Path, images: Mapping[str, Image], head: Predictor, out: Path, qupath: QuPath | None
    ) -> None:
        self._project, self._images, self._out, self._qupath = project, images, out, qupath
        self._prefix, self._head = f"{PREFIX}{head.info.task}: ", head.id
        self._records: dict[int, dict[str, Any]] = {}
        self._stamp: Stamp | None = None
        self._now: dict[int, Image] = {}

    def deliver(self, entry: Entry, outcome: Result | Failure, drawn: Drawn | None) -> None:
        image = self._images[entry.id]
        try:
            if self._qupath:
                self._write(self._qupath, image, outcome, drawn)
        except SlideError as error:
            self._record(image, outcome if isinstance(outcome, Failure) else Failure(entry.id, str(error)), None)
            raise
        self._record(image, outcome, drawn)

    def left_behind(self) -> list[str]:
        """Return the images that this run did not call, and that show another head's call for this task."""
        others = [image for image in self._images.values() if image.entry_id not in self._records]
        return [image.name for image in others if self._earlier_head(image)]

    def write_calls(self) -> None:
        if self._qupath:
            calls = {number: record["metadata"] for number, record in self._records.items()}
            set_our_metadata(self._project, self._prefix, calls)

    def write_manifest(self) -> None:
        manifest = {"format_version": MANIFEST_VERSION, "prefix": self._prefix, "head": self._head}
        content = msgspec.json.encode(manifest | {"images": list(self._records.values())})
        write_whole(self._out / MANIFEST, msgspec.json.format(content))

    def _write(self, qupath: QuPath, image: Image, outcome: Result | Failure, drawn: Drawn | None) -> None:
        # A run is long, and the project may have been edited since it was read.
        if (latest := stamp_if_there(self._project)) != self._stamp:
            self._stamp, self._now = latest, {one.entry_id: one for one in read_project(self._project).images}
        now = self._now.get(image.entry_id)
        if now is None or (isinstance(outcome, Result) and read_builder(now.builder) != read_builder(image.builder)):
            raise SlideError(
                "it was removed from the project, or its file or pixel size changed, meanwhile. Run again."
            )
        data = ImageData(self._project.parent, now)
        if drawn:
            put_heatmap(qupath, data, drawn.heatmap, drawn.key)
        elif isinstance(outcome, Failure):
            remove_heatmap(qupath, data)
        elif earlier := self._earlier_head(now):  # another task's heatmap still holds, and stays
            remove_heatmap(qupath, data, of_head=earlier)

    def _earlier_head(self, image: Image) -> str | None:
        return None if (head := image.metadata.get(self._prefix + "head")) == self._head else head

    def _record(self, image: Image, outcome: Result | Failure, drawn: Drawn | None) -> None:
        if isinstance(outcome, Failure):
            values = {"error": outcome.reason}
        else:
            probabilities = {f"p {name}": f"{p:.6f}" for name, p in outcome.probabilities.items()}
            values = {"call": outcome.prediction, **probabilities, "head": self._head}
            values |= {"review": "; ".join(outcome.doubts)} if outcome.needs_review else {}
            values |= {"sample": f"{outcome.tiles} of {outcome.sampled_from} tiles"} if outcome.sampled_from else {}
        about = image.builder.get("metadata") or {}
        self._records[image.entry_id] = {
            "entry": str(image.entry_id),
            "file": recorded_path(innermost_uri(image.builder)).name,
            "width": about.get("width"),
            "height": about.get("height"),
            "pixel_width": about.get("pixelCalibration", {}).get("pixelWidth", {}).get("value"),
            "metadata": {self._prefix + key: value for key, value in values.items()},
            "heatmap": Path(os.path.relpath(drawn.file, self._out)).as_posix() if drawn else None,
            "key": drawn.key if drawn else None,
        }
