"""Tissue microarrays, whose cores come from many patients and so have no one diagnosis."""

import math
from collections.abc import Sequence

import numpy as np

from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.provenance import Scan

_FEWEST_CORES, _MOST_CORES = 9, 3000
_THINNEST_UM, _THICKEST_UM = 350, 3500
_ROUND = 0.72
"""The share of the circle around it that a core fills, torn or not. A square fills 0.64."""
_NEIGHBOURS, _REACH = 7, 1.85
"""Inside an array, a core has this many others within so many steps. In two rows of serial sections, none has."""


def count_cores(outlines: Sequence[np.ndarray], mpp: float) -> int:
    """Return the number of cores if much of the tissue is discs of one size, evenly spaced in rows; else 0."""
    import cv2

    circles = [cv2.minEnclosingCircle(outline) for outline in outlines]
    areas = np.array([cv2.contourArea(cv2.convexHull(outline)) for outline in outlines])
    centres, radii = np.array([centre for centre, _ in circles]), np.array([radius for _, radius in circles])
    across_um = 2 * radii * mpp
    cores = (areas >= _ROUND * math.pi * radii**2) & (across_um >= _THINNEST_UM) & (across_um <= _THICKEST_UM)
    if cores.any():
        cores &= _near_median(radii, radii[cores])
    if not _FEWEST_CORES <= cores.sum() <= _MOST_CORES or areas[cores].sum() < areas.sum() / 4:
        return 0
    distances = np.sort(np.linalg.norm(centres[cores, None] - centres[cores], axis=-1))[:, 1:]
    steps = distances[:, 0]
    in_rows = (distances[:, _NEIGHBOURS - 1] <= _REACH * np.median(steps)).any()
    return int(cores.sum()) if in_rows and _near_median(steps, steps).mean() >= 0.75 else 0


def check_one_specimen(scan: Scan, name: str) -> None:
    """Raise `SlideError` for a microarray. It is for slides of which the user has chosen no part."""
    if scan.cores:
        raise SlideError(
            f"{name} looks like a tissue microarray of {scan.cores} cores, which have no one diagnosis. In QuPath, "
            "outline the core to call as Region*, or all of the tissue if it is one specimen. For a folder of slides, "
            "export that as GeoJSON and give --annotations."
        )


def _near_median(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    return np.asarray(np.abs(values / np.median(among) - 1) <= 0.2)
