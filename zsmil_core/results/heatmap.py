"""A slide's heatmap: one coloured, measured square for each tile, in the coordinates that QuPath shows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from zsmil_core.shared.entries import Ints, Pixels
from zsmil_core.shared.prediction import Scores

PREFIX = "zsmil: "
FILL_OPACITY = "0.5"
_BLUE_TO_RED = np.array([(40, 70, 200), (120, 190, 240), (250, 245, 190), (250, 160, 70), (210, 20, 30)])


@dataclass(frozen=True)
class Heatmap:
    corners: Ints
    """[tiles, 2]: each top-left x and y."""
    side: int
    measurements: dict[str, NDArray[np.floating]]
    colours: Pixels
    """[tiles, 3]"""


def build_heatmap(corners: Ints, side: int, scores: Scores, classes: Sequence[str]) -> Heatmap:
    """Colour by attention, from the slide's lowest to its highest on a log scale.

    A head that weighs all tiles alike, as zero-shot does, is coloured by each tile's probability of the called class.
    """
    attention = scores.attention / scores.attention.max()
    log_attention = np.log(np.maximum(attention, np.finfo(np.float32).tiny))
    if (lowest := log_attention.min()) < 0:
        heat = 1 - log_attention / lowest
    else:
        heat = scores.tile_scores[:, scores.probabilities.argmax()]
    stops = np.linspace(0, 1, len(_BLUE_TO_RED))
    colours = np.stack([np.interp(heat, stops, channel) for channel in _BLUE_TO_RED.T], axis=1)
    columns = zip(("attention", *classes), (attention, *scores.tile_scores.T), strict=True)
    return Heatmap(corners, side, {PREFIX + name: values for name, values in columns}, colours.round().astype(np.uint8))
