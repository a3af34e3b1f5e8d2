"""Labelled bags: each labelled slide, and the tiles inside each labelled outline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

from zsmil_core.cohort.selection import select_tiles
from zsmil_core.features.supply import FeatureSupply
from zsmil_core.shared.entries import Bag, Entry, Failure, Floats, Ints
from zsmil_core.shared.errors import RefusedError, SlideError
from zsmil_core.shared.events import Notice, OnEvent, some_of
from zsmil_core.shared.files import digest
from zsmil_core.shared.prediction import TrainingSlide


@dataclass(frozen=True)
class Example:
    """A labelled bag, read when it is needed."""

    features: Callable[[], Floats]
    record: TrainingSlide
    slide: Callable[[], Floats]
    """All of the slide that it is on."""


def gather_examples(
    entries: Sequence[Entry], supply: FeatureSupply, on_event: OnEvent
) -> tuple[list[Example], list[Failure]]:
    """Return the entries' bags, and the entries that turned out to be unusable."""
    examples, failures, empty = [], [], []
    bag_of = lru_cache(maxsize=1)(lambda number: supply.bag(entries[number]))

    def features(number: int, rows: Ints) -> Floats:
        return bag_of(number).rows(rows)

    for number, entry in enumerate(entries):
        try:
            selection, origin = select_tiles(entry, bag_of(number), as_whole=bool(entry.label)), bag_of(number).origin
        except SlideError as error:
            failures.append(Failure(entry.id, str(error)))
            continue
        outlines = [(region.label, rows, True) for region, rows in selection.outlines]
        for label, rows, is_outline in [(entry.label, selection.rows, False), *outlines]:
            if label and len(rows):
                about = entry.id, entry.patient, label, origin.fingerprint, origin.mpp, entry.site
                record = TrainingSlide(*about, is_outline, digest(rows.tobytes()))
                examples.append(
                    Example(partial(features, number, rows), record, partial(features, number, selection.rows))
                )
            elif label:
                empty.append(f"{label} on {entry.title}")
    if empty:
        text = f"Not used: outlines with no tissue tile of their own: {some_of(empty)}."
        on_event(Notice(text, warning=True))
    return _distinct(examples), failures


def _distinct(examples: Sequence[Example]) -> list[Example]:
    """An image that is in the project twice, or an outline around all of a labelled slide, teaches once."""
    distinct: dict[tuple[str, str, str], Example] = {}
    for example in examples:
        distinct.setdefault((example.record.fingerprint, example.record.rows, example.record.label), example)
    first: dict[tuple[str, str], TrainingSlide] = {}
    for record in (example.record for example in distinct.values()):
        twin = first.setdefault((record.fingerprint, record.rows), record)
        if twin.label != record.label and twin.slide_id != record.slide_id:
            raise two_labels((twin.slide_id, twin.label), (record.slide_id, record.label))
    return list(distinct.values())


def read_tiles(entry: Entry, read: Callable[[], Bag]) -> Floats:
    """Return the features of the entry's own tiles."""
    bag = read()
    return bag.rows(select_tiles(entry, bag, as_whole=False).rows)


def two_labels(one: tuple[str, str | None], other: tuple[str, str | None]) -> RefusedError:
    return RefusedError(
        f"{one[0]} and {other[0]} are the same picture, but are labelled {one[1]} and {other[1]}. Keep one label."
    )
