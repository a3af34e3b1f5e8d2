"""A QuPath project: the source of a cohort, and a sink for its results."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from qupath_plugin.delivery import MANIFEST, Delivery
from qupath_plugin.entries import entries_of
from qupath_plugin.image_data import UNCLASSIFIED, ImageData
from qupath_plugin.java import NoQuPathError, QuPath, release_of, start_qupath
from qupath_plugin.locating import Locator
from qupath_plugin.menu_script import remove_script
from qupath_plugin.project_file import Image, find_project, read_project, set_our_metadata
from qupath_plugin.tiles import remove_heatmap
from zsmil_core.cohort.folders import check_ids
from zsmil_core.results.heatmap import PREFIX
from zsmil_core.results.sinks import Deliver
from zsmil_core.results.suggestions import Suggestion
from zsmil_core.shared.entries import Cohort, Entry, Failure, Region
from zsmil_core.shared.errors import RefusedError, SlideError
from zsmil_core.shared.events import Notice, OnEvent, Progress, counted, log_event, some_of
from zsmil_core.shared.prediction import Predictor

NEXT_MARK, AUDIT_MARK = f"{PREFIX}label next", f"{PREFIX}label for audit"


class Project:
    """`source` is a .qpproj file or its folder. `slides` is where to look first for its slides.

    With `use_qupath=False`, or where no QuPath is installed, no Java is started and the project is only read.
    """

    def __init__(self, source: str | Path, *, slides: str | Path | None = None, use_qupath: bool = True) -> None:
        path = find_project(Path(source))
        if path is None:
            raise RefusedError(f"{source} is not a QuPath project. Give its .qpproj file or its folder.")
        self.path, self._use_qupath = path.absolute(), use_qupath
        self.default_out = self.path.parent / "zsmil"
        self._contents = read_project(self.path)
        self._locator = Locator(self.path, self._contents.uri, Path(slides) if slides else None)
        self._images: dict[str, Image] = {}

    def cohort(self) -> Cohort:
        """Return the images as entries, for `zsmil_core.read_cohort`."""
        images = self._contents.images
        entries = entries_of(images, self._locator)
        if not entries:
            raise RefusedError(f"{self.path} has no images. Add slides to it in QuPath.")
        check_ids(entries.values())
        self._images = {entries[image.entry_id].id: image for image in images}
        if all(entry.fault for entry in entries.values()):
            first = next(iter(entries.values()))
            raise RefusedError(f"No image of {self.path} can be used. {first.name}: {first.fault}")
        return Cohort(tuple(entries.values()), self.default_out, read_regions=self._read_regions)

    @cached_property
    def qupath(self) -> QuPath | str:
        """The running QuPath, or why there is none to use."""
        if not self._use_qupath:
            return "--no-qupath was given."
        try:
            qupath = start_qupath()
        except NoQuPathError as error:
            return str(error)
        if release_of(qupath.version) < release_of(self._contents.version):
            return f"It is from QuPath {self._contents.version}, but the one found is {qupath.version}. Update that."
        return qupath

    @cached_property
    def writer(self) -> QuPath | str:
        """The QuPath to write with, or why the project is only read."""
        if isinstance(self.qupath, QuPath) and not self._is_writable():
            return "It is read-only."
        return self.qupath

    def prepare_to_write(self) -> None:
        """Start what writing will need, so that it is ready when the results are."""
        if isinstance(self.writer, QuPath):
            self.writer.heatmaps  # noqa: B018

    @contextmanager
    def opened(self, head: Predictor, out: Path, on_event: OnEvent) -> Iterator[Deliver]:
        """Receive one run's results. If the run is stopped, the images that got a heatmap still get their call."""
        writer = self.writer if isinstance(self.writer, QuPath) else None
        delivery = Delivery(self.path, self._images, head, out, writer)
        (out / MANIFEST).unlink(missing_ok=True)
        try:
            yield delivery.deliver
            delivery.write_manifest()
        finally:
            delivery.write_calls()
            if left := delivery.left_behind():
                text = f"The results of an earlier head stay on {counted(len(left), 'image')}: {some_of(left)}."
                on_event(Notice(f"{text} Run on all images to renew them.", warning=True))

    def mark(self, suggestions: Sequence[Suggestion]) -> bool:
        """Put these in the place of the earlier marks, as metadata. Return False if the project is only to be read."""
        if not self._use_qupath or not self._is_writable():
            return False
        marks: dict[int, dict[str, str]] = {image.entry_id: {} for image in self._contents.images}
        key = AUDIT_MARK if any(one.chosen == "random" for one in suggestions) else NEXT_MARK
        for rank, one in enumerate(suggestions, 1):
            where = f"; look at x {one.region.x}, y {one.region.y}" if one.region else ""
            marks[self._images[one.slide_id].entry_id] = {key: f"{rank:02d}: {one.reason}{where}"}
        set_our_metadata(self.path, key, marks)
        return True

    def _is_writable(self) -> bool:
        return all(os.access(path, os.W_OK) for path in (self.path, self.path.parent))

    def clear(self, on_event: OnEvent = log_event) -> tuple[int, list[Failure]]:
        """Remove our tiles, metadata and script. Return how many images had tiles, and those that failed."""
        if not isinstance(self.writer, QuPath):
            raise RefusedError(f"{self.path} cannot be cleared. {self.writer}")
        images, cleared, failures = self._contents.images, 0, []
        for number, image in enumerate(images, 1):
            try:
                cleared += remove_heatmap(self.writer, ImageData(self.path.parent, image))
            except SlideError as error:
                failures.append(Failure(image.name, f"{image.name}: {error}"))
            on_event(Progress("Clearing", number, len(images), "images"))
        set_our_metadata(self.path, PREFIX, {image.entry_id: {} for image in images})
        remove_script(self.path.parent)
        return cleared, failures

    def _read_regions(self, entry: Entry) -> tuple[Region, ...]:
        data = ImageData(self.path.parent, self._images[entry.id])
        counts = data.annotation_counts()
        if entry.regions is not None:  # an export counts, but what it lacks is not skipped in silence
            lacking = Counter(counts) - Counter(": ".join(region.names) for region in entry.regions)
            del lacking[UNCLASSIFIED]
            return entry.regions + _unread(lacking, "saved in the project, but not in the image's export")
        if not data.exists() or (counts == {} and data.summary_is_current()):
            return ()
        if isinstance(self.qupath, QuPath):
            return data.read_regions(self.qupath)
        why = "cannot be read without QuPath; export them as GeoJSON and give --annotations DIR"
        return _unread({"any annotations": 1} if counts is None else counts, why)


def _unread(counts: Mapping[str, int], why: str) -> tuple[Region, ...]:
    return tuple(
        Region(() if name == UNCLASSIFIED else tuple(name.split(": ")), None, why_unused=why)
        for name in Counter(counts).elements()
    )
