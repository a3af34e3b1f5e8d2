"""A folder of feature files, and the rule for when one still holds."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from zsmil_core.features.bag_file import ForeignFileError, read_bag, read_origin, write_bag
from zsmil_core.shared.entries import Bag, Slide
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.files import digest, stamp
from zsmil_core.shared.provenance import Embedding, Origin, Tiling
from zsmil_core.slides.formats import is_hidden
from zsmil_core.slides.identity import Fingerprints, size_bytes
from zsmil_core.slides.pixel_size import aspect_of, is_believable, mpp_of


class FeatureStore:
    """`on_outdated` is told of each slide whose stored features are about to be replaced or set aside."""

    def __init__(self, folder: Path, fingerprints: Fingerprints, on_outdated: Callable[[str], None]) -> None:
        self.folder, self.fingerprints, self._on_outdated = folder, fingerprints, on_outdated
        self._origins: dict[object, Origin] = {}

    def path(self, slide_id: str) -> Path:
        return self.folder / f"{slide_id}.h5"

    def origin(self, slide_id: str) -> Origin | None:
        """Return what made the stored features, or None if there are none or they are damaged."""
        try:
            path = self.path(slide_id)
            if (now := stamp(path)) not in self._origins:
                self._origins[now] = read_origin(path)
            return self._origins[now]
        except (OSError, SlideError):
            return None

    def save(self, slide_id: str, bag: Bag) -> None:
        """Features of another encoder or tiling are shelved first. Calls on a sample stand while it is added to."""
        stored, new = self.origin(slide_id), bag.origin
        assert isinstance(new, Origin)
        if stored and (stored.embedding, stored.tiling) != (new.embedding, new.tiling):
            self._on_outdated(slide_id)
            self.path(slide_id).replace(self._shelf(slide_id, stored.embedding, stored.tiling))
        elif self.path(slide_id).exists() and not (stored and stored.is_sample and stored.scan == new.scan):
            self._on_outdated(slide_id)
        write_bag(self.path(slide_id), bag)

    def _shelf(self, slide_id: str, embedding: Embedding, tiling: Tiling) -> Path:
        return self.folder / f"{slide_id}.h5.{digest((embedding.fingerprint, embedding.preprocessing, tiling))[:8]}"

    def set_aside(self, slide_id: str) -> None:
        """Keep a file from passing for this slide's features."""
        self._on_outdated(slide_id)
        self.path(slide_id).replace(self.folder / f"{slide_id}.h5.old")

    def is_of(self, origin: Origin, slide: Slide) -> bool:
        """Return whether features were made from this slide's content. Raises `OSError`."""
        scan = origin.scan
        return scan.size_bytes == size_bytes(slide.path) and scan.fingerprint == self.fingerprints.of(slide)

    def origins(self) -> list[Origin]:
        return [origin for same_size in self._by_slide_size.values() for _, origin in same_size]

    def _check_correction_is_kept(self, origin: Origin | None, slide: Slide) -> None:
        """Raise `SlideError` rather than go back in silence to a pixel size that the user once corrected."""
        if origin is None or slide.mpp is not None or not is_believable(stated := origin.scan.stated_mpp):
            return
        with suppress(OSError):
            if origin.scan.mpp != (own := mpp_of(slide, stated)) and self.is_of(origin, slide):
                raise SlideError(
                    f"{slide.path}: it states {own:g} µm/px, but was encoded as {origin.scan.mpp:g}. "
                    "Give the right one in an mpp column of the label sheet."
                )

    def reuse(self, slide_id: str, slide: Slide, embedding: Embedding, tiling: Tiling) -> Origin | None:
        """Return these features' origin if they are stored, taking them from the shelf or another name if need be.

        Raises `SlideError` if they were made with a corrected pixel size that is now missing.
        """
        stored = self.origin(slide_id)
        self._check_correction_is_kept(stored, slide)

        def holds(origin: Origin | None) -> bool:
            return (
                origin is not None
                and (origin.embedding, origin.tiling) == (embedding, tiling)
                and self.is_of(origin, slide)
                and origin.scan.mpp == mpp_of(slide, origin.scan.stated_mpp)
                and origin.scan.aspect == aspect_of(slide, origin.scan.stated_mpp)
            )

        with suppress(OSError, SlideError):  # encoding meets the same fault, and reports it
            if holds(stored):
                return stored
            if (shelf := self._shelf(slide_id, embedding, tiling)).exists() and holds(read_origin(shelf)):
                self.save(slide_id, read_bag(shelf))
                shelf.unlink()
                return self.origin(slide_id)
            for other, origin in self._by_slide_size.get(size_bytes(slide.path), ()):
                if holds(origin) and (bag := read_bag(self.path(other))).origin == origin:
                    self.save(slide_id, bag)
                    return origin
        return None

    @cached_property
    def _by_slide_size(self) -> dict[int, list[tuple[str, Origin]]]:
        index = defaultdict(list)
        for path in self.folder.glob("*.h5"):
            with suppress(ForeignFileError):
                if not is_hidden(path.name) and (origin := self.origin(path.stem)):
                    index[origin.scan.size_bytes].append((path.stem, origin))
        return index
