"""Annotations from GeoJSON as QuPath 0.3 to 0.7 write it, whether it comes from a file or from QuPath's Java."""

import gzip
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.errors import ShapelyError

from zsmil_core.shared.entries import Region
from zsmil_core.shared.errors import RefusedError, cause_of
from zsmil_core.shared.names import column_key

ENDINGS = (".geojson.gz", ".geojson.zip", ".json.gz", ".geojson", ".json", ".zip")


def read_geojson(path: Path) -> tuple[Region, ...]:
    """Return the annotations of an export, which may be gzipped or zipped."""
    try:
        if path.suffix.lower() != ".zip":
            content = path.read_bytes()
            return parse_geojson(gzip.decompress(content) if path.suffix.lower() == ".gz" else content)
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.endswith("json") and not name.startswith("__MACOSX")]
            if len(names) != 1:
                raise ValueError(f"it holds {len(names)} GeoJSON files, not one")
            return parse_geojson(archive.read(names[0]))
    except (
        OSError,
        EOFError,
        zipfile.BadZipFile,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ShapelyError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else cause_of(error)
        raise RefusedError(f"{path} is not GeoJSON from QuPath ({cause}). Export it again.") from error


def parse_geojson(content: str | bytes) -> tuple[Region, ...]:
    """Return the annotations of a FeatureCollection, a list or a lone Feature.

    A classified TMA core counts as one. Detections and tiles are not labels.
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
    plane = geometry.get("plane") or {}
    if plane.get("z") or plane.get("t"):
        return Region(names, None, why_unused="on another z-slice or time point")
    shape = shapely.geometry.shape(geometry)
    if not np.isfinite(shapely.get_coordinates(shape)).all():
        raise ValueError("a coordinate is not a number")
    parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(shape, method="structure")))
    if areas := [part for part in parts if part.area]:
        return Region(names, shapely.MultiPolygon(areas))
    return Region(names, None, why_unused="points and lines have no area")
