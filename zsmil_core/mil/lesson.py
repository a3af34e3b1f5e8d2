"""What a head is to learn, and from which entries: all that can be settled before any slide is opened."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from zsmil_core.cohort.roles import named_classes
from zsmil_core.mil.describing import describe_classes, describe_regions
from zsmil_core.mil.design import COVERAGE, Design
from zsmil_core.mil.labelling import classes_taught, with_classes
from zsmil_core.mil.prototype_file import PrototypeFile, read_prototypes
from zsmil_core.mil.prototypes import Prototypes
from zsmil_core.mil.task import Task, load_task, task_from_labels
from zsmil_core.shared.choices import Aggregator, Init, Method, check_range
from zsmil_core.shared.entries import Entry, Failure
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import Notice, OnEvent, some_of
from zsmil_core.shared.names import is_missing, name_key
from zsmil_core.shared.prediction import HeadInfo
from zsmil_core.shared.provenance import Space


class NothingToGoByError(RefusedError):
    """Neither prompts nor labels tell the classes apart."""


class TaskOptions(TypedDict, total=False):
    task: Task | str | Path | None
    """With neither this nor `prototypes`, the labels name the classes."""
    prototypes: str | Path | None
    mapping: Mapping[str, str] | None
    """What other labels and annotation classes mean."""


class HeadOptions(TaskOptions, total=False):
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

    def head_info(self, prototypes: Prototypes | None, space: Space) -> HeadInfo:
        """Return what is known of the head before it is made."""
        task, method = self.task, self.design.method or "anchored"
        return HeadInfo(
            task=task.name,
            classes=tuple(task.classes),
            prompts=task.prompts if prototypes else dict.fromkeys(task.classes, ()),
            embedding=space.embedding,
            tiling=space.tiling,
            method=method,
            recipe=None,
            training=(),
            top_k=self.design.top_k,
            start=prototypes.id if prototypes else "",
            background=tuple(task.background_kinds) if prototypes and task.has_words and method == "anchored" else (),
            negative=task.negative,
        )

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
            too_few = "Training needs two classes, so the prompts alone make the head"
            outcome = "Text alone calls it" if len(taught) > 1 else too_few
            on_event(Notice(f"No usable slide or outline is labelled {', '.join(missing)}. {outcome}.", warning=True))


def plan_lesson(entries: Sequence[Entry], options: HeadOptions, on_event: OnEvent) -> Lesson:
    """Tell the user what was found and what is not used, and refuse labels that cannot teach what was asked."""
    design = Design(options.get("method"), options.get("aggregator"), options.get("init"), options.get("top_k"))
    method, mapping, seed = design.method, options.get("mapping") or {}, options.get("seed", 0)
    check_range("--seed", seed, 0)
    if not 0.5 <= (coverage := options.get("coverage", COVERAGE)) < 1:
        raise RefusedError(f"--coverage {coverage:g} is out of range. Give 0.5 or more and under 1, such as 0.9.")
    ready = read_prototypes(Path(path)) if (path := options.get("prototypes")) else None
    given = _given_task(options.get("task"), ready)
    task = given or _task_of_labels(entries, mapping)
    entries = with_classes(entries, list(task.classes), mapping, warn=on_event if method == "zero-shot" else None)
    inherited = [entry.id for entry in entries if entry.label and entry.inherited]
    if inherited and task.negative and len(task.classes) == 2:
        raise RefusedError(
            f"{some_of(inherited, 3)} would take the label of a patient, but a patient's slides need not all show a "
            f"lesion, or all be {task.negative}. Give a sheet with a row for each slide."
        )
    for notice in (*describe_classes(task, entries, path), *describe_regions(entries)):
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
