"""KEEP: a ViT-L with a two-layer head, and BERT's pooled output."""

import re

from torch import nn

from zsmil_core.encoders.checkpoints import filled, read_checkpoint, under
from zsmil_core.encoders.encoder import TextTower
from zsmil_core.encoders.loaders.vit import empty_trunk
from zsmil_core.encoders.parts import Parts

_CONTEXT = 256


def image_tower(parts: Parts) -> nn.Module:
    trunk, dim = empty_trunk(parts), parts.architecture["projection_dim"]
    head = nn.Sequential(nn.Linear(trunk.num_features, dim), nn.GELU(), nn.Linear(dim, dim))
    # The hub's file has `weight` for the layer scales that timm, and the authors' other file, call `gamma`.
    state = {re.sub(r"(\.ls[12])\.weight$", r"\1.gamma", k): v for k, v in read_checkpoint(parts.weights).items()}
    return nn.Sequential(*filled(state, visual=trunk, visual_head=head).values())


def text_tower(parts: Parts) -> TextTower:
    from transformers import BertConfig, BertModel, BertTokenizer

    from zsmil_core.encoders.loaders.pretrained import built

    tokenize = BertTokenizer.from_pretrained(parts.tokenizer_folder(), do_lower_case=True)
    state = {key.removeprefix("text."): value for key, value in under(read_checkpoint(parts.weights), "text.").items()}
    bert = built(BertModel, BertConfig(**parts.architecture["text_config"]), state)
    # Padding is masked, so padding to the longest prompt gives what the authors' padding to 256 gives.
    options = {"padding": True, "truncation": True, "max_length": _CONTEXT, "return_tensors": "pt"}
    return lambda prompts: bert(**tokenize(prompts, **options), return_dict=True).pooler_output
