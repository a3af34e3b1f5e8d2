"""Which pixel size a slide is cut by. It is never guessed."""

import math

from zsmil_core.shared.entries import Slide
from zsmil_core.shared.errors import SlideError

FINEST_MPP, COARSEST_MPP = 0.06, 16.0
"""From beyond a 100x objective to beyond a 1.25x one. A TIFF that is tagged 72 dpi claims 352.8."""

StatedMpp = tuple[float, float] | None


def is_possible(mpp: float) -> bool:
    return FINEST_MPP <= mpp <= COARSEST_MPP


def is_believable(stated: StatedMpp) -> bool:
    return stated is not None and all(map(is_possible, stated))


def parse_mpp(x: object, y: object) -> StatedMpp:
    """Return a reader's two values as numbers. Some scanners write `0,499`."""
    try:
        stated = float(str(x).replace(",", ".")), float(str(y).replace(",", "."))
    except ValueError:
        return None
    return stated if all(0 < value < math.inf for value in stated) else None


def mpp_of(slide: Slide, stated: StatedMpp) -> float:
    """Return the pixel size that the grid of tiles is laid out by: of an oblong pixel, its longer side."""
    size = _size_of(slide, stated)
    return sum(size) / 2 if _is_square(size) else max(size)


def aspect_of(slide: Slide, stated: StatedMpp) -> float:
    """Return a pixel's height over its width."""
    size = _size_of(slide, stated)
    return 1.0 if _is_square(size) else size[1] / size[0]


def _is_square(size: tuple[float, float]) -> bool:
    return math.isclose(*size, rel_tol=0.02)


def _size_of(slide: Slide, stated: StatedMpp) -> tuple[float, float]:
    """Return the user's override, else the file's own pixel size, else the user's fallback."""
    if slide.mpp is not None:
        return slide.mpp if isinstance(slide.mpp, tuple) else (slide.mpp, slide.mpp)
    if stated is not None and is_believable(stated):
        return stated
    if slide.fallback_mpp is not None:
        return slide.fallback_mpp, slide.fallback_mpp
    fault = "it states no pixel size" if stated is None else f"it states an impossible pixel size, {stated[0]:.4g} µm"
    raise SlideError(
        f"{fault}. Give the true one with --slide-mpp (about 0.5 for a 20x scan, 0.25 for 40x), "
        "or in an mpp column of the label sheet."
    )
