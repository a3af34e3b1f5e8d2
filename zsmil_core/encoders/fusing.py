"""A linear layer and its GELU as one step of oneDNN, which spares a CPU the largest tensor of each block."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_NEIGHBOURS = {"timm.layers.mlp": ("fc1", "act"), "torch.nn.modules.container": ("c_fc", "gelu")}
"""The two layers' names in timm's MLP and in open_clip's, by the module that defines each."""


def fuse_gelu(tower: nn.Module) -> None:
    """Change a bfloat16 tower on a CPU in place. It then runs on no other device."""
    for mlp in list(tower.modules()):
        first, second = _NEIGHBOURS.get(type(mlp).__module__, ("", ""))
        linear, gelu = getattr(mlp, first, None), getattr(mlp, second, None)
        if type(mlp).__name__ in ("Mlp", "Sequential") and type(linear) is nn.Linear and type(gelu) is nn.GELU:
            setattr(mlp, first, _LinearGelu(linear, gelu.approximate))
            setattr(mlp, second, nn.Identity())


class _LinearGelu(nn.Module):
    """This is the operator that torch.compile would emit, without the wait or the need for a compiler."""

    def __init__(self, linear: nn.Linear, approximate: str) -> None:
        super().__init__()
        self.weight, self.bias, self.approximate = linear.weight, linear.bias, approximate

    def forward(self, tokens: Tensor) -> Any:
        if torch.compiler.is_compiling():  # it fuses for itself, and fails on this operator
            return functional.gelu(functional.linear(tokens, self.weight, self.bias), approximate=self.approximate)
        return torch.ops.mkldnn._linear_pointwise(tokens, self.weight, self.bias, "gelu", [], self.approximate)
