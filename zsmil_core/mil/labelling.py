"""Matching the entries' labels and annotations to classes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches

from zsmil_core.cohort.roles import Vocabulary
from zsmil_core.shared.entries import Cohort, Entry
from zsmil_core.shared.errors import RefusedError, SlideError
from zsmil_core.shared.events import Notice, OnEvent, Progress, counted, some_of
from zsmil_core.shared.names import is_missing, name_key


def with_regions(cohort: Cohort, on_event: OnEvent) -> list[Entry]:
    """Return the entries with the annotations that their source keeps. One whose annotations are damaged fails."""
    entries = []
    for number, entry in enumerate(cohort.entries, 1):
        try:
            if not entry.fault:
                entry = replace(entry, regions=cohort.read_regions(entry))
        except SlideError as error:
            entry = replace(entry, fault=str(error))
        entries.append(entry)
        if entry.name:
            on_event(Progress("Reading annotations", number, len(cohort.entries), "images"))
    return entries


def with_classes(
    entries: Sequence[Entry], classes: Sequence[str], mapping: Mapping[str, str], *, warn: OnEvent | None = None
) -> list[Entry]:
    """Return the entries with each label spelled as its class is, and each annotation in its role.

    An image's label that is no class is refused, or, where nothing is trained, passed over with a notice to `warn`.
    """
    vocabulary = Vocabulary(classes, mapping)
    matched, unknown = [], []
    for entry in entries:
        label = vocabulary.class_of(entry.label)
        if not label and not is_missing(entry.label) and not vocabulary.is_mapped(entry.label or ""):
            unknown.append(entry)
        regions = tuple(vocabulary.assign(region, label) for region in entry.regions or ())
        matched.append(replace(entry, label=label, regions=regions))
    if unknown:
        counts = Counter(entry.label for entry in unknown)
        listed = some_of([f"{label!r} on {counted(count, 'slide')}" for label, count in counts.items()])
        if warn:
            warn(Notice(f"Not used: labels that are not among the classes: {listed}.", warning=True))
            return matched
        by_key = {name_key(name): name for name in classes}
        near = get_close_matches(name_key(unknown[0].label or ""), by_key, n=1)
        raise RefusedError(
            f"Some labels are not among the classes {', '.join(classes)}: {listed}, first on {unknown[0].id}. "
            + (f"Is {by_key[near[0]]} meant? " if near else "")
            + 'Correct them, or say what each means with --map "LABEL=CLASS" or --map "LABEL=unused".'
        )
    return matched


def classes_taught(entry: Entry) -> set[str]:
    """Return the classes that an entry's label and outlines name."""
    return {label for label in (entry.label, *(region.label for region in entry.regions or ())) if label}
