"""What runs beside one of several devices, on this machine or a cluster's: the model, and the tile stream into it."""

import threading
import time
from collections.abc import Generator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from queue import Queue
from typing import TYPE_CHECKING

from zsmil_core.encoders.catalogue import find_encoder
from zsmil_core.shared.entries import Bag, Slide
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import Event, Notice, OnEvent, Progress
from zsmil_core.shared.provenance import Embedding, Tiling
from zsmil_core.slides.identity import Fingerprints
from zsmil_core.slides.sampling import Wanted

if TYPE_CHECKING:
    from zsmil_core.encoders.runner import Runner

_SECONDS_BETWEEN_REPORTS = 0.5


@dataclass(frozen=True)
class Setup:
    model: Embedding
    """Says where the model is now. `embedding` is what the features will record."""
    embedding: Embedding
    tiling: Tiling
    fingerprints: Fingerprints

    def encode(
        self, lot: "Lot", runner: "Runner", workers: int | None, on_event: OnEvent
    ) -> Generator[tuple[Slide, Bag | str]]:
        from zsmil_core.features.encoding import encode_slides

        return encode_slides(
            list(lot.slides),
            runner,
            self.embedding,
            self.tiling,
            self.fingerprints,
            workers=workers,
            on_event=on_event,
            wanted=lot.slides,
            later=lot.later,
        )


@dataclass(frozen=True)
class Lot:
    """Slides for one stream, and about how many more their station will get."""

    slides: Mapping[Slide, Wanted | None]
    later: int = 0

    def without(self, done: Slide) -> "Lot":
        return replace(self, slides={slide: wanted for slide, wanted in self.slides.items() if slide != done})


@dataclass(frozen=True)
class Underway:
    tiles_done: int
    """Of the unfinished slide."""
    tiles_a_slide: int


Report = Notice | Underway | tuple[Slide, Bag | str]


class Station:
    def __init__(self, setup: Setup, device: str, cores: int, workers: int) -> None:
        self._setup, self._device, self._cores, self._workers = setup, device, cores, workers
        self._reports = Queue[Report | Exception](1)
        self._left: set[Slide] = set()
        self._thread: threading.Thread | None = None

    def report(self, lot: Lot) -> Report:
        """Return the next news of the slides that are left of a lot. Encoding goes on between calls.

        The call says all that there is to do, so it can be repeated on a new station when this one is lost.
        """
        if not self._left:
            self._left = set(lot.slides)
            self._thread = threading.Thread(target=self._work, args=(lot, self._thread), daemon=True)
            self._thread.start()
        report = self._reports.get()
        if isinstance(report, Exception):
            raise report
        if isinstance(report, tuple):
            self._left.remove(report[0])
        return report

    def _work(self, lot: Lot, earlier: threading.Thread | None) -> None:
        if earlier:
            earlier.join()
        try:
            self._encode(lot)
        except Exception as error:  # raised again by `report`
            self._reports.put(error)

    def _encode(self, lot: Lot) -> None:
        from zsmil_core.encoders.devices import occupy, pick_device

        occupy(pick_device(self._device), self._cores)
        finished, reported = 0, 0.0

        def on_event(event: Event) -> None:
            nonlocal reported
            if isinstance(event, Progress) and event.done > finished and time.monotonic() > reported:
                reported = time.monotonic() + _SECONDS_BETWEEN_REPORTS
                if self._reports.empty():
                    self._reports.put(Underway(event.done - finished, event.total // len(lot.slides)))

        for slide, bag in self._setup.encode(lot, self._runner, self._workers, on_event):
            finished += 0 if isinstance(bag, str) else len(bag.features)
            self._reports.put((slide, bag))

    @cached_property
    def _runner(self) -> "Runner":
        from zsmil_core.encoders.devices import pick_device
        from zsmil_core.encoders.runner import Runner

        model = self._setup.model
        encoder = find_encoder(model.encoder, model.weights)
        if encoder.embedding != model:
            raise RefusedError(f"A worker's model is {encoder.embedding}, not {model}. Give every node the same files.")
        return Runner(encoder, self._setup.tiling.size_px, pick_device(self._device), self._tell)

    def _tell(self, event: Event) -> None:
        if isinstance(event, Notice):
            self._reports.put(event)
