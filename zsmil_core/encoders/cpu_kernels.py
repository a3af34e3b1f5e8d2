"""A transformer's matrix products through oneDNN, on x86 CPUs that have bfloat16.

On AMD's, PyTorch's own choice, MKL, runs at half speed in float32. With only AVX2, MKL is the faster by a fifth.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

_HAS = torch.cpu.get_capabilities()
HAS_BFLOAT16 = bool(
    (_HAS.get("avx512_bf16") or _HAS.get("amx_bf16"))
    and torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
    and torch.ops.mkldnn._is_mkldnn_bf16_supported()
)
_packed = WeakTensorKeyDictionary()


class CpuKernels(TorchFunctionMode):
    """Within this context, and on this thread, any library's model gets the two functions below."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is functional.linear and len(args) > 1 and serves(*args[:2]):
            function = linear
        elif function is functional.scaled_dot_product_attention and _is_slow_attention(args, kwargs):
            function, kwargs = _attention, {"scale": kwargs.get("scale")}
        return function(*args, **kwargs)


def serves(input: Tensor, weight: Tensor) -> bool:
    return HAS_BFLOAT16 and input.is_cpu and weight.ndim == 2 and input.dtype in (torch.float32, torch.bfloat16)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None, *, gelu: str | None = None) -> Any:
    """`functional.linear`, and then a GELU of this approximation, if one is named.

    A bfloat16 layer's weights are laid out for oneDNN once. In float32, that second copy would cost too much memory.
    """
    if weight.dtype == torch.bfloat16 and isinstance(weight, nn.Parameter):
        if weight not in _packed:
            _packed[weight] = torch.ops.mkldnn._reorder_linear_weight(weight, input[..., 0].numel())
        weight = _packed[weight]
    bias = None if bias is None else bias.contiguous()  # oneDNN ignores its strides
    return torch.ops.mkldnn._linear_pointwise(input, weight, bias, "gelu" if gelu else "none", [], gelu or "")


def _is_slow_attention(args: tuple[Tensor, ...], kwargs: dict[str, Any]) -> bool:
    """Only attention with no mask or other option is replaced. With AMX, PyTorch's own uses oneDNN already."""
    has_options = any(torch.is_tensor(value) or value for name, value in kwargs.items() if name != "scale")
    return len(args) == 3 and not has_options and args[0].dtype == torch.bfloat16 and not _HAS.get("amx_bf16")


def _attention(query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
    """Centring the keys leaves the softmax as it was, and keeps the scores small enough for bfloat16's few digits."""
    key = key.contiguous()
    key = (key - key.mean(-2, keepdim=True)).mul_(scale or query.shape[-1] ** -0.5)
    return (query @ key.mT).softmax(-1) @ value
