"""Getting features for a cohort's entries: from where they are stored, else by encoding."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property

from zsmil_core.encoders.catalogue import find_encoder
from zsmil_core.encoders.encoder import Encoder
from zsmil_core.features.bag_file import read_bag, read_origin
from zsmil_core.features.store import FeatureStore
from zsmil_core.shared.entries import Bag, Entry, Failure, FeatureFile, Slide
from zsmil_core.shared.errors import RefusedError, SlideError
from zsmil_core.shared.events import Notice, OnEvent, Progress, counted, some_of
from zsmil_core.shared.provenance import Embedding, Tiling

_ENLARGED = 1.25
"""How much coarser than the tiling a scan may be before the user is told."""


@dataclass
class Supplied:
    """What became of the entries that were asked for."""

    encoded: int = 0
    reused: int = 0
    failures: list[Failure] = field(default_factory=list)


class FeatureSupply:
    """Features of one embedding and tiling. The encoder is looked for only if something needs it."""

    def __init__(
        self, store: FeatureStore, embedding: Embedding, tiling: Tiling, encoder: Encoder | None = None
    ) -> None:
        self._store, self.embedding, self.tiling, self._given_encoder = store, embedding, tiling, encoder

    @cached_property
    def encoder(self) -> Encoder:
        encoder = self._given_encoder or find_encoder(self.embedding.encoder)
        if encoder.embedding != self.embedding:
            raise RefusedError(
                f"The model at {encoder.embedding} is no longer {self.embedding}. Give the right one with --encoder."
            )
        return encoder

    def bag(self, entry: Entry) -> Bag:
        """Return an entry's features. If they are damaged, raise `SlideError`, and let the next run make them anew."""
        try:
            return read_bag(self._store.path_of(entry))
        except SlideError:
            if isinstance(entry.source, Slide) and self._store.path(entry.id).exists():
                self._store.set_aside(entry.id)
            raise

    def ensure(self, entries: Sequence[Entry], *, device: str, workers: int | None, on_event: OnEvent) -> Supplied:
        """Make sure that each entry has features, or a failure."""
        supplied, todo = Supplied(), defaultdict[Slide, list[Entry]](list)
        for number, entry in enumerate(entries, 1):
            try:
                if slide := self._to_encode(entry):
                    todo[slide].append(entry)
                else:
                    supplied.reused += 1
            except SlideError as error:
                supplied.failures.append(Failure(entry.id, str(error)))
            on_event(Progress("Checking", number, len(entries), "slides"))
        if todo:
            self._encode(todo, supplied, device, workers, on_event)
        return supplied

    def _to_encode(self, entry: Entry) -> Slide | None:
        if entry.fault:
            raise SlideError(f"{entry.title}: {entry.fault}")
        if isinstance(entry.source, FeatureFile):
            read_origin(entry.source.path)
            return None
        return None if self._store.reuse(entry.id, entry.source, self.embedding, self.tiling) else entry.source

    def _encode(
        self, todo: dict[Slide, list[Entry]], supplied: Supplied, device: str, workers: int | None, on_event: OnEvent
    ) -> None:
        from zsmil_core.encoders.devices import pick_device
        from zsmil_core.encoders.runner import Runner
        from zsmil_core.features.encoding import encode_slides

        runner = Runner(self.encoder, self.tiling.size_px, pick_device(device), on_event)
        on_event(Notice(f"Encoding {counted(len(todo), 'slide')} on {runner.device}, as {self.tiling}."))
        if stale := [entry.id for same in todo.values() for entry in same if self._store.origin(entry.id)]:
            text = f"Stored features of {some_of(stale)} do not match the slide, pixel size, encoder or tiling now"
            on_event(Notice(f"{text}, and are made again.", warning=True))
        bags = encode_slides(
            list(todo),
            runner,
            self.embedding,
            self.tiling,
            self._store.fingerprints,
            workers=workers,
            on_event=on_event,
        )
        saving: list[Future[None]] = []
        used_mpp = {}
        with ThreadPoolExecutor(1) as saver, closing(bags):
            for slide, bag in bags:
                _wait(saving)
                if isinstance(bag, str):
                    supplied.failures += [self._failed(entry, slide, bag) for entry in todo[slide]]
                    continue
                saving = [saver.submit(self._store.save, entry.id, bag) for entry in todo[slide]]
                supplied.encoded += len(todo[slide])
                used_mpp[slide] = bag.origin.scan.mpp
            _wait(saving)
        if coarse := [todo[slide][0].id for slide, mpp in used_mpp.items() if mpp > _ENLARGED * self.tiling.mpp]:
            text = f"{some_of(coarse)}: scanned more coarsely than {self.tiling.mpp:g} µm/px, so tiles were enlarged."
            on_event(Notice(text, warning=True))
        if own := [todo[slide][0].id for slide, mpp in used_mpp.items() if slide.fallback_mpp not in (None, mpp)]:
            text = f"--slide-mpp was not used for {some_of(own)}, whose pixel size is known."
            on_event(Notice(f"{text} An mpp column of the label sheet overrides it."))

    def _failed(self, entry: Entry, slide: Slide, reason: str) -> Failure:
        with suppress(OSError):  # a slide that is out of reach may well be unchanged
            if (origin := self._store.origin(entry.id)) and not self._store.is_of(origin, slide):
                self._store.set_aside(entry.id)
        return Failure(entry.id, f"{slide.path}: {reason}")


def _wait(saving: list[Future[None]]) -> None:
    for future in saving:
        future.result()
