"""Telling the user what was found for each class, and what is not used."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from zsmil_core.mil.task import Task
from zsmil_core.shared.entries import Entry
from zsmil_core.shared.events import Notice, counted, some_of

_ROLES = {"background": "Background", "ignore": "Left out", "restrict": "Restricting their slides"}


def describe_regions(entries: Sequence[Entry]) -> Iterator[Notice]:
    """Yield what becomes of the annotations that are not labels, and of entries that cannot be used."""
    used, unused = defaultdict[str, Counter[str]](Counter), defaultdict[tuple[str, str], list[str]](list)
    for entry in entries:
        for region in entry.regions or ():
            if region.role in _ROLES:
                used[_ROLES[region.role]][": ".join(region.names)] += 1
            elif region.role == "unused":
                unused[": ".join(region.names), region.why_unused].append(entry.title)
    for role, counts in used.items():
        yield Notice(f"{role}: {', '.join(f'{count:,} × {name}' for name, count in counts.items())}.")
    for (name, why), images in unused.items():
        what = f"{len(images):,} × {name or 'unclassified'}"
        yield Notice(f"Not used: {what} ({why}), on {some_of(list(dict.fromkeys(images)), 3)}.", warning=bool(name))
    faults = [f"{entry.title}: {entry.fault}" for entry in entries if entry.fault]
    for fault in faults[:10]:
        yield Notice(f"Not used: {fault}", warning=True)
    if faults[10:]:
        yield Notice(f"Not used: {counted(len(faults[10:]), 'more image')}.", warning=True)


def describe_classes(task: Task, entries: Sequence[Entry], ready: str | Path | None) -> Iterator[Notice]:
    if ready:
        yield Notice(f"Task {task.name}. The prototypes are those in {ready}.")
    elif task.has_words:
        templates = f"{counted(len(task.templates), 'template')}, such as {task.templates[-1]!r}"
        yield Notice(f"Task {task.name}. The prompts are each description in {templates}.")
    else:
        yield Notice(
            f"Task {task.name}. The labels are codes, so the classes are learnt from the labelled tiles alone."
        )
    if task.negative:
        yield Notice(f"This is a detection task: {task.negative} is the absence of the other classes.")
    usable = [entry for entry in entries if not entry.fault]
    slides = Counter(entry.label for entry in usable)
    outlines = Counter(region.label for entry in usable for region in entry.regions or () if region.label)
    for name, descriptions in task.classes.items():
        found = counted(slides[name], "labelled slide") + (
            f", {counted(outlines[name], 'outline')}" if outlines else ""
        )
        yield Notice(f"  {name}: {found}." + (f" Described as: {'; '.join(descriptions)}." if descriptions else ""))
