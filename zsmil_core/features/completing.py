"""Joining newly encoded tiles to those that were stored."""

from dataclasses import replace

import numpy as np

from zsmil_core.shared.entries import Bag, Sample
from zsmil_core.shared.provenance import Origin
from zsmil_core.slides.sampling import rows_of, spread_evenly


def completed(new: Bag, stored: Bag | None) -> Bag:
    """Return one bag in the slide's reading order. If it is still a sample, it says which of its rows lie evenly."""
    if new.sample is None:
        return new
    assert isinstance(new.origin, Origin)
    bags, all_coords = [new, stored] if stored else [new], new.sample.all_coords
    rows = rows_of(all_coords, np.concatenate([bag.coords for bag in bags if bag.coords is not None]))
    features, present = np.concatenate([bag.features for bag in bags])[rows[rows >= 0]], rows >= 0
    if present.all():
        return Bag(features, all_coords, replace(new.origin, is_sample=False))
    order = spread_evenly(all_coords, new.origin.side_level0)
    even = np.sort(order[: present[order].argmin()])
    return Bag(features, all_coords[present], new.origin, Sample(all_coords, (present.cumsum() - 1)[even]))
