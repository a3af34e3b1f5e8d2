"""The source's own feature files, read where they are."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from zsmil_core.encoders.encoder import Encoder
from zsmil_core.features.importing import DeclaredEncoder, read_features, space_of
from zsmil_core.features.supply import FeatureSupply, Supplied
from zsmil_core.shared.entries import Bag, Entry, Failure, FeatureFile, Floats
from zsmil_core.shared.errors import RefusedError, SlideError
from zsmil_core.shared.events import Notice, OnEvent, some_of
from zsmil_core.shared.files import digest, stamp
from zsmil_core.shared.provenance import Space, check_match


class SourceFiles:
    """What the files have in common, and those that are damaged. A mix of encoders, tilings or sizes is refused."""

    def __init__(self, entries: Sequence[Entry], features_from: str | None) -> None:
        self.declared, self.faults = DeclaredEncoder(features_from) if features_from else None, dict[str, str]()
        spaces: dict[Space, Path] = {}
        for entry in entries:
            assert isinstance(entry.source, FeatureFile)
            try:
                spaces.setdefault(space_of(entry.source, self.declared), entry.source.path)
            except SlideError as error:
                self.faults[entry.id] = str(error)
        if not spaces:
            raise RefusedError(f"No feature file can be used. {some_of(list(self.faults.values()), 2)}")
        kinds = {space.embedding: f"From {path}: {space}." for space, path in spaces.items()}
        if len(kinds) > 1:
            raise RefusedError(f"Encoders must match, but differ. {' '.join(list(kinds.values())[:2])} Keep one kind.")
        check_match({str(path): space for space, path in spaces.items()})
        self.space, self.example = max(spaces.items(), key=lambda one: (bool(one[0].tiling), bool(one[0].dim)))


class FileSupply(FeatureSupply):
    """With `in_text_space`, unprojected features go through `projection`, or else through the encoder's."""

    def __init__(
        self, files: SourceFiles, encoder: Encoder | None, *, in_text_space: bool, projection: Floats | None
    ) -> None:
        space, embedding = files.space, files.space.embedding
        self._files, self._projects = files, in_text_space and embedding is not None and not embedding.projected
        if embedding and self._projects:
            space = replace(space, embedding=replace(embedding, projected=True), dim=None)
        super().__init__(space, encoder)
        if self._projects:
            self.projection = self.encoder.projection() if projection is None else projection
        self._projection_id = None if self.projection is None else digest(self.projection.tobytes())

    def ensure(self, entries: Sequence[Entry], *, device: str, workers: int | None, on_event: OnEvent) -> Supplied:
        if self._projects:
            on_event(Notice(f"The features are projected into the text space of {self.space.embedding}."))
        failures = [Failure(entry.id, fault) for entry in entries if (fault := self._files.faults.get(entry.id))]
        return Supplied(0, len(entries) - len(failures), failures)

    def has(self, entry: Entry) -> bool:
        return entry.id not in self._files.faults

    def state(self, entry: Entry) -> object:
        assert isinstance(entry.source, FeatureFile)
        path, declared = entry.source.path, self._files.declared
        files = sorted(path.rglob("*")) if path.is_dir() else [path]
        return list(map(stamp, files)), repr(entry.source), declared and declared.spelling, self._projection_id

    def reader(self, entry: Entry) -> Callable[[], Bag]:
        assert isinstance(entry.source, FeatureFile)
        return partial(read_features, entry.source, self._files.declared, self.projection)


def unknown_origin(consequence: str, other_way: str = "") -> RefusedError:
    return RefusedError(
        f"The features do not say which encoder made them, so {consequence}; a matching dimension proves nothing. "
        f"Name it with --features-from ENCODER, adding :unprojected for CONCH features from CLAM.{other_way}"
    )
