"""What the report shows of one slide, in the coordinates of its entry's view."""

from typing import Any

import numpy as np
import shapely

from zsmil_core.cohort.selection import Selection
from zsmil_core.results.report.grid import grid_of
from zsmil_core.results.report.pictures import Pictures
from zsmil_core.shared.entries import Bag, Entry, Ints
from zsmil_core.shared.names import name_key
from zsmil_core.shared.prediction import Scores
from zsmil_core.shared.provenance import Box, Scan

_HOT = 0.5


def slide_view(
    entry: Entry, bag: Bag, selection: Selection, scores: Scores, negative: str | None, pictures: Pictures, shown: int
) -> dict[str, Any]:
    """`shown` is how many tiles are pictured for the call, and how many against."""
    assert bag.coords is not None
    assert selection.corners is not None
    corners, side = selection.corners, bag.origin.side_level0
    evidence = scores.tile_scores[:, scores.probabilities.argmax()]
    order = np.argsort(-evidence, kind="stable")
    telling = [row for row in order[:shown] if evidence[row] > 0] + [r for r in order[::-1][:shown] if evidence[r] < 0]
    thumbnail, tiles = pictures.of(entry, bag.origin, bag.coords[selection.rows[telling]])
    frame, placing = _frame(entry, bag, corners)
    total = max(float(np.abs(evidence).sum()), 1e-30)
    return {
        "frame": frame,
        "thumbnail": thumbnail,
        "placing": placing,
        "mpp": bag.origin.mpp,
        "grid": grid_of(corners, side, scores, pictures.thumbnail_px // 3),
        "tiles": [
            {"at": corners[row].tolist(), "share": round(float(evidence[row]) / total, 6), "picture": picture}
            for row, picture in zip(telling, tiles, strict=True)
        ],
        "outlines": _outlines(entry, negative, corners + side / 2, scores, max(frame[2:]) / 1000),
    }


def _frame(entry: Entry, bag: Bag, corners: Ints) -> tuple[list[float], list[float] | None]:
    """Return the part of the view to draw, and the transform from a unit square to the thumbnail's place."""
    frame, side = bag.origin.frame, bag.origin.side_level0
    if frame is None:
        return [*(corners.min(0) - side).tolist(), *(np.ptp(corners, axis=0) + 3 * side).tolist()], None
    box: Box = frame.bounds if isinstance(frame, Scan) else frame
    points = entry.view.from_level0(
        np.array([box.x, box.y]) + np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * (box.width, box.height), frame
    )
    placing = [*(points[1] - points[0]).tolist(), *(points[2] - points[0]).tolist(), *points[0].tolist()]
    if entry.view.size:
        return [0, 0, *entry.view.size], placing
    return [*points.min(0).tolist(), *np.ptp(points, axis=0).tolist()], placing


def _outlines(
    entry: Entry, negative: str | None, centres: np.ndarray, scores: Scores, tolerance: float
) -> dict[str, Any] | None:
    """Return the outlines of lesions, and how well the hot tiles match them."""
    shapes = [
        region.shape
        for region in entry.regions or ()
        if region.shape is not None
        and (region.label not in (None, negative) or name_key(" ".join(region.names[:1])) in ("tumor", "tumour"))
    ]
    if not shapes:
        return None
    drawn = shapely.union_all(shapes)
    shapely.prepare(drawn)
    inside, hot = shapely.intersects_xy(drawn, *centres.T), scores.heat >= _HOT
    rings = shapely.get_rings(shapely.get_parts(shapely.simplify(drawn, tolerance)))
    return {
        "rings": [shapely.get_coordinates(ring).round().astype(int).tolist() for ring in rings],
        "dice": 2 * int((inside & hot).sum()) / max(1, int(inside.sum() + hot.sum())),
        "area": float(inside.mean()),
        "attention": float(scores.attention[inside].sum()),
    }
