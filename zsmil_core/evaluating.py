"""`zsmil evaluate`: the few-shot protocol on a cohort's labelled slides."""

from dataclasses import replace
from typing import Unpack

from zsmil_core.evaluation.cases import CaseMaker
from zsmil_core.evaluation.comparing import compare
from zsmil_core.evaluation.protocol import Protocol
from zsmil_core.job import Summary, start_job
from zsmil_core.shared.entries import Cohort
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import Notice, counted, some_of
from zsmil_core.workflow import TaskStepOptions, begin_lesson


def evaluate(cohort: Cohort, protocol: Protocol | None = None, **options: Unpack[TaskStepOptions]) -> Summary:
    """Compare heads on the labelled slides. The saved head and calls stay as they are."""
    lesson, protocol = begin_lesson(cohort, options, TaskStepOptions), protocol or Protocol()
    labelled, classes = [entry for entry in lesson.entries if entry.label], list(lesson.task.classes)
    if lacking := [name for name in classes if name not in {entry.label for entry in labelled}]:
        raise RefusedError(f"No slide is labelled {', '.join(lacking)}. Evaluation needs labels: give --labels.")
    with start_job(cohort, options, lesson=lesson) as job:
        if any(region.label for entry in lesson.entries for region in entry.regions or ()):
            job.on_event(Notice("Outlines are not used: evaluation draws whole labelled slides."))
        prototypes = job.prototypes(lesson)
        tops = {None, *(design.top_k for design, _ in protocol.arms(has_text=prototypes is not None))}
        job.supply_features(labelled)
        maker = CaseMaker(lesson.head_info(prototypes, job.supply.space), job.supply, prototypes, tops)
        cases = [case for _, case in job.each_bag(labelled, maker.case_of, "Reading")]
        if job.failures:
            failed = f"{counted(len(job.failures), 'slide')} failed: {some_of([f.reason for f in job.failures], 2)}"
            if lacking := sorted(set(classes) - {case.entry.label for case in cases}):
                raise RefusedError(f"No usable slide is labelled {', '.join(lacking)}. {failed}")
            job.on_event(Notice(failed, warning=True))
        cache = job.out.cache / "draws"
        evaluation, files = compare(
            cases, classes, maker.pool, protocol, cache, device=job.device, workers=job.workers, on_event=job.on_event
        )
        job.out.save_together(files)
        return replace(job.summary(labelled), evaluation=evaluation)
