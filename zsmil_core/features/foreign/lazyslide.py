"""LazySlide's SpatialData store: a table of features for each model, and the tiles as shapes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet
import shapely
import zarr

from zsmil_core.features.foreign.contents import Contents, Positions, tiling_of
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.provenance import Box


def read_lazyslide(path: Path, is_wanted: Callable[[str], bool] | None) -> Contents:
    """`is_wanted` chooses among several tables, by their names or their models'."""
    root: Any = zarr.open_group(path, mode="r", use_consolidated=False)
    specs, slide = root.attrs["tile_spec"], root.attrs.get("slide_properties", {})
    found = sorted(root["tables"].groups()) if "tables" in root else []
    tables = {name: (table, key) for name, table in found if (key := str(table.attrs.get("region"))) in specs}
    if not tables:
        raise ValueError("it holds no table of tile features")
    models = {name: name.removesuffix(f"_{key}") for name, (_, key) in tables.items()}
    chosen = [name for name in tables if is_wanted and (is_wanted(name) or is_wanted(models[name]))] or list(tables)
    if len(chosen) > 1:
        raise RefusedError(f"{path} has the tables {', '.join(chosen)}. Name one of these with --features-from.")
    (table, key), model = tables[chosen[0]], models[chosen[0]]
    spec = specs[key]

    def positions() -> Positions | None:
        if spec["width"] != spec["height"]:
            return None
        shapes = pyarrow.parquet.read_table(path / "shapes" / key / "shapes.parquet", columns=["tile_id", "geometry"])
        rows = {tile: row for row, tile in enumerate(shapes["tile_id"].to_pylist())}
        boxes = shapely.bounds(shapely.from_wkb(shapes["geometry"].to_pylist()))
        boxes = boxes[[rows[tile] for tile in table["obs/tile_id"][:].tolist()]]
        size = (slide["shape"][1], slide["shape"][0]) if "shape" in slide else None
        bounds = Box(*map(int, slide["bounds"])) if slide.get("bounds") else None
        side = float(np.median(boxes[:, 2] - boxes[:, 0]))
        return Positions(boxes[:, :2], side, slide_size=size, bounds=bounds)

    if "obs/tile_id" not in table:
        raise ValueError("its table was not written to the end")
    mpp = spec.get("mpp") or (slide.get("mpp") or 0) * spec.get("base_downsample", 0)
    model = chosen[0] if is_wanted and not is_wanted(model) and is_wanted(chosen[0]) else model
    encoder, projects = model.removesuffix("_vision"), not model.endswith("_vision")
    features = table["X"]
    return Contents(
        "LazySlide", features.shape, lambda: features[:], positions, encoder, projects, tiling_of(spec["width"], mpp)
    )
