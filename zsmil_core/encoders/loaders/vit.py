"""Vision transformers that a row describes to timm: UNI, Virchow2, H-optimus, and the trunks of KEEP and CONCH."""

from typing import Any

import timm
import torch
from timm.layers.mlp import SwiGLUPacked
from torch import Tensor, nn

from zsmil_core.encoders.checkpoints import fill, read_checkpoint
from zsmil_core.encoders.parts import Parts


def empty_trunk(parts: Parts) -> Any:
    """Return the transformer with its weights unset. Drawing a billion at random takes longer than loading them."""
    options = dict(parts.recipe.image)
    if options.pop("swiglu", False):
        options |= {"mlp_layer": SwiGLUPacked, "act_layer": nn.SiLU}
    with torch.device("meta"):
        trunk = timm.create_model(num_classes=0, **options)
    return trunk.to_empty(device="cpu")


def image_tower(parts: Parts) -> nn.Module:
    trunk: nn.Module = fill(empty_trunk(parts), read_checkpoint(parts.weights))
    return trunk if trunk.global_pool else _ClassAndMean(trunk)


class _ClassAndMean(nn.Module):
    """The class token joined to the mean of the patch tokens. Register tokens are left out."""

    def __init__(self, trunk: Any) -> None:
        super().__init__()
        self.trunk = trunk

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.trunk(images)
        return torch.cat([tokens[:, 0], tokens[:, self.trunk.num_prefix_tokens :].mean(1)], -1)
