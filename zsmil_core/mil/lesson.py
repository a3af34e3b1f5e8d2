"""What a head is to learn, and from which entries: all that can be settled before any slide is opened."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from zsmil_core.cohort.roles import named_classes
from zsmil_core.mil.design import Design
from zsmil_core.mil.labelling import classes_taught, with_classes
from zsmil_core.mil.prototype_file import PrototypeFile, read_prototypes
from zsmil_core.mil.task import Task, load_task, task_from_labels
from zsmil_core.mil.uncertainty import COVERAGE
from zsmil_core.shared.choices import Aggregator, Init, Method, check_range
from zsmil_core.shared.entries import Entry, Failure
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import Notice, OnEvent, counted, some_of
from zsmil_core.shared.names import is_missing, name_key

_ROLES = {"background": "Background", "ignore": "Left out", "restrict": "Restricting their slides"}


class NothingToGoByError(RefusedError):
    """Neither prompts nor labels tell the classes apart."""


class TaskOptions(TypedDict, total=False):
    task: Task | str | Path | None
    """With neither this nor `prototypes`, the labels name the classes."""
    prototypes: str | Path | None
    mapping: Mapping[str, str] | None
    """What other labels and annotation classes mean."""


class Learning(TaskOptions, total=False):
    method: Method | None
    aggregator: Aggregator | None
    init: Init | None
    top_k: int | None
    coverage: float
    seed: int


@dataclass(frozen=True)
class Lesson:
    task: Task
    task_was_given: bool
    ready: PrototypeFile | None
    entries: list[Entry]
    labelled: list[Entry]
    """The entries to train on."""
    design: Design
    coverage: float
    seed: int

    def check_taught(self, taught: set[str], failures: Sequence[Failure], on_event: OnEvent, *, has_text: bool) -> None:
        """Refuse to go on as zero-shot where that is not what was asked for, now that the bags are known."""
        missing = [name for name in self.task.classes if name not in taught]
        only_outlines = self.labelled and not taught and not any(entry.label for entry in self.labelled)
        if only_outlines or (self.design.method == "zs-mil" and len(taught) < 2) or (missing and not has_text):
            raise RefusedError(
                f"No usable slide or outline is labelled {', '.join(missing)}, so no head was made. Label some, or "
                f"give --task with --method zero-shot. {some_of([failure.reason for failure in failures], 3)}".strip()
            )
        if missing and self.labelled:
            outcome = (
                "Text alone calls it"
                if len(taught) > 1
                else "Training needs two classes, so the prompts alone make the head"
            )
            on_event(Notice(f"No usable slide or outline is labelled {', '.join(missing)}. {outcome}.", warning=True))


def plan_lesson(entries: Sequence[Entry], learning: Learning, on_event: OnEvent) -> Lesson:
    """Tell the user what was found and what is not used, and refuse labels that cannot teach what was asked."""
    design = Design(learning.get("method"), learning.get("aggregator"), learning.get("init"), learning.get("top_k"))
    method, mapping, seed = design.method, learning.get("mapping") or {}, learning.get("seed", 0)
    check_range("--seed", seed, 0)
    if not 0.5 <= (coverage := learning.get("coverage", COVERAGE)) < 1:
        raise RefusedError(f"--coverage {coverage:g} is out of range. Give 0.5 or more and under 1, such as 0.9.")
    ready = read_prototypes(Path(path)) if (path := learning.get("prototypes")) else None
    given = _given_task(learning.get("task"), ready)
    task = given or _task_of_labels(entries, mapping)
    entries = with_classes(entries, list(task.classes), mapping, warn=on_event if method == "zero-shot" else None)
    inherited = [entry.id for entry in entries if entry.label and entry.inherited]
    if inherited and task.negative and len(task.classes) == 2:
        raise RefusedError(
            f"{some_of(inherited, 3)} would take the label of a patient, but a patient's slides need not all show a "
            f"lesion, or all be {task.negative}. Give a sheet with a row for each slide."
        )
    for notice in (*_describe_classes(task, entries, path), *describe_regions(entries)):
        on_event(notice)
    labelled = [] if method == "zero-shot" else [entry for entry in entries if classes_taught(entry)]
    taught = {name for entry in labelled for name in classes_taught(entry)}
    unused = {": ".join(r.names) for entry in entries for r in entry.regions or () if r.role == "unused" and r.names}
    if unused and not taught and method != "zero-shot":
        raise RefusedError(
            f"None of the classified annotations ({some_of(sorted(unused))}) can be used as a label, for the reasons "
            'above. Label the images, say what a class means with --map "NAME=CLASS", or give --method zero-shot.'
        )
    if not (task.has_words or ready) and method == "zero-shot":
        raise RefusedError("The labels are codes, which give zero-shot nothing to go by. Give --task or --class.")
    if method == "zs-mil" and len(taught) < 2:
        raise RefusedError("--method zs-mil needs labels of two classes or more. Label more slides, or leave it out.")
    return Lesson(task, given is not None, ready, entries, labelled, design, coverage, seed)


def _given_task(task: Task | str | Path | None, ready: PrototypeFile | None) -> Task | None:
    given = task if task is None or isinstance(task, Task) else load_task(task)
    if given and ready and set(map(name_key, given.classes)) != set(map(name_key, ready.task.classes)):
        raise RefusedError(
            f"The task has the classes {', '.join(given.classes)}, but --prototypes has "
            f"{', '.join(ready.task.classes)}. Leave one out."
        )
    return ready.task if ready else given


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


def _describe_classes(task: Task, entries: Sequence[Entry], ready: str | Path | None) -> Iterator[Notice]:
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


def _task_of_labels(entries: Sequence[Entry], mapping: Mapping[str, str]) -> Task:
    labels = [entry.label for entry in entries if entry.label and not is_missing(entry.label)]
    classes = named_classes(labels, [region for entry in entries for region in entry.regions or ()], mapping)
    if len(classes) < 2:
        raise NothingToGoByError(
            f"No task is given, and the labels name {f'only {classes[0]}' if classes else 'no class'}. Give --task, "
            'such as --task nsclc, or each class as --class "NAME=description", or label a second class. '
            'To make a class of a stock one, give --map "Stroma=Stroma".'
        )
    return task_from_labels(classes)
