"""A QuPath project: the source of a cohort, and a sink for its results."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from qupath_plugin.delivery import MANIFEST, Delivery
from qupath_plugin.entries import entries_of
from qupath_plugin.image_data import ImageData
from qupath_plugin.java import NoQuPathError, QuPath, release_of, start_qupath
from qupath_plugin.locating import Locator
from qupath_plugin.menu_script import remove_script
from qupath_plugin.project_file import Image, find_project, read_project, set_our_metadata
from qupath_plugin.tiles import remove_heatmap
from zsmil_core.cohort.folders import check_ids
from zsmil_core.results.heatmap import PREFIX
from zsmil_core.results.sinks import Deliver
from zsmil_core.shared.entries import Cohort, Entry, Failure, Region
from zsmil_core.shared.errors import RefusedError, SlideError
from zsmil_core.shared.events import OnEvent, Progress, log_event
from zsmil_core.shared.prediction import HeadInfo


class Project:
    """`source` is a .qpproj file or its folder. `slides` is where to look first for its slides.

    With `use_qupath=False`, or where no QuPath is installed, no Java is started and the project is only read.
    """

    def __init__(self, source: str | Path, *, slides: str | Path | None = None, use_qupath: bool = True) -> None:
        path = find_project(Path(source))
        if path is None:
            raise RefusedError(f"{source} is not a QuPath project. Give its .qpproj file or its folder.")
        self.path, self._use_qupath = path.absolute(), use_qupath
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
        return Cohort(tuple(entries.values()), self.path.parent / "zsmil", read_regions=self._read_regions)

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

    def prepare_to_write(self) -> None:
        """Start what writing will need, so that it is ready when the results are."""
        if isinstance(self.qupath, QuPath):
            self.qupath.heatmaps  # noqa: B018

    @contextmanager
    def opened(self, head: HeadInfo, out: Path) -> Iterator[Deliver]:
        """Receive one run's results. If the run is stopped, the images that got a heatmap still get their call."""
        qupath = self.qupath if isinstance(self.qupath, QuPath) else None
        delivery = Delivery(self.path, self._images, head.task, out, qupath)
        (out / MANIFEST).unlink(missing_ok=True)
        try:
            yield delivery.deliver
            delivery.write_manifest()
        finally:
            delivery.write_calls()

    def clear(self, on_event: OnEvent = log_event) -> tuple[int, list[Failure]]:
        """Remove our tiles, metadata and script. Return how many images had tiles, and those that failed."""
        if not isinstance(self.qupath, QuPath):
            raise RefusedError(f"Removing heatmaps needs QuPath. {self.qupath} The menu script can remove them too.")
        images, cleared, failures = self._contents.images, 0, []
        for number, image in enumerate(images, 1):
            try:
                cleared += remove_heatmap(self.qupath, ImageData(self.path.parent, image))
            except SlideError as error:
                failures.append(Failure(image.name, f"{image.name}: {error}"))
            on_event(Progress("Clearing", number, len(images), "images"))
        set_our_metadata(self.path, PREFIX, {image.entry_id: {} for image in images})
        remove_script(self.path.parent)
        return cleared, failures

    def _read_regions(self, entry: Entry) -> tuple[Region, ...]:
        data = ImageData(self.path.parent, self._images[entry.id])
        if not data.exists() or ((counts := data.annotation_counts()) == {} and data.summary_is_current()):
            return ()
        if isinstance(self.qupath, QuPath):
            return data.read_regions(self.qupath)
        why = "cannot be read without QuPath; export them as GeoJSON and give --annotations DIR"
        return tuple(
            Region(() if name == "Unclassified" else tuple(name.split(": ")), None, why_unused=why)
            for name, count in ({"any annotations": 1} if counts is None else counts).items()
            for _ in range(count)
        )
