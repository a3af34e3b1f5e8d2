"""Drawn slides: a patch of lung with one tumour, saved as a scanner would save it."""

from pathlib import Path

import cv2
import numpy as np
import tifffile

from zsmil_core.demo.drawing import GLASS, draw_tissue
from zsmil_core.shared.entries import Pixels

SIDE_AT_20X = 2560


def draw_slide(tumour: str, rng: np.random.Generator) -> Pixels:
    """Return a slide's pixels at 0.5 µm per pixel."""
    pixels = np.full((SIDE_AT_20X, SIDE_AT_20X, 3), GLASS, np.uint8)
    tissue = _patch(np.full(2, 0.5), 0.42, rng)
    lesion = tissue & _patch(rng.uniform(0.35, 0.65, 2), 0.3, rng)
    for kind, mask in (("normal", tissue), (tumour, lesion)):
        cv2.copyTo(draw_tissue(kind, SIDE_AT_20X, rng), mask, pixels)
    return pixels


def write_slide(path: Path, pixels_at_20x: Pixels, mpp: float) -> None:
    """Save an Aperio-style JPEG pyramid that was scanned at `mpp`."""
    with tifffile.TiffWriter(path) as file:
        for shrink in (1, 4, 16):
            zoom = 0.5 / mpp / shrink
            level = cv2.resize(pixels_at_20x, None, None, zoom, zoom, cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)
            description = f"Aperio Image Library\nA drawing, not tissue|AppMag = {10 / mpp:g}|MPP = {mpp}"
            file.write(level, tile=(240, 240), compression="jpeg", description=description, metadata=None)


def _patch(centre: np.ndarray, radius: float, rng: np.random.Generator) -> Pixels:
    """Return the mask of a wobbly disc. Its centre and radius are shares of the slide's side."""
    angles = np.linspace(0, 2 * np.pi, 180)
    wobble = 1 + sum(0.05 * np.sin(lobes * angles + rng.uniform(0, 7)) for lobes in (2, 3, 5))
    outline = centre + radius * (wobble * np.stack([np.cos(angles), np.sin(angles)])).T
    mask = np.zeros((SIDE_AT_20X, SIDE_AT_20X), np.uint8)
    cv2.fillPoly(mask, [(outline * SIDE_AT_20X).astype(np.int32)], (1,))
    return mask
