"""One pass over the labelled slides, which finds the unusable ones and keeps a few numbers of each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from zsmil_core.cohort.selection import select_tiles
from zsmil_core.features.supply import FeatureSupply
from zsmil_core.mil.anchored.pooling import Pooler
from zsmil_core.mil.metrics import Reals
from zsmil_core.mil.networks import AGGREGATORS, ZeroShotHead
from zsmil_core.mil.prototypes import Prototypes
from zsmil_core.shared.ahead import ahead
from zsmil_core.shared.entries import Bag, Entry, Failure, Floats, Ints
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.events import OnEvent, Progress
from zsmil_core.shared.files import digest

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


def survey(
    entries: Sequence[Entry],
    classes: Sequence[str],
    supply: FeatureSupply,
    prototypes: Prototypes | None,
    pool: Pooler,
    tops: set[int | None],
    on_event: OnEvent,
) -> tuple[list[Case], list[Failure]]:
    start = prototypes and (torch.from_numpy(prototypes.vectors), prototypes.logit_scale)
    heads = {top: ZeroShotHead(*start, top) for top in tops} if start else {}
    cases, failures, room = [], [], _KEPT_BYTES
    for number, (entry, reading) in enumerate(ahead(supply.bag, entries), 1):
        on_event(Progress("Reading", number, len(entries), "slides"))
        try:
            bag = reading.result()
            rows = select_tiles(entry, bag).rows
        except SlideError as error:
            failures.append(Failure(entry.id, str(error)))
            continue
        some = None if len(rows) == len(bag.features) else rows
        features, room = bag.rows(rows), room - bag.features.nbytes
        tiles = torch.from_numpy(features)
        pooled: dict[str | None, Floats] = {
            name: AGGREGATORS[name](tiles.shape[1]).pool(tiles)[None].numpy() for name in ("bgap", "bgmp")
        }
        zero_shot = {top: head.logits(tiles).double().softmax(0).numpy() for top, head in heads.items()}
        reader = partial(np.asarray, features) if room >= 0 else partial(_rows, supply.reader(entry), some)
        picture, target = bag.origin.fingerprint, classes.index(entry.label or "")
        key = digest((picture, rows.tobytes(), pooled["bgap"].tobytes()))
        cases.append(Case(entry, target, picture, key, reader, pooled, zero_shot, pool(features).vectors))
    return cases, failures


def _rows(read: Callable[[], Bag], rows: Ints | None) -> Floats:
    return read().features if rows is None else read().features[rows]
