"""Which of a slide's tiles belong to an entry, and to each of its outlines."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from zsmil_core.shared.entries import Bag, Entry, Ints, Region
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.provenance import Origin
from zsmil_core.slides.microarray import check_one_specimen


@dataclass(frozen=True)
class Selection:
    rows: Ints
    """The bag's rows that count for this entry."""
    corners: Ints | None
    """[rows, 2]: their top-left corners in the entry's view, if the bag has positions."""
    outlines: list[tuple[Region, Ints]]
    """Each labelled outline with its rows of the bag, which may be none."""


def select_tiles(entry: Entry, bag: Bag, *, as_whole: bool = True) -> Selection:
    """Raises `SlideError` if the view does not fit, no tile is left, or it is to be used `as_whole` and is an array."""
    side, name = bag.origin.side_level0, entry.title
    regions = [region for region in entry.regions or () if region.role != "unused"]
    if bag.coords is None:
        if regions:
            raise SlideError(f"{name}: its features have no positions, so its annotations cannot be applied.")
        return Selection(np.arange(len(bag.features)), None, [])
    try:
        centres = entry.view.from_level0(bag.coords + side / 2, bag.origin.frame)
    except SlideError as error:
        raise SlideError(f"{name}: {error}") from None
    keep = np.ones(len(centres), bool)
    if entry.view.size:  # as at a slide's edge, a tile counts if one of its quarter points is in the picture
        keep &= ((centres + side / 4 >= 0) & (centres - side / 4 <= entry.view.size)).all(1)
    inside = _tiles_inside(regions, centres, side) if regions else []
    if restricting := [rows for region, rows in zip(regions, inside, strict=True) if region.role == "restrict"]:
        keep &= np.isin(np.arange(len(keep)), np.concatenate(restricting))
    elif as_whole and keep.all() and isinstance(bag.origin, Origin):
        check_one_specimen(bag.origin.scan, name)
    # By label, the least area of a region around each tile.
    smallest = defaultdict[str | None, NDArray[np.float64]](lambda: np.full(len(keep), np.inf))
    for region, rows in zip(regions, inside, strict=True):
        if region.role == "ignore":
            keep[rows] = False
        elif region.role != "restrict":
            areas = smallest[region.label]
            areas[rows] = np.minimum(areas[rows], shapely.area(region.shape))
    # The tiles that a sample has only for the outlines' sake would tilt the slide's call.
    whole = keep & np.isin(np.arange(len(keep)), bag.sample.even) if bag.sample else keep
    if not whole.any():
        way_out = "Give a larger --max-tiles" if bag.sample else "Check those"
        raise SlideError(f"{name}: no tissue is left within its crop and Region* and outside Ignore*. {way_out}.")

    outlines = []
    for region, rows in zip(regions, inside, strict=True):
        if region.role == "label":
            # Where regions of different meaning overlap, the smaller one is the exception that the user drew.
            rivals = [
                areas[rows] > shapely.area(region.shape) for label, areas in smallest.items() if label != region.label
            ]
            outlines.append((region, rows[np.logical_and.reduce([keep[rows], *rivals])]))
    return Selection(np.flatnonzero(whole), np.rint(centres[whole] - side / 2).astype(np.int64), outlines)


def _tiles_inside(regions: list[Region], centres: NDArray[np.float64], side: int) -> list[Ints]:
    """Return each region's tiles: those whose centre it holds. A piece that holds none gets the tile it covers most."""
    squares = np.asarray(shapely.box(*(centres - side / 2).T, *(centres + side / 2).T))
    tree = shapely.STRtree(squares)

    def of_piece(piece: shapely.Polygon) -> Ints:
        near = tree.query(piece)
        shapely.prepare(piece)
        if len(held := near[shapely.intersects_xy(piece, *centres[near].T)]):
            return np.asarray(held, np.int64)
        shared = shapely.area(shapely.intersection(squares[near], piece))
        return np.asarray(near[[shared.argmax()]] if shared.any() else [], np.int64)

    return [np.unique(np.concatenate([of_piece(piece) for piece in shapely.get_parts(r.shape)])) for r in regions]
