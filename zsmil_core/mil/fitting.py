"""From a task and labelled bags to a head."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch

from zsmil_core.encoders.devices import pick_device
from zsmil_core.features.supply import FeatureSupply
from zsmil_core.mil.anchored.building import text_head, trained_head
from zsmil_core.mil.anchored.cohort import population_from
from zsmil_core.mil.anchored.pooling import Pooler
from zsmil_core.mil.examples import Example
from zsmil_core.mil.head import Head, load_head
from zsmil_core.mil.lesson import Lesson
from zsmil_core.mil.networks import ZeroShotHead
from zsmil_core.mil.prototypes import Prototypes
from zsmil_core.mil.training import Training, train_zs_mil
from zsmil_core.shared.entries import Entry
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import Notice, OnEvent, counted
from zsmil_core.shared.prediction import HeadInfo


def fit_head(
    lesson: Lesson,
    prototypes: Prototypes | None,
    examples: Sequence[Example],
    entries: Sequence[Entry],
    supply: FeatureSupply,
    *,
    saved: Path,
    cache: Path,
    device: str,
    on_event: OnEvent,
) -> Head:
    """Return the lesson's head. If the bags hold fewer than two classes, it is made of the prototypes alone.

    If a ZS-MIL head at `saved` came from the very same inputs, it is returned and nothing is trained.
    """
    task, design, records = lesson.task, lesson.design, tuple(example.record for example in examples)
    classes, method = tuple(task.classes), design.method or "anchored"
    prompts = task.prompts if prototypes else dict.fromkeys(classes, ())
    background = tuple(task.background_kinds) if prototypes and task.has_words and method == "anchored" else ()
    about = task.name, classes, prompts, supply.space.embedding, supply.space.tiling, method, None, (), design.top_k
    info = HeadInfo(*about, start=prototypes.id if prototypes else "", background=background, negative=task.negative)
    pool = Pooler(prototypes, info.negative_index)
    info = replace(info, attends_by_text=method == "anchored" and pool.poolings > 1)
    if prototypes and method == "zero-shot":
        return Head(
            ZeroShotHead(torch.from_numpy(prototypes.vectors), prototypes.logit_scale, design.top_k),
            info,
            device,
            supply.projection,
        )
    if prototypes and len({record.label for record in records}) < 2:
        return Head(text_head(prototypes, info.negative_index), info, device, supply.projection)

    info, training = replace(info, training=records), Notice(f"Training on {counted(len(examples), 'labelled bag')}.")
    if method == "anchored":
        on_event(training)
        population = population_from(entries, supply, pool, cache, on_event)
        return Head(*trained_head(info, prototypes, examples, population, lesson.coverage), device, supply.projection)
    recipe = design.recipe(has_text=prototypes is not None, seed=lesson.seed)
    info = replace(info, recipe=recipe)
    with suppress(RefusedError):
        if (head := load_head(saved, device=device)).info == info:
            on_event(Notice("Labels, prompts and features are as before, so the saved head is kept."))
            return head
    on_event(training)
    bags = Training(recipe, [example.features for example in examples], [classes.index(r.label) for r in records])
    return Head(train_zs_mil(prototypes, [bags], pick_device(device), on_event)[0], info, device, supply.projection)
