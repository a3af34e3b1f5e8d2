"""Training ZS-MIL by its authors' recipe."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize
from torch.nn.utils.rnn import pad_sequence

from zsmil_core.mil.design import Design
from zsmil_core.mil.networks import ZsMilHead
from zsmil_core.mil.prototypes import Prototypes, mean_prototypes
from zsmil_core.shared.entries import Floats
from zsmil_core.shared.events import OnEvent, Progress
from zsmil_core.shared.prediction import Recipe

_KEPT_BYTES = 1 << 30
"""Bags stay on the device up to this size in all. Any more are read again at each step."""


@dataclass(frozen=True)
class Training:
    """One head's labelled bags, and each one's class as a position."""

    recipe: Recipe
    bags: Sequence[Callable[[], Floats]]
    targets: Sequence[int]


def recipe_of(design: Design, *, has_text: bool, seed: int) -> Recipe:
    assert design.aggregator is not None
    return Recipe(design.aggregator, design.start(has_text=has_text), seed=seed)


def train_zs_mil(
    prototypes: Prototypes | None, trainings: Sequence[Training], device: torch.device, on_event: OnEvent
) -> list[ZsMilHead]:
    """Return a head for each training, on the CPU. Without `prototypes`, classes start from their bags' means.

    Several are trained as one batch, which suits a GPU. They must have as many bags and one aggregator, not TransMIL.
    """
    recipe, count = trainings[0].recipe, len(trainings[0].bags)
    with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        heads = [_start(prototypes, training).to(device) for training in trainings]
        readers = [_reader(t, head, _KEPT_BYTES // len(heads)) for t, head in zip(trainings, heads, strict=True)]
        orders = np.stack([_order(training) for training in trainings], axis=1)
        targets = torch.tensor(np.take_along_axis(np.array([t.targets for t in trainings]).T, orders, 0), device=device)
        parameters = [parameter for head in heads for parameter in head.parameters()]
        optimiser = torch.optim.AdamW(parameters, recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, recipe.epochs)
        for step, (order, target) in enumerate(zip(orders.tolist(), targets, strict=True), 1):
            logits = _logits(heads, [read(index) for read, index in zip(readers, order, strict=True)])
            optimiser.zero_grad()
            cross_entropy(logits, target, reduction="sum").backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            if step % count == 0:
                schedule.step()
            on_event(Progress("Training", step, len(orders), "steps"))
    return [head.cpu().eval() for head in heads]


def _start(prototypes: Prototypes | None, training: Training) -> ZsMilHead:
    start, recipe = prototypes or mean_prototypes(training.bags, training.targets), training.recipe
    labelled = torch.zeros(len(start.vectors), dtype=torch.bool)
    labelled[list(training.targets)] = True
    torch.manual_seed(recipe.seed)
    return ZsMilHead(torch.from_numpy(start.vectors), start.logit_scale, labelled, recipe.aggregator, recipe.init)


def _order(training: Training) -> np.ndarray:
    rng = np.random.default_rng(training.recipe.seed)
    return np.concatenate([rng.permutation(len(training.bags)) for _ in range(training.recipe.epochs)])


def _reader(training: Training, head: ZsMilHead, room: int) -> Callable[[int], Tensor]:
    kept: dict[int, Tensor] = {}
    learns_to_pool = any(True for _ in head.aggregator.parameters())

    def tiles_of(index: int) -> Tensor:
        nonlocal room
        if index in kept:
            return kept[index]
        tiles = normalize(torch.from_numpy(training.bags[index]()).to(head.prototypes.device), dim=-1)
        tiles = tiles if learns_to_pool else head.aggregator.pool(tiles)[None]
        if tiles.nbytes <= room:
            kept[index], room = tiles, room - tiles.nbytes
        return tiles

    return tiles_of


def _logits(heads: Sequence[ZsMilHead], bags: list[Tensor]) -> Tensor:
    """Return each head's logits for its own bag."""
    if len(heads) == 1:
        return heads[0].pooled_logits(bags[0])[None]
    states = [_Pooled(head).state_dict(keep_vars=True) for head in heads]
    stacked = {name: torch.stack([state[name] for state in states]) for name in states[0]}
    one = _Pooled(heads[0])
    batched = torch.vmap(lambda state, tiles: torch.func.functional_call(one, state, tiles), randomness="different")
    logits: Tensor = batched(stacked, pad_sequence(bags, batch_first=True))
    return logits


class _Pooled(nn.Module):
    """`functional_call` reaches only `forward`."""

    def __init__(self, head: ZsMilHead) -> None:
        super().__init__()
        self.head = head

    def forward(self, tiles: Tensor) -> Tensor:
        return self.head.pooled_logits(tiles)
