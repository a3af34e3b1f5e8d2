"""What saturation alone gets wrong: pen ink and coverslip edges, which it takes for tissue, and fat, which it misses.

All sizes are in pixels of `MARKS_MPP`.
"""

import cv2
import numpy as np

from zsmil_core.shared.entries import Pixels
from zsmil_core.slides.colours import Colours

MARKS_MPP = 16.0
_THINNEST_STROKE_PX, _SMALLEST_MARK_PX, _SHORTEST_EDGE_PX = 5, 20, 95
_RIM_PX, _RIM_STEPS = 5, 6
_FAT_CELL_PX, _SMALLEST_FAT_PX = 9, 15


def find_marks(colours: Colours) -> Pixels:
    """Return the mask of pen strokes, black areas and edges. Specks of pigment and inked margins are thinner, and stay.

    Other stains than H&E have the colours of ink, so with them only what is smooth counts.
    """
    counts = np.True_ if colours.is_h_and_e else colours.smooth
    inky = (colours.inky & counts).view(np.uint8)
    if not inky.any():
        return inky
    widened = _grown(inky, 3)  # so that a thin edge may be a little askew
    marks = _opened(inky, _THINNEST_STROKE_PX, _THINNEST_STROKE_PX)
    marks |= _opened(widened, _SHORTEST_EDGE_PX, 1) | _opened(widened, 1, _SHORTEST_EDGE_PX)
    if colours.is_h_and_e:  # away from tissue, a mark may have any shape
        marks |= widened & (1 - _grown(_opened(colours.h_and_e.view(np.uint8), 3, 3), _FAT_CELL_PX))
    for outline in cv2.findContours(marks, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        if max(cv2.boundingRect(outline)[2:]) < _SMALLEST_MARK_PX:
            cv2.fillPoly(marks, [outline], (0,))
    if not marks.any():
        return marks
    faint = colours.faintly_inky & counts
    for _ in range(_RIM_STEPS):
        marks |= _grown(marks, _RIM_PX) & faint
    return _grown(marks, _RIM_PX)


def unscanned(colours: Colours) -> Pixels:
    """Return the mask of the black areas that reach the slide's edge, with their rim."""
    black = np.pad(colours.black.view(np.uint8), 1, constant_values=1)
    cv2.floodFill(black, None, (0, 0), (2,))
    return _grown((black[1:-1, 1:-1] == 2).view(np.uint8), 3 * _RIM_PX)


def find_fat(colours: Colours, tissue: Pixels) -> Pixels:
    """Return the mask of wide meshes or sheets of faint pink that `tissue` lacks, grown to meet it."""
    cell = np.ones((_FAT_CELL_PX, _FAT_CELL_PX), np.uint8)
    mesh = np.asarray(cv2.morphologyEx(colours.pink.view(np.uint8), cv2.MORPH_CLOSE, cell), np.uint8)
    return _grown(_opened(mesh & (1 - tissue), _SMALLEST_FAT_PX, _SMALLEST_FAT_PX), _SMALLEST_FAT_PX) & mesh


def _opened(mask: Pixels, width: int, height: int) -> Pixels:
    """Return the parts of a mask in which such a rectangle fits."""
    kernel = np.ones((height, width), np.uint8)
    return np.asarray(cv2.dilate(cv2.erode(mask, kernel, borderValue=(0,)), kernel), np.uint8)


def _grown(mask: Pixels, across: int) -> Pixels:
    return np.asarray(cv2.dilate(mask, np.ones((across, across), np.uint8)), np.uint8)
