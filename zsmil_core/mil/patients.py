"""Which slides count as one patient's."""

from collections.abc import Hashable, Sequence

import numpy as np

from zsmil_core.shared.entries import Entry, Ints
from zsmil_core.shared.names import name_key


def patients_of(entries: Sequence[Entry], *more: Sequence[Hashable]) -> Ints:
    """Number the entries by patient. Images of one slide are one patient's, whatever their sheet says."""
    return joined([[name_key(entry.patient or "") for entry in entries], [entry.source for entry in entries], *more])


def joined(ties: Sequence[Sequence[Hashable]]) -> Ints:
    """Number the slides so that any two with a value in common, other than an empty one, get the same number."""
    leader = list(range(len(ties[0])))

    def root(slide: int) -> int:
        while leader[slide] != slide:
            leader[slide] = leader[leader[slide]]
            slide = leader[slide]
        return slide

    for values in ties:
        first: dict[Hashable, int] = {}
        for slide, value in enumerate(values):
            if value:
                leader[root(slide)] = root(first.setdefault(value, slide))
    return np.unique([root(slide) for slide in range(len(leader))], return_inverse=True)[1].astype(np.int64)
