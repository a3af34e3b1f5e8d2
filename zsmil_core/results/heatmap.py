"""A slide's heatmap: one coloured, measured square for each tile, in the coordinates that QuPath shows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from zsmil_core.shared.entries import Ints, Pixels
from zsmil_core.shared.prediction import Scores

PREFIX = "zsmil: "
FILL_OPACITY = "0.5"
BLUE_TO_RED = np.array([(40, 70, 200), (120, 190, 240), (250, 245, 190), (250, 160, 70), (210, 20, 30)])


@dataclass(frozen=True)
class Heatmap:
    corners: Ints
    """[tiles, 2]: each top-left x and y."""
    side: int
    measurements: dict[str, NDArray[np.floating]]
    colours: Pixels
    """[tiles, 3]"""


def build_heatmap(corners: Ints, side: int, scores: Scores, classes: Sequence[str]) -> Heatmap:
    values = scores.attention / scores.attention.max(), *scores.tile_scores.T
    measurements = {PREFIX + name: own for name, own in zip(("attention", *classes), values, strict=True)}
    return Heatmap(corners, side, measurements, colours_of(scores.heat))


def colours_of(heat: NDArray[np.floating]) -> Pixels:
    """From blue at 0 to red at 1."""
    stops = np.linspace(0, 1, len(BLUE_TO_RED))
    return np.stack([np.interp(heat, stops, channel) for channel in BLUE_TO_RED.T], axis=1).round().astype(np.uint8)
