"""Pictures of slides for a page. They are remembered, so a slide is opened only for those that are new."""

import base64
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import simplejpeg

from zsmil_core.shared.entries import Entry, FeatureFile, Ints, Pixels, Slide
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.files import digest, write_whole
from zsmil_core.shared.provenance import Imported, Origin

_REMEMBERED = 64


@dataclass(frozen=True)
class Pictures:
    folder: Path
    thumbnail_px: int
    """0 for none."""
    tile_px: int

    def of(self, entry: Entry, origin: Origin | Imported, corners_level0: Ints) -> tuple[str | None, list[str | None]]:
        """Return the thumbnail and these tiles as data URLs. Without the slide, those not seen before are None."""
        source = entry.source
        slide = (Slide(source.slide) if source.slide else None) if isinstance(source, FeatureFile) else source
        if slide is None:
            return None, [None] * len(corners_level0)
        given = str(slide.path) if isinstance(source, FeatureFile) else None  # nothing shows that it is the right one
        path, known = self.folder / digest((origin.fingerprint, given)), dict[str, bytes]()
        with suppress(OSError, msgspec.DecodeError):
            known = msgspec.msgpack.decode(path.read_bytes(), type=dict[str, bytes])
        whole = f"thumbnail {self.thumbnail_px}"
        tiles = [f"{x} {y} {origin.side_level0} {self.tile_px}" for x, y in corners_level0.tolist()]
        names = [whole, *tiles] if self.thumbnail_px else tiles
        if missing := [name for name in names if name not in known]:
            corners = corners_level0[[name in missing for name in tiles]]
            known |= zip(missing, map(_jpeg, self._read(slide, origin, whole in missing, corners)), strict=False)
            used = {name: known.pop(name) for name in names if name in known}
            known = dict(list(known.items())[-_REMEMBERED:]) | used
            with suppress(OSError):  # on Windows, a thread with another image of this slide may have it open
                write_whole(path, msgspec.msgpack.encode(known))
        return data_url(known.get(whole), "jpeg"), [data_url(known.get(name), "jpeg") for name in tiles]

    def _read(self, slide: Slide, origin: Origin | Imported, whole: bool, corners: Ints) -> Sequence[Pixels]:
        from zsmil_core.slides.opening import open_slide
        from zsmil_core.slides.pictures import thumbnail, tile_pictures

        try:
            with closing(open_slide(slide.path, slide.series)) as reader:
                if isinstance(origin, Origin) and reader.bounds != origin.scan.bounds:
                    raise SlideError("it is another slide")
                first = [thumbnail(reader, self.thumbnail_px)[0]] if whole else []
                return [*first, *tile_pictures(reader, corners, origin.side_level0, self.tile_px)]
        except Exception:  # the call stands without pictures, and readers raise whatever a fault happens to cause
            return []


def data_url(content: bytes | None, kind: str) -> str | None:
    return None if content is None else f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _jpeg(pixels: Pixels) -> bytes:
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), 72, colorsubsampling="420"))
