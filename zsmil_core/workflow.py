"""The steps in order: `encode`, `train`, `predict`, and `run`, which is all three."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack, cast

from zsmil_core.cohort.naming import EntryNames
from zsmil_core.cohort.shards import Shard
from zsmil_core.encoders import catalogue
from zsmil_core.job import Job, Options, Summary, start_job
from zsmil_core.mil.describing import describe_regions
from zsmil_core.mil.labelling import with_classes, with_regions
from zsmil_core.mil.lesson import HeadOptions, Lesson, TaskOptions, plan_lesson
from zsmil_core.mil.prototype_file import PrototypeFile
from zsmil_core.mil.prototypes import Prototypes, make_prototypes
from zsmil_core.mil.task import Task, load_task
from zsmil_core.results.sinks import Sink
from zsmil_core.shared.choices import Heatmaps, check_choice
from zsmil_core.shared.entries import Cohort, Entry
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import OnEvent, log_event
from zsmil_core.shared.files import write_whole
from zsmil_core.shared.prediction import Predictor


class TrainOptions(Options, HeadOptions, total=False):
    """What the steps that make a head take."""


class TaskStepOptions(Options, TaskOptions, total=False):
    """What the steps take that need a task but save no head."""


class PlanOptions(HeadOptions, total=False):
    on_event: OnEvent


def plan(cohort: Cohort, **options: Unpack[PlanOptions]) -> Lesson:
    """Report the prompts, what was found for each class and what is not used. No slide is opened, no file written."""
    return begin_lesson(cohort, options, PlanOptions)


def encode(cohort: Cohort, *, shard: str | None = None, **options: Unpack[Options]) -> Summary:
    """Store the features of every slide that does not have them yet, or with `shard="I/N"`, of one part in N."""
    begin(cohort, options, Options)
    part = None if shard is None else Shard.parse(shard)
    entries = part.of(cohort.entries) if part else cohort.entries
    with start_job(cohort, options, shard=part) as job:
        job.supply_features(_joined([entry for entry in entries if entry.label], entries))
        return job.summary(entries)


def train(cohort: Cohort, **options: Unpack[TrainOptions]) -> Summary:
    """Save a head, encoding only the labelled slides. With no labels it is made of the prompts alone."""
    lesson = begin_lesson(cohort, options, TrainOptions)
    with start_job(cohort, options, lesson=lesson) as job:
        prototypes = job.prototypes(lesson)
        job.supply_features(_joined(lesson.labelled, [e for e in lesson.entries if e.fault]))
        return job.summary(lesson.entries, _saved(job, lesson, prototypes))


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
    on_event = begin(cohort, options, Options)
    check_choice("--heatmaps", heatmaps, Heatmaps)
    if isinstance(head, str | Path):
        from zsmil_core.mil.head import load_head

        head = load_head(head, device=options.get("device", "auto"))
    entries = with_classes(with_regions(cohort, on_event), head.info.classes, mapping or {}, warn=on_event)
    wanted = _named(entries, only)
    for notice in describe_regions(wanted):
        on_event(notice)
    with start_job(cohort, options, head=head) as job:
        job.supply_features(wanted)
        return job.call(entries, wanted, head, heatmaps, sinks)


def run(
    cohort: Cohort,
    *,
    heatmaps: Heatmaps = "all",
    only: Sequence[str] = (),
    sinks: Sequence[Sink] = (),
    **options: Unpack[TrainOptions],
) -> Summary:
    """Encode, train on what is labelled, and predict every slide, or those named by `only`.

    Results go to the working folder, and to each of `sinks`.
    """
    check_choice("--heatmaps", heatmaps, Heatmaps)
    lesson = begin_lesson(cohort, options, TrainOptions)
    wanted = _named(lesson.entries, only)
    with start_job(cohort, options, lesson=lesson) as job:
        prototypes = job.prototypes(lesson)
        job.supply_features(_joined(lesson.labelled, wanted))
        return job.call(lesson.entries, wanted, _saved(job, lesson, prototypes), heatmaps, sinks)


def save_prototypes(
    task: Task | str | Path, out: str | Path, *, encoder: str | None = None, weights: str | Path | None = None
) -> PrototypeFile:
    """Write a task's prototypes for `--prototypes`, so that features can be used where the model is not."""
    task, path = task if isinstance(task, Task) else load_task(task), Path(out)
    if path.suffix.lower() != ".npz" or path.is_dir():
        raise RefusedError(f"--out {path} must be a file that ends in .npz.")
    model = catalogue.find_encoder(encoder or catalogue.DEFAULT, weights)
    prototypes = make_prototypes(task, model)
    projection = model.projection() if catalogue.hides_projection(model.embedding.encoder) else None
    made = PrototypeFile(task, prototypes, model.embedding, projection)
    write_whole(path, made.to_bytes())
    return made


def begin(cohort: Cohort, options: Mapping[str, Any], known: Any) -> OnEvent:
    """Check `options` against the `known` TypedDict, pass on the cohort's notices, and return the callback."""
    if unknown := options.keys() - known.__optional_keys__:
        raise TypeError(f"Unknown options: {', '.join(sorted(unknown))}")
    on_event: OnEvent = options.get("on_event", log_event)
    for notice in cohort.notices:
        on_event(notice)
    return on_event


def begin_lesson(cohort: Cohort, options: TaskOptions, known: Any) -> Lesson:
    on_event = begin(cohort, options, known)
    return plan_lesson(with_regions(cohort, on_event), cast(HeadOptions, options), on_event)


def _saved(job: Job, lesson: Lesson, prototypes: Prototypes | None) -> Predictor:
    head = job.fit(lesson, prototypes)
    if job.usable(lesson.labelled) or not lesson.labelled:  # a disk that is not mounted costs nobody a trained head
        job.out.save_head(head.to_bytes())
    return head


def _named(entries: list[Entry], names: Sequence[str]) -> list[Entry]:
    known = EntryNames(entries)
    ids = {name: known.find(name, "--only") for name in names}
    if unknown := [name for name, found in ids.items() if found is None]:
        raise RefusedError(f"--only {unknown[0]} names no slide. Give an id such as {entries[0].id}.")
    return [entry for entry in entries if not names or entry.id in ids.values()]


def _joined(first: Sequence[Entry], then: Sequence[Entry]) -> list[Entry]:
    return list({entry.id: entry for entry in (*first, *then)}.values())
