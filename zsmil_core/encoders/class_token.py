"""Sparing a vision transformer's last block the tokens that nothing reads."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn

_WRAPPERS = {
    "torch.nn.modules.container.Sequential",
    "open_clip.timm_model.TimmModel",
    "zsmil_core.encoders.loaders.pretrained.Output",
}
"""These use only a transformer's pooled output. Others, as CONCH's, may read every token whatever it would pool."""


def trim_last_block(tower: nn.Module) -> None:
    """If the tower pools its class token, give that alone to the last attention's projection and to the last MLP.

    The block still attends to every token. Its residual sums broadcast, so the other tokens come out meaningless.
    """
    for layer in _after_attention(tower):
        layer.register_forward_pre_hook(_class_token)


def _class_token(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0][:, :1]


def _after_attention(module: Any) -> Iterator[nn.Module]:
    """Classes are told by name, which imports no library and leaves out subclasses, whose pooling may differ."""
    match _class_of(module):
        case "timm.models.vision_transformer.VisionTransformer":
            last, pools_it = module.blocks[-1], module.global_pool == "token" and module.attn_pool is None
            if pools_it and _class_of(last) == "timm.models.vision_transformer.Block":
                yield from (last.attn.proj, last.norm2)
        case "open_clip.transformer.VisionTransformer":
            last, pools_it = module.transformer.resblocks[-1], module.pool_type == "tok" and module.attn_pool is None
            if pools_it:
                yield from (last.attn.out_proj, last.ln_2)
        case "transformers.models.dinov2.modeling_dinov2.Dinov2Model":
            last = module.encoder.layer[-1]
            yield from (last.attention.o_proj, last.norm2)
        case "transformers.models.clip.modeling_clip.CLIPVisionModelWithProjection":
            last = module.vision_model.encoder.layers[-1]
            yield from (last.self_attn.out_proj, last.layer_norm2)
        case name if name in _WRAPPERS:
            for child in module.children():
                yield from _after_attention(child)


def _class_of(module: nn.Module) -> str:
    return f"{type(module).__module__}.{type(module).__name__}"
