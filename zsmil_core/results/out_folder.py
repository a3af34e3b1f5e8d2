"""The working folder: where each file goes, and what becomes of the one before."""

import csv
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from threading import Lock

from filelock import Timeout

from zsmil_core.features.locking import take_lock
from zsmil_core.results.geojson import is_whole, key_of, write_geojson
from zsmil_core.results.heatmap import Heatmap
from zsmil_core.results.predictions import read_calls
from zsmil_core.results.report.page import OPENING
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import Notice, some_of
from zsmil_core.shared.files import CACHE, remove_partials, replacing, write_whole
from zsmil_core.shared.names import name_key
from zsmil_core.shared.spreadsheet import read_rows

_RUNS_COMPARED = 30


class OutFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._retired: list[str] = []
        self._dropped: set[str] = set()
        self.features, self.heatmaps, self.cache = path / "features", path / "heatmaps", path / CACHE
        self.head, self.predictions = path / "head.safetensors", path / "predictions.csv"
        self.scores, self.report = path / "scores.csv", path / "report.html"
        self.suggested = path / "suggested.csv"
        self._withdrawing = Lock()

    @contextmanager
    def held(self, shard: tuple[int, int] | None = None) -> Iterator[None]:
        """Keep out all but fellow shards. A refusal takes back the folders that were made for one run alone."""
        made = [] if shard else [folder for folder in (self.cache, *self.cache.parents) if not folder.exists()]
        try:
            lock = take_lock(self.cache, shard, when_alone=self._remove_partials)
        except Timeout:
            raise RefusedError(f"Another zsmil is working in {self.path}. Wait, or give another --out.") from None
        except OSError as error:
            raise RefusedError(f"{self.path} cannot be written: {error.strerror}. Give another --out.") from error
        try:
            try:
                yield
            finally:
                lock.release()
        except RefusedError:
            if made:
                shutil.rmtree(self.cache, ignore_errors=True)
            for folder in made[1:]:
                if not any(folder.iterdir()):
                    folder.rmdir()
            raise

    def _remove_partials(self) -> None:
        nested = (*self.cache.glob("*/"), *self.path.glob("search/**/"), self.path / "evaluation")
        for folder in (self.path, self.features, self.heatmaps, *nested):
            remove_partials(folder)

    def save_head(self, content: bytes) -> None:
        """Save a head. If it is a new one, the old head's results go with the old head."""
        if not _holds(self.head, content):
            self.withdraw_predictions()
            self.drop_heatmaps(keep=())
            self._retire(self.head)
            write_whole(self.head, content)

    def withdraw_predictions(self) -> None:
        with self._withdrawing:
            if _is_our_page(self.report):
                self.report.unlink()  # it is large, and `zsmil predict` makes it again
            self._retire(self.predictions)
            self._retire(self.scores)

    def withdraw_results_of(self, slide_id: str) -> None:
        self.withdraw_predictions()
        self._drop(self.heatmap(slide_id))

    def changes(self) -> list[Notice]:
        """Return what this command moved or deleted."""
        kept = [Notice(f"The earlier {some_of(self._retired)}: moved to {self._history}.")] if self._retired else []
        gone = sorted(name for name in self._dropped if not self.heatmap(name).exists())
        text = (
            f"Earlier heatmap files that are not this run's were deleted: {some_of(gone)}. `zsmil predict` draws them."
        )
        return kept + ([Notice(text)] if gone else [])

    def save_predictions(self, content: bytes) -> None:
        if not _holds(self.predictions, content):
            self.withdraw_predictions()
            write_whole(self.predictions, content)

    def save_scores(self, content: bytes | None) -> None:
        if content is None or not _holds(self.scores, content):
            self._retire(self.scores)
            if content:
                write_whole(self.scores, content)

    def save_report(self, write: Callable[[Path], None]) -> None:
        if self.report.exists() and not _is_our_page(self.report):
            self._retire(self.report)
        with replacing(self.report, unless_same=True) as partial:
            write(partial)

    def last_errors(self) -> dict[str, str]:
        """Return each slide in the latest predictions, even if withdrawn, with its error. One with a call has none."""
        latest = self.predictions if self.predictions.exists() else max(self._earlier_predictions(), default=None)
        with suppress(RefusedError, csv.Error):
            return {row.get("slide_id", ""): row.get("error", "") for row in (read_rows(latest) if latest else ())}
        return {}

    def earlier_calls(self, classes: Sequence[str]) -> dict[str, str] | None:
        """Return each slide's last replaced call among these classes. A run may have called only some slides."""
        calls: dict[str, str] = {}
        for path in self._earlier_predictions()[-_RUNS_COMPARED:]:
            with suppress(RefusedError, csv.Error):
                calls |= read_calls(path, classes)
        return calls or None

    def save_together(self, files: Mapping[str, bytes]) -> None:
        """Save files that belong together. The first is written last, so where it is, all are."""
        paths = {self.path / name: content for name, content in files.items()}
        if not all(_holds(path, content) for path, content in paths.items()):
            for path in paths:
                self._retire(path)
            for path in reversed(paths):
                write_whole(path, paths[path])

    def save_folder(self, folder: Path, files: Mapping[str, bytes]) -> None:
        """Put a folder in the place of the one before, unless it holds these already."""
        present = {path for path in folder.rglob("*") if path.is_file()}
        if present != {folder / name for name in files} or not all(_holds(folder / n, c) for n, c in files.items()):
            self._retire(folder)
            for name, content in files.items():
                write_whole(folder / name, content)

    def has_heatmap(self, slide_id: str, key: str) -> bool:
        path = self.heatmap(slide_id)
        return path.exists() and key_of(path) == key and is_whole(path)

    def save_heatmap(self, slide_id: str, heatmap: Heatmap, key: str) -> None:
        self.withdraw_predictions()  # or, if this run is stopped, they would pass for those of the new heatmaps
        path = self.heatmap(slide_id)
        if path.exists() and key_of(path) is None:
            self._retire(path)  # the user's own file, such as an export from QuPath
        write_geojson(path, heatmap, key)

    def drop_heatmaps(self, *, keep: Collection[str]) -> None:
        """Delete the heatmaps that we wrote, but for those of these slides. The head can draw them again."""
        kept = set(map(name_key, keep))  # a file system may ignore letter case
        for path in self.heatmaps.glob("*.geojson"):
            if name_key(path.stem) not in kept:
                self._drop(path)

    def drop_heatmaps_of_other_heads(self, head_id: str) -> None:
        for path in self.heatmaps.glob("*.geojson"):
            self._drop(path, unless_key_starts=head_id)

    def _drop(self, path: Path, *, unless_key_starts: str | tuple[()] = ()) -> None:
        if path.is_file() and (key := key_of(path)) and not key.startswith(unless_key_starts):
            path.unlink()
            self._dropped.add(path.stem)

    def heatmap(self, slide_id: str) -> Path:
        return self.heatmaps / f"{slide_id}.geojson"

    def _earlier_predictions(self) -> list[Path]:
        return sorted(self.path.glob("history/*/predictions.csv"))

    def _retire(self, path: Path) -> None:
        if path.exists():
            kept = self._history / path.relative_to(self.path)
            kept.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # another shard was quicker
                path.rename(kept)
                self._retired.append(path.name)

    @cached_property
    def _history(self) -> Path:
        return self.path / "history" / f"{datetime.now(UTC):%Y-%m-%dT%H-%M-%S.%fZ}"


def _is_our_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(OPENING)) == OPENING


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content
