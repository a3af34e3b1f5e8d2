"""A folder of feature files, and the rule for when one still holds."""

from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from zsmil_core.features.bag_file import ForeignFileError, read_bag, read_origin, write_bag
from zsmil_core.shared.entries import Bag, Entry, FeatureFile, Slide
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.provenance import Embedding, Origin, Tiling
from zsmil_core.slides.formats import is_hidden
from zsmil_core.slides.identity import Fingerprints, size_bytes
from zsmil_core.slides.pixel_size import mpp_of


class FeatureStore:
    def __init__(self, folder: Path, fingerprints: Fingerprints) -> None:
        self.folder, self.fingerprints = folder, fingerprints

    def path(self, slide_id: str) -> Path:
        return self.folder / f"{slide_id}.h5"

    def path_of(self, entry: Entry) -> Path:
        """Return where an entry's features are, or will be."""
        return entry.source.path if isinstance(entry.source, FeatureFile) else self.path(entry.id)

    def origin(self, slide_id: str) -> Origin | None:
        """Return what made the stored features, or None if there are none or they are damaged."""
        try:
            return read_origin(self.path(slide_id))
        except SlideError:
            return None

    def save(self, slide_id: str, bag: Bag) -> None:
        write_bag(self.path(slide_id), bag)

    def reuse(self, slide_id: str, slide: Slide, embedding: Embedding, tiling: Tiling) -> bool:
        """Return whether these features are stored, copying them if the slide was stored under another name."""

        def holds(origin: Origin | None) -> bool:
            return (
                origin is not None
                and (origin.embedding, origin.tiling) == (embedding, tiling)
                and origin.scan.size_bytes == size_bytes(slide.path)
                and origin.scan.mpp == mpp_of(slide, origin.scan.stated_mpp)
                and origin.scan.fingerprint == self.fingerprints.of(slide.path)
            )

        with suppress(OSError, SlideError):  # encoding meets the same fault, and reports it
            if holds(self.origin(slide_id)):
                return True
            for other, origin in self._by_slide_size.get(size_bytes(slide.path), ()):
                if holds(origin) and (bag := read_bag(self.path(other))).origin == origin:
                    self.save(slide_id, bag)
                    return True
        return False

    @cached_property
    def _by_slide_size(self) -> dict[int, list[tuple[str, Origin]]]:
        index = defaultdict(list)
        for path in self.folder.glob("*.h5"):
            with suppress(ForeignFileError):
                if not is_hidden(path.name) and (origin := self.origin(path.stem)):
                    index[origin.scan.size_bytes].append((path.stem, origin))
        return index
