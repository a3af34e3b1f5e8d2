"""`zsmil suggest`: the slides to label next."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Unpack, cast

import numpy as np

from zsmil_core.cohort.selection import select_tiles
from zsmil_core.job import Job, Summary, start_job
from zsmil_core.mil.labelling import with_regions
from zsmil_core.mil.lesson import HeadOptions, NothingToGoByError, plan_lesson
from zsmil_core.mil.next_labels import doubt_of, most_telling
from zsmil_core.mil.patients import patients_of
from zsmil_core.results.suggestions import Suggestion, how_chosen, with_suggestions
from zsmil_core.shared.choices import check_range
from zsmil_core.shared.entries import Bag, Cohort, Entry, Floats
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import Notice
from zsmil_core.shared.files import write_whole
from zsmil_core.shared.names import is_missing
from zsmil_core.shared.prediction import Predictor
from zsmil_core.shared.provenance import Box
from zsmil_core.workflow import TaskStepOptions, begin


@dataclass(frozen=True)
class _Look:
    pooled: Floats
    logits: Floats
    region: Box | None
    about: str


def suggest(
    cohort: Cohort, *, count: int = 8, random: int | None = None, seed: int = 0, **options: Unpack[TaskStepOptions]
) -> Summary:
    """Name `count` unlabelled slides that are doubtful and unlike each other, or `random` ones for an audit.

    They are remembered in the working folder. The saved head and calls stay as they are.
    """
    for option, value, least in (("--count", count, 1), ("--random", random, 1), ("--seed", seed, 0)):
        check_range(option, value, least)
    on_event = begin(cohort, options, TaskStepOptions)
    entries, lesson = with_regions(cohort, on_event), None
    with suppress(NothingToGoByError):
        lesson = plan_lesson(entries, cast(HeadOptions, options), on_event)
    entries = lesson.entries if lesson else entries
    labelled = {e.id for e in lesson.labelled} if lesson else {e.id for e in entries if not is_missing(e.label)}
    if not (free := [entry for entry in entries if entry.id not in labelled and not entry.fault]):
        raise RefusedError("Every slide is labelled already, so there is none to suggest.")
    with start_job(cohort, options, lesson=lesson) as job:
        if random:
            drawn = np.random.default_rng([seed, len(free)]).permutation(len(free))[:random]
            suggestions = [Suggestion(free[at].id, "random", "drawn at random, for a fair audit") for at in drawn]
        else:
            head, prototypes = None, None
            try:
                prototypes = job.prototypes(lesson) if lesson else None
            except NothingToGoByError:
                lesson = None
            job.supply_features(entries)
            if lesson:
                head = job.fit(lesson, prototypes)
            else:
                on_event(Notice("With no prompts and too few labels, slides are chosen only to cover the cohort."))
            audit = {name for name, chosen in how_chosen(job.out.suggested).items() if chosen == "random"}
            suggestions = _choose(job, entries, labelled | audit, head, count)
        write_whole(job.out.suggested, with_suggestions(job.out.suggested, suggestions))
        return replace(job.summary(entries), suggestions=tuple(suggestions))


def _choose(
    job: Job, entries: Sequence[Entry], taken: set[str], head: Predictor | None, count: int
) -> list[Suggestion]:
    looked = list(job.each_bag(entries, lambda entry, bag: _look(entry, bag, head), "Looking"))
    if not looked:
        return []
    entries, looks = zip(*looked, strict=True)
    trained = head is not None and bool(head.info.training)
    doubt = doubt_of(np.array([look.logits for look in looks], np.float64), trained=trained)
    patients = patients_of(entries)
    slides, known = np.array([look.pooled for look in looks], np.float64), np.array([e.id in taken for e in entries])
    suggestions: list[Suggestion] = []
    for at in islice(most_telling(slides, doubt, known, patients), count):
        rank = (doubt < doubt[at]).mean()
        reason = f"more doubtful than {rank:.0%} of the slides" if rank >= 0.5 else "stands for many unlabelled slides"
        reason += f" ({looks[at].about})" if head else ""
        reason += ", and is unlike those labelled or listed before" if known.any() or suggestions else ""
        suggestions.append(Suggestion(entries[at].id, "suggested", reason, looks[at].region))
    return suggestions


def _look(entry: Entry, bag: Bag, head: Predictor | None) -> _Look:
    selection = select_tiles(entry, bag)
    features = bag.rows(selection.rows)
    if head:
        scores = head(features)
        likeliest = np.argsort(-scores.probabilities)[:2]
        pooled, logits = scores.attention @ features, scores.tile_scores.sum(0)
        telling = np.ptp(scores.tile_scores, axis=1)
        about = ", ".join(f"{head.info.classes[at]} {_chance(scores.probabilities[at])}" for at in likeliest)
    else:
        pooled, logits, about = features.mean(0), np.zeros(2, np.float32), ""
        telling = features @ pooled
    side = bag.origin.side_level0
    corner = None if selection.corners is None else selection.corners[telling.argmax()].tolist()
    return _Look(pooled, logits, corner and Box(corner[0], corner[1], side, side), about)


def _chance(probability: float) -> str:
    return ">99%" if probability > 0.99 else "<1%" if probability < 0.01 else f"{probability:.0%}"
