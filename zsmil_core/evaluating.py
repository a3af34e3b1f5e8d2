"""`zsmil evaluate`: the few-shot protocol on a cohort's labelled slides."""

from dataclasses import replace
from typing import Unpack

from zsmil_core.evaluation.cases import Surveyor
from zsmil_core.evaluation.comparing import compare
from zsmil_core.evaluation.protocol import Protocol
from zsmil_core.job import Summary, check_known, start_job
from zsmil_core.shared.entries import Cohort
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import Notice, counted, log_event, some_of
from zsmil_core.workflow import TaskStepOptions, planned


def evaluate(cohort: Cohort, protocol: Protocol | None = None, **options: Unpack[TaskStepOptions]) -> Summary:
    """Compare heads on the labelled slides. The saved head and calls stay as they are."""
    check_known(options, TaskStepOptions)
    on_event, protocol = options.get("on_event", log_event), protocol or Protocol()
    lesson = planned(cohort, {**options}, on_event)  # type: ignore[typeddict-item]
    labelled, classes = [entry for entry in lesson.entries if entry.label], list(lesson.task.classes)
    if lacking := [name for name in classes if name not in {entry.label for entry in labelled}]:
        raise RefusedError(f"No slide is labelled {', '.join(lacking)}. Evaluation needs labels: give --labels.")
    if any(region.label for entry in lesson.entries for region in entry.regions or ()):
        on_event(Notice("Outlines are not used: evaluation draws whole labelled slides."))
    with start_job(cohort, options, lesson=lesson) as job:
        prototypes = job.prototypes(lesson)
        tops = {None, *(design.top_k for design, _ in protocol.arms(has_text=prototypes is not None))}
        job.supply_features(labelled)
        surveyor = Surveyor(lesson.task, job.supply, prototypes, tops)
        cases = [case for _, case in job.each_bag(labelled, surveyor.case_of, "Reading")]
        if job.failures:
            failed = f"{counted(len(job.failures), 'slide')} failed: {some_of([f.reason for f in job.failures], 2)}"
            if lacking := sorted(set(classes) - {case.entry.label for case in cases}):
                raise RefusedError(f"No usable slide is labelled {', '.join(lacking)}. {failed}")
            on_event(Notice(failed, warning=True))
        evaluation, files = compare(
            cases,
            classes,
            prototypes,
            surveyor.pool,
            protocol,
            job.out.cache / "draws",
            device=job.device,
            workers=job.workers,
            on_event=on_event,
        )
        job.out.save_together(files)
        return replace(job.summary(labelled), evaluation=evaluation)
