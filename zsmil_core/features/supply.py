"""Getting features for a cohort's entries."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from zsmil_core.encoders import catalogue
from zsmil_core.encoders.encoder import Encoder
from zsmil_core.features.importing import Declared, read_features
from zsmil_core.shared.entries import Bag, Entry, Failure, FeatureFile, Floats
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import Notice, OnEvent
from zsmil_core.shared.provenance import Space


@dataclass
class Supplied:
    """What became of the entries that were asked for."""

    encoded: int = 0
    reused: int = 0
    failures: list[Failure] = field(default_factory=list)


class FeatureSupply(ABC):
    """Features of one space. The encoder is looked for only if something needs it."""

    def __init__(self, space: Space, encoder: Encoder | None) -> None:
        self.space, self._given_encoder = space, encoder
        self.projection: Floats | None = None
        """Takes unprojected features to the text space. It is the encoder's, unless it is set first."""

    @cached_property
    def encoder(self) -> Encoder:
        wanted = self.space.embedding
        assert wanted is not None
        encoder = self._given_encoder or catalogue.find_encoder(wanted.encoder, wanted.weights)
        if not encoder.embedding.agrees_with(wanted):
            raise RefusedError(
                f"The model at {encoder.embedding} is no longer {wanted}. Give the right one with --encoder."
            )
        return encoder

    @abstractmethod
    def ensure(self, entries: Sequence[Entry], *, device: str, workers: int | None, on_event: OnEvent) -> Supplied:
        """Make sure that each entry has features, or a failure."""

    @abstractmethod
    def has(self, entry: Entry) -> bool:
        """Return whether an entry's features are there, with no encoding."""

    @abstractmethod
    def reader(self, entry: Entry) -> Callable[[], Bag]:
        """Return a function that reads an entry's features, and that can be sent to another process."""

    def bag(self, entry: Entry) -> Bag:
        """Return an entry's features. Raises `SlideError` if they are damaged."""
        return self.reader(entry)()


class FileSupply(FeatureSupply):
    """The source's own feature files, read where they are. `faults` are those that were found damaged, by id."""

    def __init__(self, space: Space, encoder: Encoder | None, declared: Declared | None, faults: Mapping[str, str]):
        embedding = space.embedding
        self._unprojected = embedding is not None and not embedding.projected
        if embedding and self._unprojected:
            space = replace(space, embedding=replace(embedding, projected=True), dim=None)
        super().__init__(space, encoder)
        self._declared, self._faults = declared, faults

    def ensure(self, entries: Sequence[Entry], *, device: str, workers: int | None, on_event: OnEvent) -> Supplied:
        if self._unprojected:
            self.projection = self.encoder.projection() if self.projection is None else self.projection
            on_event(Notice(f"The features are projected into the text space of {self.space.embedding}."))
        failures = [Failure(entry.id, fault) for entry in entries if (fault := self._faults.get(entry.id))]
        return Supplied(0, len(entries) - len(failures), failures)

    def has(self, entry: Entry) -> bool:
        return entry.id not in self._faults

    def reader(self, entry: Entry) -> Callable[[], Bag]:
        assert isinstance(entry.source, FeatureFile)
        assert self.projection is not None or not self._unprojected
        return partial(read_features, entry.source, self._declared, self.projection if self._unprojected else None)
