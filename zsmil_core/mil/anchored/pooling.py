"""What the fit needs of each bag, and of the cohort as a whole. Neither uses a label."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch

from zsmil_core.mil.anchored.network import TEXT, TextAttention
from zsmil_core.mil.metrics import Reals
from zsmil_core.mil.prototypes import Prototypes
from zsmil_core.shared.entries import Floats

MOST_SLIDES = 256
"""More slides than this tell little more of where a cohort lies."""
_SAMPLED_TILES = 256
Item = TypeVar("Item")


@dataclass(frozen=True)
class Pooled:
    vectors: Floats
    """[poolings, dim]"""
    highest_odds: float
    sample: Floats
    """Some tiles, drawn by attention."""


@dataclass(frozen=True)
class Population:
    slides: Reals
    """[slides, poolings, dim]"""
    within: Reals
    """[dim, dim]: how tiles scatter within a slide."""


class Pooler:
    """Pools a bag as the anchored head does. Without `prototypes`, there is only the even mean."""

    def __init__(self, prototypes: Prototypes | None, negative: int | None) -> None:
        self.prototypes, self.negative, self._attention = prototypes, negative, None
        if prototypes:
            vectors, background = map(torch.from_numpy, (prototypes.vectors, prototypes.background_or_empty))
            self._attention = TextAttention(vectors, background, prototypes.logit_scale, negative)

    @property
    def poolings(self) -> int:
        return self._attention.poolings if self._attention else 1

    def __call__(self, features: Floats) -> Pooled:
        """Pool unit-length features."""
        tiles = torch.from_numpy(features)
        if self._attention:
            weights, odds = self._attention(tiles @ self._attention.directions.T)
        else:
            weights, odds = torch.full((1, len(tiles)), 1 / len(tiles)), torch.zeros(1)
        vectors, by_text, count = weights @ tiles, min(TEXT, len(weights) - 1), min(len(tiles), _SAMPLED_TILES)
        rows = torch.searchsorted(weights[by_text].cumsum(0), (torch.arange(count) + 0.5) / count)
        sample = tiles[rows.clamp_max(len(tiles) - 1)]
        # A copy, since a small tensor that is kept pins the freed memory of the bags around it.
        return Pooled(vectors.numpy().copy(), float(odds.max()), sample.numpy())


def population_of(slides: Iterable[Pooled]) -> Population:
    vectors, within = [], torch.zeros(())
    for slide in slides:
        sample = torch.from_numpy(slide.sample - slide.sample.mean(0))
        vectors.append(slide.vectors)
        within = within + sample.T @ sample
    return Population(np.array(vectors, np.float64), within.double().numpy())


def spread_over(items: Sequence[Item]) -> list[Item]:
    """Return at most `MOST_SLIDES`, the same ones each time."""
    return [items[at] for at in np.sort(np.random.default_rng(0).permutation(len(items))[:MOST_SLIDES])]
