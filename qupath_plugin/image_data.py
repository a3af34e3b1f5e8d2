"""One image's data.qpdata: checked before it is read, and replaced in one step.

paquo's own save writes in place, and QuPath's project reader takes a damaged file for an empty one, so neither is used.
"""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from qupath_plugin.java import ERROR, QuPath
from qupath_plugin.project_file import (
    ChangedMeanwhileError,
    Image,
    replace_if_unchanged,
    stamp_if_there,
    until_undisturbed,
)
from zsmil_core.cohort.geojson import parse_geojson
from zsmil_core.shared.entries import Region
from zsmil_core.shared.errors import SlideError, cause_of
from zsmil_core.shared.files import write_whole

UNCLASSIFIED = "Unclassified"
_END = b"\x74\x00\x03EOF"


class ImageData:
    def __init__(self, project_folder: Path, image: Image) -> None:
        self._image, self._folder = image, project_folder / "data" / str(image.entry_id)
        self.path, self._summary = self._folder / "data.qpdata", self._folder / "summary.json"

    def exists(self) -> bool:
        """Return whether the image was ever saved. Raises `SlideError` if its data is not whole."""
        backup = self.path.with_name("data.qpdata.bkp")
        try:
            if _is_whole(self.path) if self.path.exists() else not backup.exists():
                return self.path.exists()
        except OSError as error:
            raise SlideError(f"{self.path} cannot be read: {error.strerror}. Check its permissions.") from error
        mend = f"Copy {backup.name} over it" if backup.exists() and _is_whole(backup) else "Restore it from a backup"
        raise SlideError(f"{self.path} is damaged, as after a crash while saving, and was left as it is. {mend}.")

    def annotation_counts(self) -> dict[str, int] | None:
        """Return the annotations of each class as QuPath's summary gives them, without Java.

        The summary does not give the classes of TMA cores.
        """
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            objects = json.loads(self._summary.read_bytes())["hierarchy"]
            cores = objects["objectTypeCounts"].get("TMA cores")
            return ({UNCLASSIFIED: cores} if cores else {}) | dict(objects["annotationClassificationCounts"])
        return None

    def summary_is_current(self) -> bool:
        with suppress(OSError, ValueError, LookupError, TypeError):
            return bool(json.loads(self._summary.read_bytes())["timestamp"] == self.path.stat().st_mtime_ns // 10**6)
        return False

    def read_regions(self, qupath: QuPath) -> tuple[Region, ...]:
        hierarchy = self._load(qupath).getHierarchy()
        grid = hierarchy.getTMAGrid()
        annotations = [*hierarchy.getAnnotationObjects(), *(() if grid is None else grid.getTMACoreList())]
        return parse_geojson("[" + ",".join(str(qupath.gson.toJson(one)) for one in annotations) + "]")

    def change(self, qupath: QuPath, edit: Callable[[Any], bool]) -> bool:
        """Apply `edit` to the data as it is now, and save it if that changed anything."""

        def attempt() -> bool:
            before, data = stamp_if_there(self.path), self._load(qupath)
            if not edit(data):
                return False
            if before and not os.access(self.path, os.W_OK):
                raise PermissionError("it is read-only")
            replace_if_unchanged(self.path, before, lambda partial: _write(qupath, data, partial))
            self._summarise(qupath, data)
            return True

        try:
            return until_undisturbed(attempt)
        except (OSError, ChangedMeanwhileError, qupath.type("java.lang.Throwable")) as error:
            raise SlideError(f"{self.path} could not be saved ({cause_of(error)}), and was left as it is.") from error

    def _load(self, qupath: QuPath) -> Any:
        hierarchy = qupath.type("qupath.lib.objects.hierarchy.PathObjectHierarchy")()
        data_type = qupath.type("qupath.lib.images.ImageData")
        if not self.exists():
            builder_type = qupath.type("qupath.lib.images.servers.ImageServerBuilder$ServerBuilder")
            builder = qupath.gson.fromJson(json.dumps(self._image.builder), builder_type.class_)
            return data_type(builder, hierarchy, data_type.ImageType.UNSET)
        try:
            with qupath.log() as lines:
                data = qupath.io.readImageData(qupath.path(self.path))
        except qupath.type("java.lang.Throwable") as error:
            lines = [f"{ERROR} {cause_of(error)}"]
        # QuPath logs what it cannot read and goes on without it. Saving that would lose it for good.
        if lost := [line for line in lines if ERROR in line or "will be skipped" in line]:
            raise SlideError(
                f"QuPath {qupath.version} cannot read all of {self.path} ({lost[0].split(' - ', 1)[-1]}), so it was "
                "left as it is. Run zsmil from the script in the QuPath that wrote it."
            )
        # Reading puts steps that set the image's type before its history, which would grow with every run.
        fresh = data_type(data.getServerBuilder(), hierarchy, data.getImageType())
        for _ in range(fresh.getHistoryWorkflow().size()):
            data.getHistoryWorkflow().removeStep(0)
        return data

    def _summarise(self, qupath: QuPath, data: Any) -> None:
        """Refresh the object counts that QuPath shows for an image without opening it."""
        (make,) = qupath.type("qupath.lib.projects.DefaultProject$ImageDataSummary").class_.getDeclaredConstructors()
        make.setAccessible(True)
        summary = make.newInstance(data, qupath.type("java.lang.Long")(self.path.stat().st_mtime_ns // 10**6))
        write_whole(self._summary, str(qupath.gson.toJson(summary)).encode())


def _write(qupath: QuPath, data: Any, path: Path) -> None:
    with qupath.type("java.io.FileOutputStream")(str(path)) as stream, qupath.log():
        qupath.io.writeImageData(stream, data)
    if not _is_whole(path):
        raise OSError("the new file came out incomplete")


def _is_whole(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(_END)))
        return file.read() == _END
