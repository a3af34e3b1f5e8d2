"""A linear layer and its GELU as one step, which spares each block a pass over its largest tensor."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from zsmil_core.encoders import cpu_kernels

_NEIGHBOURS = {"timm.layers.mlp": ("fc1", "act"), "torch.nn.modules.container": ("c_fc", "gelu")}
"""The two layers' names in timm's MLP and in open_clip's, by the module that defines each."""


def fuse_gelu(tower: nn.Module) -> None:
    """Change a tower in place."""
    for mlp in list(tower.modules()):
        first, second = _NEIGHBOURS.get(type(mlp).__module__, ("", ""))
        linear, gelu = getattr(mlp, first, None), getattr(mlp, second, None)
        if type(mlp).__name__ in ("Mlp", "Sequential") and type(linear) is nn.Linear and type(gelu) is nn.GELU:
            setattr(mlp, first, _LinearGelu(linear, gelu.approximate))
            setattr(mlp, second, nn.Identity())


class _LinearGelu(nn.Module):
    def __init__(self, linear: nn.Linear, approximate: str) -> None:
        super().__init__()
        self.weight, self.bias, self.approximate = linear.weight, linear.bias, approximate

    def forward(self, tokens: Tensor) -> Any:
        if tokens.is_cuda and tokens.dtype == torch.float16 and self.bias is not None:
            return cublas_gelu(tokens, self.weight, self.bias)
        if cpu_kernels.serves(tokens, self.weight) and not torch.compiler.is_compiling():
            return cpu_kernels.linear(tokens, self.weight, self.bias, gelu=self.approximate)
        return functional.gelu(functional.linear(tokens, self.weight, self.bias), approximate=self.approximate)


def cublas_gelu(tokens: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """On CUDA this is the tanh form of GELU, which is within 0.0005 of the exact one."""
    rows = torch._addmm_activation(bias, tokens.flatten(0, -2), weight.T, use_gelu=True)
    return torch.unflatten(rows, 0, tokens.shape[:-1])
