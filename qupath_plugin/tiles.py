"""Putting a heatmap into an image, as QuPath's tile objects."""

from typing import Any

import numpy as np

from qupath_plugin.image_data import ImageData
from qupath_plugin.java import QuPath
from zsmil_core.results.heatmap import FILL_OPACITY, Heatmap


def put_heatmap(qupath: QuPath, image: ImageData, heatmap: Heatmap, key: str) -> None:
    """Put a heatmap in the place of our earlier one."""
    heatmaps = qupath.heatmaps.result()
    image.change(qupath, lambda data: bool(heatmaps.replace(data, _tiles(heatmaps, heatmap), key)))


def remove_heatmap(qupath: QuPath, image: ImageData, *, of_head: str = "") -> bool:
    """Remove our heatmap, or only that of one head, and return whether the image had to be saved."""
    return image.exists() and image.change(qupath, lambda data: bool(qupath.heatmaps.result().remove(data, of_head)))


def _tiles(heatmaps: Any, heatmap: Heatmap) -> Any:
    """Hand whole arrays to a loop in Java: a call for each tile from Python takes several times as long."""
    from jpype import JArray

    opaque = np.full((len(heatmap.colours), 1), 255, np.uint8)
    argb = np.hstack([opaque, heatmap.colours]).view(">i4").astype(np.int32)
    values = np.stack(list(heatmap.measurements.values()), axis=1).astype(np.float32)
    corners, colours, values = (JArray.of(a.ravel()) for a in (heatmap.corners.astype(np.int32), argb, values))
    return heatmaps.tiles(corners, heatmap.side, colours, list(heatmap.measurements), values, FILL_OPACITY)
