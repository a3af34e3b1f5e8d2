"""Encoding only some of a slide's tiles."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from zsmil_core.shared.entries import Ints, Region
from zsmil_core.shared.provenance import Scan
from zsmil_core.shared.view import View

_BITS = 24


@dataclass(frozen=True)
class Wanted:
    """An even sample of `most` tiles, or all, with every tile under an outline. Those in `have` are not read again."""

    most: int | None = None
    outlines: tuple[tuple[View, Region], ...] = ()
    have: Ints | None = None

    def missing(self, coords: Ints, side: int, scan: Scan) -> NDArray[np.bool_]:
        """Return which of all of a slide's tiles are still to be encoded."""
        wanted = np.zeros(len(coords), bool)
        wanted[spread_evenly(coords, side)[: self.most]] = True
        for view in {view for view, _ in self.outlines} if self.most else ():
            import shapely

            centres = view.from_level0(coords + side / 2, scan)
            tiles = shapely.STRtree(np.asarray(shapely.box(*(centres - side / 2).T, *(centres + side / 2).T)))
            wanted[tiles.query(np.array([r.shape for own, r in self.outlines if own == view]), "intersects")[1]] = True
        return wanted if self.have is None else wanted & (rows_of(coords, self.have) < 0)


def spread_evenly(coords: Ints, side: int) -> Ints:
    """Return the rows in an order of which every beginning covers the tissue evenly.

    Tiles are strung along a Z-order curve, and picked from it in steps of the golden ratio.
    """
    (x, y), curve = ((coords - coords.min(0)) // side).T, np.zeros(len(coords), np.int64)
    for bit in range(_BITS):
        curve = curve | (x >> bit & 1) << 2 * bit | (y >> bit & 1) << 2 * bit + 1
    golden = np.argsort(np.argsort(np.arange(len(coords)) * (5**0.5 - 1) / 2 % 1))
    return np.argsort(curve)[golden]


def rows_of(coords: Ints, among: Ints) -> Ints:
    """Return where each position is `among` others, or -1."""
    rows = {(x, y): row for row, (x, y) in enumerate(among.tolist())}
    return np.array([rows.get((x, y), -1) for x, y in coords.tolist()], np.int64)
