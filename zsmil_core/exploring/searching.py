"""`zsmil search`: the cohort's tiles that best match a phrase or an example."""

import heapq
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np

from zsmil_core.cohort.naming import EntryNames
from zsmil_core.cohort.selection import Selection, select_tiles
from zsmil_core.job import Job, Options, Summary, start_job
from zsmil_core.mil.labelling import with_classes, with_regions
from zsmil_core.mil.starting import phrase_vector
from zsmil_core.results.hits import Found, Hit, files_of
from zsmil_core.shared.choices import check_range
from zsmil_core.shared.entries import Bag, Cohort, Entry, Floats
from zsmil_core.shared.errors import RefusedError, SlideError
from zsmil_core.shared.events import Notice, some_of
from zsmil_core.shared.files import digest
from zsmil_core.workflow import begin


def search(
    cohort: Cohort, text: str | None = None, *, like: str | None = None, top: int = 50, **options: Unpack[Options]
) -> Summary:
    """Rank the slides by their best tile, and write the `top` tiles of all. `like` is `SLIDE:X,Y`."""
    check_range("--top", top, 1, 5000)
    text = " ".join((text or "").split())
    if bool(text) == bool(like):
        raise RefusedError('Give either a phrase, such as "keratin pearls", or --like SLIDE:X,Y.')
    on_event = begin(cohort, options, Options)
    entries = with_classes(with_regions(cohort, on_event), (), {}, warn=lambda _: None)
    example = _example(like, entries) if like else None
    with start_job(cohort, options, text=bool(text)) as job:
        if example:
            job.supply_features(entries)
            query, itself = _tile_at(job, *example)
        else:  # the phrase comes first, since it may be refused
            query, itself = phrase_vector(text, job.supply, job.out.cache / "prompts"), None
            job.supply_features(entries)
        sampled: list[str] = []

        def best_of(entry: Entry, bag: Bag) -> list[Hit]:
            sampled.extend([entry.id] if bag.sample else [])
            return [hit for hit in _best_tiles(entry, bag, query, top + 1) if (entry.id, hit.row) != itself][:top]

        slides, hits = dict[str, float](), list[Hit]()
        for entry, own in job.each_bag(entries, best_of, "Searching"):
            slides[entry.id] = own[0].score if own else -1.0
            hits = heapq.nlargest(top, [*hits, *own], key=lambda hit: hit.score)
        if sampled:
            on_event(Notice(f"Only a sample of the tiles was searched on {some_of(sorted(sampled))}.", warning=True))
        words = text or f"like {like}"
        name = f"{re.sub(r'[^a-z0-9]+', '-', words.lower()).strip('-')[:60] or 'phrase'}-{digest(words)[:4]}"
        found = Found(words, job.out.path / "search" / name, dict(sorted(slides.items(), key=lambda x: -x[1])), hits)
        job.out.save_folder(found.folder, files_of(found, job.out.cache / "pictures"))
        return replace(job.summary(entries), found=found)


def _searched(entry: Entry, bag: Bag) -> Selection:
    """A search takes every stored tile, also of a sample's outlines and of a microarray."""
    return select_tiles(entry, replace(bag, sample=None), as_whole=False)


def _best_tiles(entry: Entry, bag: Bag, query: Floats, count: int) -> list[Hit]:
    selection = _searched(entry, bag)
    if bag.features.shape[1] != len(query):
        raise RefusedError(f"{entry.id} has {bag.features.shape[1]} dimensions, but the text has {len(query)}.")
    scores = np.vecdot(bag.features, query)[selection.rows]  # not @, whose threads would fight the readers
    best = np.argpartition(-scores, min(count, len(scores) - 1))[:count]
    best = best[np.argsort(-scores[best], kind="stable")]
    columns = [scores[best].tolist(), selection.rows[best].tolist()]
    if selection.corners is not None and bag.coords is not None:
        columns += [selection.corners[best].tolist(), bag.coords[selection.rows[best]].tolist()]
    return [Hit(entry, bag.origin, *values) for values in zip(*columns, strict=True)]


def _example(like: str, entries: Sequence[Entry]) -> tuple[Entry, float, float]:
    if not (parts := re.fullmatch(r"(.+):\s*(-?\d+\.?\d*)\s*,\s*(-?\d+\.?\d*)\s*", like)):
        raise RefusedError(f"--like {like} must be SLIDE:X,Y, in the pixels that QuPath shows, such as a:1200,800.")
    if (name := EntryNames(entries).find(parts[1], "--like")) is None:
        raise RefusedError(f"--like {like} names no slide. Give an id such as {entries[0].id}.")
    return next(entry for entry in entries if entry.id == name), float(parts[2]), float(parts[3])


def _tile_at(job: Job, entry: Entry, x: float, y: float) -> tuple[Floats, tuple[str, int]]:
    """Return the features of the tile that holds a point, and which tile that is."""
    try:
        if not job.usable([entry]):
            raise SlideError(f"{entry.id} has no features; `zsmil encode` says why.")
        bag = job.supply.bag(entry)
        selection = _searched(entry, bag)
    except SlideError as error:
        raise RefusedError(f"--like: {error}") from error
    if selection.corners is None:
        raise RefusedError(f"--like: the features of {entry.id} have no positions. Search with a phrase.")
    side = bag.origin.side_level0
    distances = np.abs(selection.corners + side / 2 - np.array([x, y]) - 0.25).max(1)
    if distances[nearest := distances.argmin()] > side / 2:
        left, upper = selection.corners[nearest] + side // 2
        raise RefusedError(f"--like: no tile of {entry.id} lies at {x:g},{y:g}. The nearest is at {left},{upper}.")
    return bag.features[selection.rows[nearest]].copy(), (entry.id, int(selection.rows[nearest]))
