"""What is kept of each labelled slide after one pass over its features."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from threading import Lock

import numpy as np
import torch

from zsmil_core.cohort.selection import select_tiles
from zsmil_core.features.supply import FeatureSupply
from zsmil_core.mil.anchored.pooling import Pooler
from zsmil_core.mil.examples import read_tiles
from zsmil_core.mil.metrics import Reals
from zsmil_core.mil.networks import AGGREGATORS, ZeroShotHead
from zsmil_core.mil.prototypes import Prototypes
from zsmil_core.shared.entries import Bag, Entry, Floats
from zsmil_core.shared.files import digest
from zsmil_core.shared.prediction import HeadInfo

_KEPT_BYTES = 32 << 20
"""Bags up to this size in all stay in memory, where opening their files would take longer than using them."""


@dataclass(frozen=True)
class Case:
    """A labelled slide."""

    entry: Entry
    target: int
    picture: str
    """The same for copies of one slide."""
    id: str
    """A digest of its features."""
    features: Callable[[], Floats]
    pooled: Mapping[str | None, Floats]
    """For each aggregator that learns nothing, a bag of one row that stands for the whole."""
    zero_shot: Mapping[int | None, Reals]
    """Probabilities, by `top_k`."""
    anchored: Floats
    """[poolings, dim]"""

    def reader(self, aggregator: str | None) -> Callable[[], Floats]:
        return partial(np.asarray, self.pooled[aggregator]) if aggregator in self.pooled else self.features


class CaseMaker:
    def __init__(
        self, info: HeadInfo, supply: FeatureSupply, prototypes: Prototypes | None, tops: set[int | None]
    ) -> None:
        self._classes, self._supply, self._room = info.classes, supply, _KEPT_BYTES
        self.pool = Pooler(prototypes, info.negative_index)
        start = prototypes and (torch.from_numpy(prototypes.vectors), prototypes.logit_scale)
        self._heads = {top: ZeroShotHead(*start, top) for top in tops} if start else {}
        self._one_at_a_time = Lock()

    def case_of(self, entry: Entry, bag: Bag) -> Case:
        rows = select_tiles(entry, bag).rows
        features = bag.rows(rows)
        tiles = torch.from_numpy(features)
        with self._one_at_a_time:
            pooled: dict[str | None, Floats] = {
                name: AGGREGATORS[name](tiles.shape[1]).pool(tiles)[None].numpy().copy() for name in ("bgap", "bgmp")
            }
            zero_shot = {
                top: head.logits(tiles).double().softmax(0).numpy().copy() for top, head in self._heads.items()
            }
            anchored = self.pool(features).vectors
            self._room -= features.nbytes
        read_again = partial(read_tiles, entry, self._supply.reader(entry))
        reader = partial(np.asarray, features) if self._room >= 0 else read_again
        picture, target = bag.origin.fingerprint, self._classes.index(entry.label or "")
        key = digest((picture, rows.tobytes(), pooled["bgap"].tobytes()))
        return Case(entry, target, picture, key, reader, pooled, zero_shot, anchored)
