"""Training ZS-MIL by its authors' recipe."""

from collections.abc import Callable, Sequence

import torch
from torch.nn.functional import cross_entropy, normalize

from zsmil_core.mil.networks import ZsMilHead
from zsmil_core.mil.prototypes import Prototypes
from zsmil_core.shared.entries import Floats
from zsmil_core.shared.events import OnEvent, Progress
from zsmil_core.shared.prediction import Recipe

_KEPT_BYTES = 1 << 30
"""Bags stay on the device up to this size in all. Any more are read again at each step."""


def train_zs_mil(
    prototypes: Prototypes,
    bags: Sequence[Callable[[], Floats]],
    targets: Sequence[int],
    recipe: Recipe,
    device: torch.device,
    on_event: OnEvent,
) -> ZsMilHead:
    """Return the head trained on each bag and its class's position, on the CPU."""
    labelled = torch.zeros(len(prototypes.vectors), dtype=torch.bool)
    labelled[list(targets)] = True
    tiles_of = _bag_reader(bags, device)
    on_device = torch.tensor(targets, device=device)
    steps = recipe.epochs * len(bags)
    with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        torch.manual_seed(recipe.seed)
        head = ZsMilHead(torch.from_numpy(prototypes.vectors), prototypes.logit_scale, labelled).to(device)
        optimiser = torch.optim.AdamW(head.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, recipe.epochs)
        for epoch in range(recipe.epochs):
            for step, index in enumerate(torch.randperm(len(bags)).tolist(), 1):
                logits, _ = head.pooled_logits(tiles_of(index))
                loss = cross_entropy(logits.masked_fill(~head.labelled, -torch.inf), on_device[index])
                optimiser.zero_grad()
                loss.backward()  # type: ignore[no-untyped-call]
                optimiser.step()
                on_event(Progress("Training", epoch * len(bags) + step, steps, "steps"))
            schedule.step()
    return head.cpu().eval()


def _bag_reader(bags: Sequence[Callable[[], Floats]], device: torch.device) -> Callable[[int], torch.Tensor]:
    kept: dict[int, torch.Tensor] = {}
    room = _KEPT_BYTES

    def tiles_of(index: int) -> torch.Tensor:
        nonlocal room
        if index in kept:
            return kept[index]
        tiles = normalize(torch.from_numpy(bags[index]()).to(device), dim=-1)
        if tiles.nbytes <= room:
            kept[index], room = tiles, room - tiles.nbytes
        return tiles

    return tiles_of
