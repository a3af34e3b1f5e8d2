"""From a task and labelled bags to a head."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch

from zsmil_core.encoders.devices import pick_device
from zsmil_core.mil.examples import Example
from zsmil_core.mil.head import Head, load_head
from zsmil_core.mil.lesson import Lesson
from zsmil_core.mil.networks import ZeroShotHead
from zsmil_core.mil.prototypes import Prototypes
from zsmil_core.mil.training import Training, train_zs_mil
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import Notice, OnEvent, counted
from zsmil_core.shared.prediction import HeadInfo
from zsmil_core.shared.provenance import Space


def fit_head(
    lesson: Lesson,
    prototypes: Prototypes | None,
    examples: Sequence[Example],
    space: Space,
    *,
    saved: Path,
    device: str,
    on_event: OnEvent,
) -> Head:
    """Return ZS-MIL trained on the bags, or zero-shot if they hold fewer than two classes.

    Without `prototypes`, each class starts from the mean of its bags. If the head at `saved` came from the very same
    inputs, it is returned and nothing is trained.
    """
    task, design = lesson.task, lesson.design
    classes, taught = tuple(task.classes), {example.record.label for example in examples}
    prompts = task.prompts if prototypes else dict.fromkeys(classes, ())
    info = HeadInfo(task.name, classes, prompts, space.embedding, space.tiling, "zero-shot", None, ())
    if prototypes and len(taught) < 2:
        module = ZeroShotHead(torch.from_numpy(prototypes.vectors), prototypes.logit_scale, design.top_k)
        return Head(module, replace(info, top_k=design.top_k, start=prototypes.id), device)

    recipe = design.recipe(has_text=prototypes is not None, seed=lesson.seed)
    records = tuple(example.record for example in examples)
    info = replace(info, method="zs-mil", recipe=recipe, training=records, start=prototypes.id if prototypes else "")
    with suppress(RefusedError):
        if (head := load_head(saved, device=device)).info == info:
            on_event(Notice("Labels, prompts and features are as before, so the saved head is kept."))
            return head
    on_event(Notice(f"Training ZS-MIL on {counted(len(examples), 'labelled bag')}."))
    training = Training(recipe, [example.features for example in examples], [classes.index(r.label) for r in records])
    return Head(train_zs_mil(prototypes, [training], pick_device(device), on_event)[0], info, device)
