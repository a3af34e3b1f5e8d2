"""PLIP: transformers' CLIP, one tower at a time."""

from typing import Any

from torch import nn
from transformers import CLIPConfig, CLIPTextModelWithProjection, CLIPTokenizer, CLIPVisionModelWithProjection

from zsmil_core.encoders.checkpoints import read_checkpoint, under
from zsmil_core.encoders.encoder import TextTower
from zsmil_core.encoders.loaders.pretrained import Output, built
from zsmil_core.encoders.parts import Parts


def image_tower(parts: Parts) -> nn.Module:
    state = under(read_checkpoint(parts.weights), "vision_model.", "visual_projection.")
    return Output(built(CLIPVisionModelWithProjection, _config(parts, "vision_config"), state), "image_embeds")


def text_tower(parts: Parts) -> TextTower:
    tokenize, config = CLIPTokenizer.from_pretrained(parts.tokenizer_folder()), _config(parts, "text_config")
    state = under(read_checkpoint(parts.weights), "text_model.", "text_projection.")
    text = built(CLIPTextModelWithProjection, config, state)
    options = {"padding": True, "truncation": True, "max_length": config.max_position_embeddings}
    return lambda prompts: text(**tokenize(prompts, **options, return_tensors="pt"), return_dict=True).text_embeds


def _config(parts: Parts, tower: str) -> Any:
    whole = CLIPConfig(**parts.architecture)
    config = getattr(whole, tower)
    config.projection_dim = whole.projection_dim
    return config
