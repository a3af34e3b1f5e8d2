"""Annotations from GeoJSON as QuPath 0.3 to 0.7 write it, whether it comes from a file or from QuPath's Java."""

import gzip
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.errors import ShapelyError

from zsmil_core.cohort.limits import MOST_BYTES, check_archive, check_size
from zsmil_core.shared.entries import Region
from zsmil_core.shared.errors import RefusedError, SlideError, cause_of
from zsmil_core.shared.names import column_key

ENDINGS = (".geojson.gz", ".geojson.zip", ".json.gz", ".geojson", ".json", ".zip")
_MOST_POINTS, _MOST_CROSSINGS, _FARTHEST_PX = 1_000_000, 10_000, 10**9
_SMALLER = "Export the annotations alone, without detections"
_DAMAGED = (OSError, EOFError, zipfile.BadZipFile, zlib.error)
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError, ShapelyError)


def read_geojson(path: Path) -> tuple[Region, ...]:
    """Return the annotations of an export, which may be gzipped or zipped."""
    try:
        return parse_geojson(_unpacked(path))
    except SlideError as error:
        raise RefusedError(f"{path}: {error}") from error
    except (*_DAMAGED, *_MALFORMED) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else cause_of(error)
        raise RefusedError(f"{path} is not GeoJSON from QuPath ({cause}). Export it again.") from error


def _unpacked(path: Path) -> bytes:
    if path.suffix.lower() == ".zip":
        check_archive(path, _SMALLER)
        with zipfile.ZipFile(path) as archive:
            names = [n for n in archive.namelist() if n.lower().endswith("json") and not n.startswith("__MACOSX")]
            if len(names) != 1:
                raise ValueError(f"it holds {len(names)} GeoJSON files, not one")
            with archive.open(names[0]) as part:
                return part.read(MOST_BYTES)
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        content = file.read(MOST_BYTES + 1)
    check_size(path, len(content), _SMALLER)
    return content


def parse_geojson(content: str | bytes) -> tuple[Region, ...]:
    """Return the annotations of a FeatureCollection, a list or a lone Feature.

    A classified TMA core counts as one. Detections and tiles are not labels. Raises `SlideError` for an outline
    beyond the limits.
    """
    parsed = json.loads(content)  # the standard library's, as it alone takes the bare NaN of QuPath 0.3 and 0.4
    features = parsed if isinstance(parsed, list) else [parsed] if parsed["type"] == "Feature" else parsed["features"]
    regions = []
    for feature in features:
        properties = feature.get("properties") or {}
        kind = column_key(properties.get("objectType", properties.get("object_type", "annotation")))
        names = _names(properties.get("classification"))
        if kind == "annotation" or (kind == "tmacore" and names):
            regions.append(_region(names, feature["geometry"]))
    return tuple(regions)


def _names(classification: Any) -> tuple[str, ...]:
    if not classification:
        return ()
    if isinstance(classification, str):
        return tuple(filter(None, map(str.strip, classification.split(":"))))
    own = classification.get("names") or [classification["name"]]
    return (*_names(classification.get("parentClass")), *_names(":".join(own)))


def _region(names: tuple[str, ...], geometry: Any) -> Region:
    if geometry is None:
        return Region(names, None, why_unused="it has no outline")
    plane = geometry.get("plane") or {}
    if plane.get("z") or plane.get("t"):
        return Region(names, None, why_unused="on another z-slice or time point")
    with np.errstate(invalid="ignore"):
        shape = shapely.force_2d(shapely.geometry.shape(geometry))
    if fault := _beyond_limits(shape):
        raise SlideError(f"An annotation of class {': '.join(names) or 'none'!r} {fault} in QuPath.")
    # Where an outline runs along itself, one pass leaves pieces that share an edge.
    mended = shapely.make_valid(shapely.make_valid(shape, method="structure"), method="structure")
    parts = shapely.get_parts(shapely.get_parts(mended))
    if areas := [part for part in parts if part.area]:
        return Region(names, shapely.MultiPolygon(areas))
    return Region(names, None, why_unused="points and lines have no area")


def _beyond_limits(shape: shapely.Geometry) -> str | None:
    points = shapely.get_coordinates(shape)
    if not (np.abs(points) <= _FARTHEST_PX).all():
        return f"has a coordinate that is no number or is beyond {_FARTHEST_PX:,} px. Delete it"
    if len(points) > _MOST_POINTS:
        return f"has more than the limit of {_MOST_POINTS:,} points. Simplify or split it"
    if not shapely.is_valid(shape) and _is_tangled(shape):
        return f"crosses itself more than the limit of {_MOST_CROSSINGS:,} times. Draw it again"
    return None


def _is_tangled(shape: shapely.Geometry) -> bool:
    """Mending an outline takes time for each crossing, and a few thousand points can make millions."""
    points, ring = shapely.get_coordinates(
        shapely.get_rings(shapely.get_parts(shapely.get_parts(shape))), return_index=True
    )
    if len(points) ** 2 <= 2 * _MOST_CROSSINGS:
        return False
    edges = np.asarray(shapely.linestrings(np.stack([points[:-1], points[1:]], 1)[ring[:-1] == ring[1:]]))
    tree, crossings = shapely.STRtree(edges), 0
    for start in range(0, len(edges), 16):
        crossings += tree.query(edges[start : start + 16], "crosses").shape[1]
        if crossings > 2 * _MOST_CROSSINGS:  # each is found from both of its edges
            return True
    return False
