"""Slides' features: from where they are stored, else by encoding."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial

from zsmil_core.encoders.encoder import Encoder
from zsmil_core.features.bag_file import read_bag, read_sample
from zsmil_core.features.completing import completed
from zsmil_core.features.machines import Machines
from zsmil_core.features.pace import with_forecast
from zsmil_core.features.station import Setup
from zsmil_core.features.store import FeatureStore
from zsmil_core.features.supply import FeatureSupply, Supplied
from zsmil_core.shared.entries import Bag, Entry, Failure, Ints, Region, Slide
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.events import Notice, OnEvent, Progress, some_of
from zsmil_core.shared.files import stamp
from zsmil_core.shared.provenance import Embedding, Origin, Scan, Space, Tiling
from zsmil_core.slides.remote import look_afresh
from zsmil_core.slides.sampling import Wanted

_MOST_WARNINGS = 10


class EncodedSupply(FeatureSupply):
    def __init__(
        self,
        store: FeatureStore,
        embedding: Embedding,
        tiling: Tiling,
        encoder: Encoder | None,
        max_tiles: int | None = None,
        ray: str | None = None,
    ) -> None:
        self._ensured: set[str] = set()
        super().__init__(Space(embedding, tiling), encoder)
        self._store, self.embedding, self.tiling, self._max_tiles = store, embedding, tiling, max_tiles
        self._ray = ray

    def has(self, entry: Entry) -> bool:
        if entry.id in self._ensured and self._store.path(entry.id).exists():
            return True
        try:
            return self._stored(entry) is not None
        except SlideError:
            return False

    def state(self, entry: Entry) -> object:
        return stamp(self._store.path(entry.id))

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
        supplied, todo, scans = Supplied(), defaultdict[Slide, list[Entry]](list), dict[str, Scan]()
        samples: dict[Slide, Entry] = {}
        look_afresh(entry.source.path for entry in entries)
        for number, entry in enumerate(entries, 1):
            try:
                origin = self._stored(entry)
                if origin and not (origin.is_sample and self._lacks_tiles(entry, origin)):
                    supplied.reused, scans[entry.id] = supplied.reused + 1, origin.scan
                elif isinstance(entry.source, Slide):
                    todo[entry.source].append(entry)
                    samples |= {entry.source: entry} if origin else {}
            except SlideError as error:
                supplied.failures.append(Failure(entry.id, str(error)))
            on_event(Progress("Checking", number, len(entries), "slides"))
        if todo:
            scans |= self._encode(todo, samples, supplied, Machines(device, workers, self._ray), on_event)
        _warn_of(scans, on_event)
        self._ensured = {entry.id for entry in entries} - {failure.slide_id for failure in supplied.failures}
        return supplied

    def _stored(self, entry: Entry) -> Origin | None:
        if entry.fault:
            raise SlideError(f"{entry.title}: {entry.fault}")
        assert isinstance(entry.source, Slide)
        return self._store.reuse(entry.id, entry.source, self.embedding, self.tiling)

    def _wanted(self, entries: Sequence[Entry], have: Ints | None) -> Wanted:
        return Wanted(self._max_tiles, tuple((e.view, region) for e in entries for region in _outlines(e)), have)

    def _lacks_tiles(self, entry: Entry, origin: Origin) -> bool:
        coords, sample = read_sample(self._store.path(entry.id))
        return bool(self._wanted([entry], coords).missing(sample.all_coords, origin.side_level0, origin.scan).any())

    def _encode(
        self,
        todo: dict[Slide, list[Entry]],
        samples: dict[Slide, Entry],
        supplied: Supplied,
        machines: Machines,
        on_event: OnEvent,
    ) -> dict[str, Scan]:
        """Encode the slides, and add to the samples that some have stored under the entry in `samples`."""
        self._warn_of_stale([entry for slide in todo if slide not in samples for entry in todo[slide]], on_event)
        have = {slide: read_sample(self._store.path(entry.id))[0] for slide, entry in samples.items()}
        wanted = {
            slide: self._wanted(entries, have.get(slide)) if self._max_tiles or slide in have else None
            for slide, entries in todo.items()
        }
        bags = machines.encode(
            wanted,
            {slide for slide, entries in todo.items() if any(e.label or _outlines(e) for e in entries)},
            self.encoder,
            Setup(self.encoder.embedding, self.embedding, self.tiling, self._store.fingerprints.absolute()),
            with_forecast(on_event, sampling=bool(self._max_tiles)),
        )
        saving: Iterable[None] = ()
        scans, own = {}, []
        with ThreadPoolExecutor(1) as saver, closing(bags):
            for slide, new in bags:
                list(saving)  # waits for the slide before, and raises what its saving did
                bag = new if isinstance(new, str) else self._with_stored(new, samples.get(slide))
                if isinstance(bag, str):
                    supplied.failures += [self._failed(entry, slide, bag) for entry in todo[slide]]
                    continue
                saving = saver.map(partial(self._store.save, bag=bag), [entry.id for entry in todo[slide]])
                supplied.encoded += len(todo[slide])
                assert isinstance(bag.origin, Origin)
                scans[todo[slide][0].id] = bag.origin.scan
                own += [todo[slide][0].id] if slide.fallback_mpp not in (None, bag.origin.mpp) else []
            list(saving)
        if own:
            text = f"--slide-mpp was not used for {some_of(own)}, whose pixel size is known."
            on_event(Notice(f"{text} An mpp column of the label sheet overrides it."))
        return scans

    def _warn_of_stale(self, entries: Sequence[Entry], on_event: OnEvent) -> None:
        if stale := [entry.id for entry in entries if self._store.origin(entry.id) and entry.source.path.exists()]:
            text = f"Stored features of {some_of(stale)} do not match the slide, pixel size, encoder or tiling now"
            on_event(Notice(f"{text}, and are made again. Those of another encoder or tiling are kept.", warning=True))

    def _with_stored(self, new: Bag, sampled: Entry | None) -> Bag | str:
        try:
            stored = self.bag(sampled) if sampled else None
        except SlideError as error:
            return str(error)
        if stored and stored.origin.fingerprint != new.origin.fingerprint:
            return "it changed while it was encoded. Run again."
        return completed(new, stored)

    def _failed(self, entry: Entry, slide: Slide, reason: str) -> Failure:
        with suppress(OSError):  # a slide that is out of reach may well be unchanged
            if (origin := self._store.origin(entry.id)) and not self._store.is_of(origin, slide):
                self._store.set_aside(entry.id)
        return Failure(entry.id, f"{slide.path}: {reason}")


def _outlines(entry: Entry) -> list[Region]:
    return [region for region in entry.regions or () if region.label]


def _warn_of(scans: dict[str, Scan], on_event: OnEvent) -> None:
    slides = defaultdict[str, list[str]](list)
    for name, scan in scans.items():
        for warning in scan.warnings:
            slides[warning].append(name)
    for warning, names in list(slides.items())[:_MOST_WARNINGS]:
        on_event(Notice(f"{some_of(names)}: {warning}", warning=True))
    if len(slides) > _MOST_WARNINGS:
        on_event(Notice("More slides have such warnings, which the report shows.", warning=True))
