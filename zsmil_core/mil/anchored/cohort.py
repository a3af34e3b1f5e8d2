"""Where a cohort lies. No label goes into it, so it is remembered from one round of labelling to the next."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from zsmil_core.features.supply import FeatureSupply
from zsmil_core.mil.anchored.pooling import MOST_SLIDES, Pooled, Pooler, Population, population_of, spread_over
from zsmil_core.mil.examples import read_tiles
from zsmil_core.shared.ahead import ahead
from zsmil_core.shared.entries import Entry
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.events import Notice, OnEvent, Progress
from zsmil_core.shared.files import digest, write_whole

_REVISION = 1
"""Raise it when pooling changes."""


def population_from(
    entries: Sequence[Entry], supply: FeatureSupply, pool: Pooler, cache: Path, on_event: OnEvent
) -> Population:
    """Use the slides whose features are at hand, labelled or not."""
    stored = [entry for entry in entries if supply.has(entry)]
    if len(stored) < min(MOST_SLIDES, len(entries)):
        text = f"Only {len(stored):,} of {len(entries):,} slides are encoded. The head learns from unlabelled ones too"
        on_event(Notice(f"{text}, so it is a little better after `zsmil encode`."))
    chosen = spread_over(stored)
    pooling = pool.prototypes and pool.prototypes.id, pool.negative
    key = digest((_REVISION, pooling, [(supply.state(entry), _narrowing(entry)) for entry in chosen]))
    with suppress(OSError, SafetensorError):
        return Population(**load_file(cache / key))
    population = population_of(_pooled(chosen, supply, pool, on_event))
    for earlier in cache.glob("*"):
        earlier.unlink()
    write_whole(cache / key, save(vars(population)))
    return population


def _narrowing(entry: Entry) -> object:
    """Return all that decides which of a slide's tiles are the entry's."""
    return entry.view, [
        (r.role, r.shape.wkb) for r in entry.regions or () if r.shape and r.role in ("ignore", "restrict")
    ]


def _pooled(entries: Sequence[Entry], supply: FeatureSupply, pool: Pooler, on_event: OnEvent) -> Iterator[Pooled]:
    for number, (_, reading) in enumerate(ahead(lambda entry: read_tiles(entry, supply.reader(entry)), entries), 1):
        with suppress(SlideError):  # it fails aloud when it is called
            yield pool(reading.result())
        on_event(Progress("Training", number, len(entries), "slides"))
