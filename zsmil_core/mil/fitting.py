"""From a task and the labelled entries to a head."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import torch

from zsmil_core.encoders.devices import pick_device
from zsmil_core.features.supply import FeatureSupply
from zsmil_core.mil.head import Head, load_head
from zsmil_core.mil.heads import ZeroShotHead
from zsmil_core.mil.prototypes import Prototypes
from zsmil_core.mil.task import Task
from zsmil_core.mil.training import Example, train_zs_mil
from zsmil_core.shared.entries import Entry, Floats
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import Notice, OnEvent, counted
from zsmil_core.shared.prediction import HeadInfo, Recipe, TrainingSlide


def fit_head(
    task: Task,
    prototypes: Prototypes,
    labelled: Sequence[Entry],
    supply: FeatureSupply,
    *,
    saved: Path,
    seed: int,
    device: str,
    on_event: OnEvent,
) -> Head:
    """Return ZS-MIL trained on the labelled entries, or zero-shot if they hold fewer than two classes.

    If the head at `saved` came from the very same inputs, it is returned and nothing is trained.
    """
    classes, counts = tuple(task.classes), Counter(entry.label for entry in labelled)
    if labelled and (missing := ", ".join(name for name in classes if not counts[name])):
        outcome = "Training needs two classes, so the head is zero-shot" if len(counts) < 2 else "Text alone calls it"
        on_event(Notice(f"No usable slide is labelled {missing}. {outcome}.", warning=True))
    about = task.name, classes, task.prompts, supply.embedding, supply.tiling
    if len(counts) < 2:
        module = ZeroShotHead(torch.from_numpy(prototypes.vectors), prototypes.logit_scale)
        return Head(module, HeadInfo(*about, "zero-shot", None, ()), device)

    recipe = Recipe(seed=seed)
    info = HeadInfo(*about, "zs-mil", recipe, tuple(_record(entry, supply) for entry in labelled))
    with suppress(RefusedError):
        if (head := load_head(saved, device=device)).info == info:
            on_event(Notice("Labels, prompts and features are as before, so the saved head is kept."))
            return head
    on_event(Notice(f"Training ZS-MIL on {counted(len(labelled), 'slide')}."))
    examples = [Example(partial(_features, entry, supply), classes.index(entry.label or "")) for entry in labelled]
    return Head(train_zs_mil(prototypes, examples, recipe, pick_device(device), on_event), info, device)


def _record(entry: Entry, supply: FeatureSupply) -> TrainingSlide:
    scan = supply.origin(entry).scan
    return TrainingSlide(entry.id, entry.patient, entry.label or "", scan.fingerprint, scan.mpp)


def _features(entry: Entry, supply: FeatureSupply) -> Floats:
    return supply.bag(entry).features
