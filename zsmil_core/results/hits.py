"""What a search found, as a table, a gallery and tiles for QuPath."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zsmil_core.results.geojson import geojson_chunks
from zsmil_core.results.heatmap import PREFIX, Heatmap, colours_of
from zsmil_core.results.report.page import data_block, page_ends
from zsmil_core.results.report.pictures import Pictures
from zsmil_core.shared.entries import Entry
from zsmil_core.shared.provenance import Imported, Origin
from zsmil_core.shared.spreadsheet import csv_bytes


@dataclass(frozen=True)
class Hit:
    entry: Entry
    origin: Origin | Imported
    score: float
    """The cosine."""
    row: int
    corner: Sequence[int] = ()
    """In the heatmap's coordinates. Empty if the features have no positions."""
    corner_level0: Sequence[int] = ()


@dataclass(frozen=True)
class Found:
    query: str
    folder: Path
    slides: Mapping[str, float]
    """Each slide's best score, the best first."""
    hits: Sequence[Hit]


def files_of(found: Found, cache: Path) -> dict[str, bytes]:
    placed = defaultdict[str, list[Hit]](list)
    for hit in found.hits:
        placed[hit.entry.id] += [hit] if hit.corner else []
    files, pictures = dict[str, bytes](), dict[tuple[str, int], str | None]()
    for name, hits in placed.items():
        if hits:
            (entry, origin), scores = (hits[0].entry, hits[0].origin), np.array([hit.score for hit in hits])
            corners, red = np.array([hit.corner for hit in hits]), colours_of(np.ones(len(hits)))
            tiles = Heatmap(corners, origin.side_level0, {f"{PREFIX}match": scores}, red)
            files[f"hits/{name}.geojson"] = b"".join(geojson_chunks(tiles, "search"))
            urls = Pictures(cache, 0, 224).of(entry, origin, np.array([hit.corner_level0 for hit in hits]))[1]
            pictures |= {(name, hit.row): url for hit, url in zip(hits, urls, strict=True)}
    rows: list[list[str | float | None]] = [
        [h.entry.id, h.score, h.row, *([*h.corner, h.origin.side_level0] if h.corner else [None] * 3)]
        for h in found.hits
    ]
    return files | {
        "gallery.html": _gallery(found, [pictures.get((hit.entry.id, hit.row)) for hit in found.hits]),
        "hits.csv": csv_bytes(["slide_id", "score", "row", "x", "y", "side"], rows),
        "slides.csv": csv_bytes(["slide_id", "score"], found.slides.items()),
    }


def _gallery(found: Found, pictures: Sequence[str | None]) -> bytes:
    shown = [
        {"slide": h.entry.title, "score": h.score, "at": ", ".join(map(str, h.corner)) or f"row {h.row}", "picture": p}
        for h, p in zip(found.hits, pictures, strict=True)
    ]
    about = f"The {len(shown):,} best tiles of {len(found.slides):,} slides, by cosine. Some tiles are always the best,"
    about += " whether or not any shows what was asked for." + ("" if any(pictures) else " Pictures need --slides.")
    before, after = page_ends("gallery")
    return before + data_block("search", {"title": found.query, "about": about, "hits": shown}) + after
