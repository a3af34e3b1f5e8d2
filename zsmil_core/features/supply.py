"""Getting features for a cohort's entries."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from zsmil_core.encoders import catalogue
from zsmil_core.encoders.encoder import Encoder
from zsmil_core.shared.entries import Bag, Entry, Failure, Floats
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import OnEvent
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
        """What takes the features to the text space, if they are stored outside it."""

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
    def state(self, entry: Entry) -> object:
        """Return plain values that change whenever an entry's features do, without reading them."""

    @abstractmethod
    def reader(self, entry: Entry) -> Callable[[], Bag]:
        """Return a function that reads an entry's features, and that can be sent to another process."""

    def bag(self, entry: Entry) -> Bag:
        """Return an entry's features. Raises `SlideError` if they are damaged."""
        return self.reader(entry)()
