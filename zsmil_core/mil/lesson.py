"""What a head is to learn, and from which entries: all that can be settled before any slide is opened."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from zsmil_core.cohort.roles import named_classes
from zsmil_core.mil.labelling import classes_taught, with_classes
from zsmil_core.mil.task import Task, load_task, task_from_labels
from zsmil_core.shared.choices import Method
from zsmil_core.shared.entries import Entry, Failure
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import Notice, OnEvent, counted, some_of
from zsmil_core.shared.names import is_missing

_ROLES = {"background": "Background", "ignore": "Left out", "restrict": "Restricting their slides"}


@dataclass(frozen=True)
class Lesson:
    task: Task
    entries: list[Entry]
    labelled: list[Entry]
    """The entries to train on."""
    method: Method | None

    def check_taught(self, taught: set[str], failures: Sequence[Failure], on_event: OnEvent) -> None:
        """Refuse to go on as zero-shot where that is not what was asked for, now that the bags are known."""
        missing = [name for name in self.task.classes if name not in taught]
        only_outlines = self.labelled and not taught and not any(entry.label for entry in self.labelled)
        if only_outlines or (self.method == "zs-mil" and len(taught) < 2) or (missing and not self.task.has_words):
            raise RefusedError(
                f"No usable slide or outline is labelled {', '.join(missing)}, so no head was made. Label some, or "
                f"give --task with --method zero-shot. {some_of([failure.reason for failure in failures], 3)}".strip()
            )
        if missing and self.labelled:
            outcome = "Text alone calls it" if len(taught) > 1 else "Training needs two, so the head is zero-shot"
            on_event(Notice(f"No usable slide or outline is labelled {', '.join(missing)}. {outcome}.", warning=True))


def plan_lesson(
    entries: Sequence[Entry],
    task: Task | str | Path | None,
    method: Method | None,
    mapping: Mapping[str, str],
    on_event: OnEvent,
) -> Lesson:
    """Tell the user what was found and what is not used, and refuse labels that cannot teach what was asked."""
    task = _task_of_labels(entries, mapping) if task is None else task if isinstance(task, Task) else load_task(task)
    entries = with_classes(entries, list(task.classes), mapping, warn=on_event if method == "zero-shot" else None)
    for notice in (*_describe_classes(task, entries), *describe_regions(entries)):
        on_event(notice)
    labelled = [] if method == "zero-shot" else [entry for entry in entries if classes_taught(entry)]
    taught = {name for entry in labelled for name in classes_taught(entry)}
    unused = {": ".join(r.names) for entry in entries for r in entry.regions or () if r.role == "unused" and r.names}
    if unused and not taught and method != "zero-shot":
        raise RefusedError(
            f"None of the classified annotations ({some_of(sorted(unused))}) can be used as a label, for the reasons "
            'above. Label the images, say what a class means with --map "NAME=CLASS", or give --method zero-shot.'
        )
    if not task.has_words and method == "zero-shot":
        raise RefusedError("The labels are codes, which give zero-shot nothing to go by. Give --task or --class.")
    if method == "zs-mil" and len(taught) < 2:
        raise RefusedError("--method zs-mil needs labels of two classes or more. Label more slides, or leave it out.")
    return Lesson(task, entries, labelled, method)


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


def _describe_classes(task: Task, entries: Sequence[Entry]) -> Iterator[Notice]:
    if task.has_words:
        templates = f"{counted(len(task.templates), 'template')}, such as {task.templates[-1]!r}"
        yield Notice(f"Task {task.name}. The prompts are each description in {templates}.")
    else:
        yield Notice(
            f"Task {task.name}. The labels are codes, so each class starts from the mean of its labelled tiles."
        )
    usable = [entry for entry in entries if not entry.fault]
    slides = Counter(entry.label for entry in usable)
    outlines = Counter(region.label for entry in usable for region in entry.regions or () if region.label)
    for name, descriptions in task.classes.items():
        found = counted(slides[name], "labelled slide") + (
            f", {counted(outlines[name], 'outline')}" if outlines else ""
        )
        yield Notice(f"  {name}: {found}." + (f" Described as: {'; '.join(descriptions)}." if descriptions else ""))


def _task_of_labels(entries: Sequence[Entry], mapping: Mapping[str, str]) -> Task:
    labels = [entry.label for entry in entries if entry.label and not is_missing(entry.label)]
    classes = named_classes(labels, [region for entry in entries for region in entry.regions or ()], mapping)
    if len(classes) < 2:
        raise RefusedError(
            f"No task is given, and the labels name {f'only {classes[0]}' if classes else 'no class'}. Give --task, "
            'such as --task nsclc, or each class as --class "NAME=description", or label a second class. '
            'To make a class of a stock one, give --map "Stroma=Stroma".'
        )
    return task_from_labels(classes)
