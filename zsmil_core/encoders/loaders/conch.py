"""CONCH: a ViT-B pooled by attention, and a causal text transformer with a class token. Captioning is left out."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from open_clip.transformer import AttentionalPooler, TextTransformer
from timm.layers.pos_embed import resample_abs_pos_embed
from tokenizers import Tokenizer
from torch import Tensor, nn

from zsmil_core.encoders.checkpoints import filled, read_checkpoint
from zsmil_core.encoders.encoder import TextTower
from zsmil_core.encoders.loaders.vit import empty_trunk
from zsmil_core.encoders.parts import Parts
from zsmil_core.shared.errors import RefusedError

_DIM, _POSITIONS = 512, "visual.trunk.pos_embed"
_CONTEXT = 127
"""The authors' 128 counts the class token, which open_clip adds itself."""
_VOCABULARY = "conch_byte_level_bpe_uncased.json"


class _Visual(nn.Module):
    def __init__(self, trunk: Any) -> None:
        super().__init__()
        self.trunk = trunk
        self.attn_pool_contrast = AttentionalPooler(_DIM, trunk.num_features, n_head=8, n_queries=1)
        self.ln_contrast = nn.LayerNorm(_DIM)
        self.proj_contrast = nn.Parameter(torch.empty(_DIM, _DIM))

    def forward(self, images: Tensor) -> Tensor:
        pooled: Tensor = self.ln_contrast(self.attn_pool_contrast(self.trunk.forward_features(images))[:, 0])
        return pooled @ self.proj_contrast


def image_tower(parts: Parts) -> nn.Module:
    trunk = empty_trunk(parts)
    state = {key: value for key, value in read_checkpoint(parts.weights).items() if "_caption." not in key}
    if _POSITIONS in state:  # stored for another input size, they are resampled as the authors do it
        grid = trunk.patch_embed.grid_size
        state[_POSITIONS] = resample_abs_pos_embed(state[_POSITIONS], grid, interpolation="bilinear", antialias=False)
    return filled(state, visual=_Visual(trunk))["visual"]


def text_tower(parts: Parts) -> TextTower:
    tokenizer = Tokenizer.from_file(str(_vocabulary(parts.weights)))
    tokenizer.enable_truncation(_CONTEXT)
    tokenizer.enable_padding(length=_CONTEXT, pad_id=0)
    text = TextTransformer(
        _CONTEXT, **parts.recipe.text, output_dim=_DIM, embed_cls=True, pad_id=0, correct_cls_mask=False
    )
    filled(read_checkpoint(parts.weights), text=text)
    return lambda prompts: text(torch.tensor([tokens.ids for tokens in tokenizer.encode_batch(prompts)]))


def _vocabulary(weights: Path) -> Path:
    """Return the vocabulary from beside the weights, or from the authors' package, which is not imported."""
    package = find_spec("conch")
    installed = package.submodule_search_locations or [] if package else []
    for folder in (weights.parent, *(Path(root, "open_clip_custom", "tokenizers") for root in installed)):
        if (folder / _VOCABULARY).is_file():
            return folder / _VOCABULARY
    raise RefusedError(
        f"conch needs {_VOCABULARY} to read prompts. It comes with its authors' code, under their licence: run "
        f"`pip install --no-deps git+https://github.com/mahmoodlab/CONCH.git`, or copy the file to {weights.parent}."
    )
