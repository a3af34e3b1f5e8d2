"""Where no text says what is background, the labels do: tissue that all classes have alike is no sign of any."""

import numpy as np

from zsmil_core.mil.metrics import Reals
from zsmil_core.mil.prototypes import unit
from zsmil_core.shared.entries import Floats, Ints

_MOST_KINDS, _ROUNDS = 48, 10
_STRAY = 0.002
"""A share of each class that any kind is credited with, so that a few tiles prove little."""


def kinds_of_tissue(samples: list[Floats], targets: Ints, classes: int) -> tuple[Floats, Reals]:
    """Cluster the bags' tiles. Return the centres, and how much each belongs to each class [kinds, classes], 0 to 1."""
    rng, sizes = np.random.default_rng(0), np.array([len(sample) for sample in samples])
    tiles, bags = np.concatenate(samples), np.repeat(np.arange(len(samples)), sizes)
    # With more kinds than the slides support, one slide's own stain becomes a kind, and seems a sign of its class.
    centres, count = tiles[:1], min(2 * classes + len(samples) // 8, _MOST_KINDS, len(tiles))
    while len(centres) < count:  # k-means++, so that a small lesion gets a centre of its own
        gaps = (1 - (tiles @ centres.T).max(1)).astype(np.float64).clip(1e-9) ** 2
        centres = np.vstack([centres, tiles[rng.choice(len(tiles), p=gaps / gaps.sum())]])
    for _ in range(_ROUNDS):
        members = (tiles @ centres.T).argmax(1)[:, None] == np.arange(len(centres))
        centres = unit(members.T.astype(np.float32) @ tiles + 1e-3 * centres)
    weights = np.eye(classes)[targets[bags]] / sizes[bags, None]
    shares = members.T @ weights / weights.sum(0).clip(1e-12) + _STRAY
    return centres, ((classes * shares / shares.sum(1, keepdims=True) - 1) / (classes - 1)).clip(0)
