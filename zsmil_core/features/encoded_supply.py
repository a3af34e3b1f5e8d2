"""Slides' features: from where they are stored, else by encoding."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial

from zsmil_core.encoders.encoder import Encoder
from zsmil_core.features.bag_file import read_bag
from zsmil_core.features.store import FeatureStore
from zsmil_core.features.supply import FeatureSupply, Supplied
from zsmil_core.shared.entries import Bag, Entry, Failure, Slide
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.events import Notice, OnEvent, Progress, counted, some_of
from zsmil_core.shared.provenance import Embedding, Origin, Space, Tiling

_ENLARGED = 1.25
"""How much coarser than the tiling a scan may be before the user is told."""


class EncodedSupply(FeatureSupply):
    def __init__(self, store: FeatureStore, embedding: Embedding, tiling: Tiling, encoder: Encoder | None) -> None:
        super().__init__(Space(embedding, tiling), encoder)
        self._store, self.embedding, self.tiling = store, embedding, tiling

    def has(self, entry: Entry) -> bool:
        try:
            return self._to_encode(entry) is None
        except SlideError:
            return False

    def reader(self, entry: Entry) -> Callable[[], Bag]:
        return partial(read_bag, self._store.path(entry.id))

    def bag(self, entry: Entry) -> Bag:
        """Return an entry's features. If they are damaged, raise `SlideError`, and let the next run make them anew."""
        try:
            return super().bag(entry)
        except SlideError:
            if self._store.path(entry.id).exists():
                self._store.set_aside(entry.id)
            raise

    def ensure(self, entries: Sequence[Entry], *, device: str, workers: int | None, on_event: OnEvent) -> Supplied:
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
        assert isinstance(entry.source, Slide)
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
                assert isinstance(bag.origin, Origin)
                used_mpp[slide] = bag.origin.mpp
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
