"""From a task and labelled bags to a head."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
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
from zsmil_core.mil.training import Training, recipe_of, train_zs_mil
from zsmil_core.shared.entries import Entry
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import Notice, OnEvent, counted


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
    info, records = lesson.head_info(prototypes, supply.space), tuple(example.record for example in examples)
    pool = Pooler(prototypes, info.negative_index)
    info = replace(info, attends_by_text=info.method == "anchored" and pool.poolings > 1)
    as_head = partial(Head, device=device, projection=supply.projection)
    if prototypes and info.method == "zero-shot":
        return as_head(ZeroShotHead(torch.from_numpy(prototypes.vectors), prototypes.logit_scale, info.top_k), info)
    if prototypes and len({record.label for record in records}) < 2:
        return as_head(text_head(prototypes, pool), info)

    info, training = replace(info, training=records), Notice(f"Training on {counted(len(examples), 'labelled bag')}.")
    if info.method == "anchored":
        on_event(training)
        population = population_from(entries, supply, pool, cache, on_event)
        return as_head(*trained_head(info, pool, examples, population, lesson.coverage))
    recipe = recipe_of(lesson.design, has_text=prototypes is not None, seed=lesson.seed)
    info = replace(info, recipe=recipe)
    with suppress(RefusedError):
        if (head := load_head(saved, device=device)).info == info:
            on_event(Notice("Labels, prompts and features are as before, so the saved head is kept."))
            return head
    on_event(training)
    bags = Training(recipe, [example.features for example in examples], [info.classes.index(r.label) for r in records])
    return as_head(train_zs_mil(prototypes, [bags], pick_device(device), on_event)[0], info)
