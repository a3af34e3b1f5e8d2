"""The heatmap file: GeoJSON as QuPath 0.4 and newer import it."""

import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from zsmil_core.results.heatmap import FILL_OPACITY, Heatmap
from zsmil_core.shared.files import replacing

VERSION = 1
_OPENING = re.compile(rb'\{"type":"FeatureCollection","zsmil":\{"format_version":\d+,"key":"(\w+)"')
_TILES_AT_ONCE = 4096


def write_geojson(path: Path, heatmap: Heatmap, key: str) -> None:
    """Write a heatmap. `key` stands for all that it was made from."""
    with replacing(path) as partial, partial.open("wb") as file:
        file.writelines(geojson_chunks(heatmap, key))


def geojson_chunks(heatmap: Heatmap, key: str) -> Iterator[bytes]:
    # Only numbers differ between tiles, and filling a template is several times faster than encoding objects.
    names = (msgspec.json.encode(name).replace(b"%", b"%%") for name in heatmap.measurements)
    template = (
        b'{"type":"Feature","geometry":{"type":"Polygon","coordinates":[[[%d,%d],[%d,%d],[%d,%d],[%d,%d],[%d,%d]]]},'
        b'"properties":{"objectType":"tile","color":[%d,%d,%d],"measurements":{'
        + b",".join(name + b":%.6g" for name in names)
        + b'},"metadata":{"fillOpacity":"%b"}}}' % FILL_OPACITY.encode()
    )
    (left, top), (right, bottom) = heatmap.corners.T, heatmap.corners.T + heatmap.side
    ring = left, top, right, top, right, bottom, left, bottom, left, top
    columns = [*ring, *heatmap.colours.T, *heatmap.measurements.values()]
    yield b'{"type":"FeatureCollection","zsmil":{"format_version":%d,"key":"%b"},' % (VERSION, key.encode())
    for start in range(0, len(left), _TILES_AT_ONCE):
        rows = zip(*(column[start : start + _TILES_AT_ONCE].tolist() for column in columns), strict=True)
        yield (b",\n" if start else b'"features":[\n') + b",\n".join([template % row for row in rows])
    yield b"\n]}\n"


def key_of(path: Path) -> str | None:
    """Return the key of a heatmap that we wrote, or None for any other file."""
    with path.open("rb") as file:
        found = _OPENING.match(file.read(200))
    return found[1].decode() if found else None


def is_whole(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-4, 2)
        return file.read() == b"\n]}\n"
