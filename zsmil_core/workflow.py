"""The steps in order: `encode`, `train`, `predict`, and `run`, which is all three."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Unpack, get_args

from zsmil_core.cohort.naming import EntryNames
from zsmil_core.job import Options, Summary, start_job
from zsmil_core.mil.labelling import with_classes, with_regions
from zsmil_core.mil.lesson import Lesson, describe_regions, plan_lesson
from zsmil_core.mil.task import Task
from zsmil_core.results.sinks import Sink
from zsmil_core.shared.choices import Heatmaps, Method
from zsmil_core.shared.entries import Cohort, Entry
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import OnEvent, log_event
from zsmil_core.shared.prediction import Predictor


def plan(
    cohort: Cohort,
    *,
    task: Task | str | Path | None = None,
    method: Method | None = None,
    mapping: Mapping[str, str] | None = None,
    on_event: OnEvent = log_event,
) -> Lesson:
    """Report the prompts, what was found for each class and what is not used. No slide is opened, no file written.

    With no task, the labels name the classes. `mapping` says what other labels and annotation classes mean.
    """
    _check_choice("--method", method, (None, *get_args(Method)))
    _announce(cohort, on_event)
    return plan_lesson(with_regions(cohort, on_event), task, method, mapping or {}, on_event)


def encode(cohort: Cohort, **options: Unpack[Options]) -> Summary:
    """Store the features of every slide that does not have them yet."""
    _announce(cohort, options.get("on_event", log_event))
    with start_job(cohort, options) as job:
        job.supply_features(cohort.entries)
        return job.summary(cohort.entries)


def train(
    cohort: Cohort,
    *,
    task: Task | str | Path | None = None,
    method: Method | None = None,
    mapping: Mapping[str, str] | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Summary:
    """Save a head, encoding only the labelled slides. With no labels it is zero-shot."""
    _check_seed(seed)
    lesson = plan(cohort, task=task, method=method, mapping=mapping, on_event=options.get("on_event", log_event))
    with start_job(cohort, options) as job:
        prototypes = job.prototypes(lesson.task)
        job.supply_features(_among(lesson.entries, lesson.labelled, [e for e in lesson.entries if e.fault]))
        return job.summary(lesson.entries, job.fit(lesson, prototypes, seed))


def predict(
    cohort: Cohort,
    *,
    head: Predictor | str | Path,
    mapping: Mapping[str, str] | None = None,
    heatmaps: Heatmaps = "all",
    only: Sequence[str] = (),
    sinks: Sequence[Sink] = (),
    **options: Unpack[Options],
) -> Summary:
    """Write predictions and heatmaps from a head, or its file. The encoder and tiling are the head's."""
    _check_choice("--heatmaps", heatmaps, get_args(Heatmaps))
    if isinstance(head, str | Path):
        from zsmil_core.mil.head import load_head

        head = load_head(head, device=options.get("device", "auto"))
    on_event = options.get("on_event", log_event)
    _announce(cohort, on_event)
    entries = _named(
        with_classes(with_regions(cohort, on_event), head.info.classes, mapping or {}, warn=on_event), only
    )
    for notice in describe_regions(entries):
        on_event(notice)
    with start_job(cohort, options, head) as job:
        job.supply_features(entries)
        return job.summary(entries, head, job.call(entries, head, heatmaps, sinks))


def run(
    cohort: Cohort,
    *,
    task: Task | str | Path | None = None,
    method: Method | None = None,
    mapping: Mapping[str, str] | None = None,
    seed: int = 0,
    heatmaps: Heatmaps = "all",
    only: Sequence[str] = (),
    sinks: Sequence[Sink] = (),
    **options: Unpack[Options],
) -> Summary:
    """Encode, train on what is labelled (zero-shot if nothing is), and predict every slide, or those named by `only`.

    Results go to the working folder, and to each of `sinks`.
    """
    _check_seed(seed)
    _check_choice("--heatmaps", heatmaps, get_args(Heatmaps))
    lesson = plan(cohort, task=task, method=method, mapping=mapping, on_event=options.get("on_event", log_event))
    wanted = _named(lesson.entries, only)
    with start_job(cohort, options) as job:
        prototypes = job.prototypes(lesson.task)
        job.supply_features(_among(lesson.entries, wanted, lesson.labelled))
        head = job.fit(lesson, prototypes, seed)
        return job.summary(lesson.entries, head, job.call(wanted, head, heatmaps, sinks))


def _announce(cohort: Cohort, on_event: OnEvent) -> None:
    for notice in cohort.notices:
        on_event(notice)


def _named(entries: list[Entry], names: Sequence[str]) -> list[Entry]:
    known = EntryNames(entries)
    ids = {name: known.find(name, "--only") for name in names}
    if unknown := [name for name, found in ids.items() if found is None]:
        raise RefusedError(f"--only {unknown[0]} names no slide. Give an id such as {entries[0].id}.")
    return [entry for entry in entries if not names or entry.id in ids.values()]


def _among(entries: list[Entry], *groups: list[Entry]) -> list[Entry]:
    ids = {entry.id for group in groups for entry in group}
    return [entry for entry in entries if entry.id in ids]


def _check_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise RefusedError(f"--seed {seed} is out of range. Give 0 to {2**32 - 1}.")


def _check_choice(option: str, value: str | None, choices: Sequence[str | None]) -> None:
    if value not in choices:
        raise RefusedError(f"{option} {value} is not known. Give one of {', '.join(filter(None, choices))}.")
