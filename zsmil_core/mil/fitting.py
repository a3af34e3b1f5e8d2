"""From a task and labelled bags to a head."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import torch

from zsmil_core.encoders.devices import pick_device
from zsmil_core.mil.examples import Example
from zsmil_core.mil.head import Head, load_head
from zsmil_core.mil.networks import ZeroShotHead
from zsmil_core.mil.prototypes import Prototypes, mean_prototypes
from zsmil_core.mil.task import Task
from zsmil_core.mil.training import train_zs_mil
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import Notice, OnEvent, counted
from zsmil_core.shared.prediction import HeadInfo, Recipe
from zsmil_core.shared.provenance import Embedding, Tiling


def fit_head(
    task: Task,
    prototypes: Prototypes | None,
    examples: Sequence[Example],
    space: tuple[Embedding, Tiling],
    *,
    saved: Path,
    seed: int,
    device: str,
    on_event: OnEvent,
) -> Head:
    """Return ZS-MIL trained on the bags, or zero-shot if they hold fewer than two classes.

    Without `prototypes`, each class starts from the mean of its bags. If the head at `saved` came from the very same
    inputs, it is returned and nothing is trained.
    """
    classes, taught = tuple(task.classes), {example.record.label for example in examples}
    about = task.name, classes, task.prompts, *space
    if prototypes and len(taught) < 2:
        module = ZeroShotHead(torch.from_numpy(prototypes.vectors), prototypes.logit_scale)
        return Head(module, HeadInfo(*about, "zero-shot", None, ()), device)

    recipe = Recipe(init="zero-shot" if prototypes else "means", seed=seed)
    info = HeadInfo(*about, "zs-mil", recipe, tuple(example.record for example in examples))
    with suppress(RefusedError):
        if (head := load_head(saved, device=device)).info == info:
            on_event(Notice("Labels, prompts and features are as before, so the saved head is kept."))
            return head
    on_event(Notice(f"Training ZS-MIL on {counted(len(examples), 'labelled bag')}."))
    bags, targets = [example.features for example in examples], [classes.index(e.record.label) for e in examples]
    start = prototypes or mean_prototypes(bags, targets)
    return Head(train_zs_mil(start, bags, targets, recipe, pick_device(device), on_event), info, device)
