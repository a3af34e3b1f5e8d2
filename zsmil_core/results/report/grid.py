"""A slide's tile values as small pictures, which the page colours."""

import io
from itertools import product
from typing import Any

import numpy as np
from PIL import Image

from zsmil_core.results.report.pictures import data_url
from zsmil_core.shared.entries import Ints
from zsmil_core.shared.prediction import Scores

LEVELS = 41
"""0 is no tile; 1 to 41 run from one end of a layer's scale to the other."""
_EVIDENCE_REACH = 3.0
_FINER = 4


def grid_of(corners: Ints, side: int, scores: Scores, most_cells: int) -> dict[str, Any]:
    """Return the layers (heat, attention, then each class) one under another in a PNG, and where they lie.

    Tiles off one grid get smaller cells. Where a cell holds several tiles it shows the strongest, so that a small
    lesion stays in sight.
    """
    origin, span = corners.min(0), np.ptp(corners, axis=0) + side
    per_tile = 1 if not ((corners - origin) % side).any() else _FINER
    cell = side / per_tile * np.ceil(span.max() / side * per_tile / most_cells)
    (columns, rows), reach = np.ceil(span / cell).astype(int), max(1, round(side / cell))
    first = ((corners - origin + min(side, cell) / 2) // cell).astype(np.int64)
    # Evidence is scaled by how many tiles share the call, which makes it a logit whatever the lesion's size.
    evidence = scores.tile_scores / (scores.attention @ scores.attention) / _EVIDENCE_REACH
    values = np.column_stack([scores.heat, scores.attention / scores.attention.max(), evidence]).clip(-1, 1).T
    layers = np.zeros((len(values), rows * columns), np.uint8)
    for right, down in product(range(reach), repeat=2):
        cells = np.minimum(first[:, 1] + down, rows - 1) * columns + np.minimum(first[:, 0] + right, columns - 1)
        for at, (layer, own) in enumerate(zip(layers, values, strict=True)):
            order = np.argsort(np.abs(own)) if cell > side else slice(None)
            layer[cells[order]] = 1 + np.rint((LEVELS - 1) * (own if at < 2 else (own + 1) / 2))[order]
    png = io.BytesIO()
    Image.fromarray(layers.reshape(-1, columns)).save(png, "png", compress_level=3)
    place = {"x": int(origin[0]), "y": int(origin[1]), "cell": float(cell), "columns": int(columns), "rows": int(rows)}
    return place | {"layers": data_url(png.getvalue(), "png")}
