"""Putting another tool's tiles on their slide, in level-0 pixels."""

from contextlib import closing, suppress

import numpy as np
from numpy.typing import NDArray

from zsmil_core.features.foreign.contents import Positions
from zsmil_core.shared.entries import FeatureFile, Ints, Slide
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.provenance import Box
from zsmil_core.slides.pixel_size import mpp_of


def place(source: FeatureFile, positions: Positions | None) -> tuple[Ints | None, int, Box | None, float | None]:
    """Return the tiles' corners and side, and the slide's scanned area and pixel size, as far as they are known."""
    if positions is None:
        return None, 0, None, None
    corners, bounds, stated, size = positions.corners.astype(np.float64), positions.bounds, None, None
    if corners.ndim != 2 or corners.shape[1] != 2 or not (np.abs(corners) < 2**31).all():
        raise ValueError("its coordinates are not pairs of x and y")
    if source.slide:
        from zsmil_core.slides.opening import open_slide

        try:
            with closing(open_slide(source.slide)) as reader:
                bounds, stated, size = reader.bounds, reader.stated_mpp, (reader.width, reader.height)
        except SlideError as error:
            raise SlideError(f"{source.slide}: {error}") from None
    mpp = None
    with suppress(SlideError):
        mpp = mpp_of(Slide(source.path, source.mpp, source.fallback_mpp), stated)
    side, unit = positions.side or _step(corners), mpp if positions.in_um else 1
    if not side or not unit:
        return None, 0, bounds, mpp
    coords = np.rint(corners / unit).astype(np.int64)
    if size and (positions.slide_size not in (None, size) or (coords.max(0) > size).any()):
        raise SlideError(
            f"The tiles of {source.path} do not fit {source.slide} ({size[0]} × {size[1]} px). "
            "They are from another slide, or its pixel size is wrong."
        )
    return coords, round(side / unit), bounds, mpp


def _step(corners: NDArray[np.float64]) -> float | None:
    """Return the commonest distance between neighbours in a row or column. Each fragment may have its own grid."""
    steps = []
    for along, across in (corners.T, corners.T[::-1]):
        order = np.lexsort((along, across))
        gaps = np.diff(along[order])
        steps.append(gaps[(np.diff(across[order]) == 0) & (gaps > 0)])
    values, counts = np.unique(np.concatenate(steps), return_counts=True)
    if not len(values):
        return None
    # In a sample of the tiles, most neighbours are several steps apart.
    commonest = values[counts.argmax()]
    return float(values[(commonest % values == 0) & (counts >= counts.max() / 4)].min())
