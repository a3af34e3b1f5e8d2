"""Any open_clip model. The image tower is built alone, since the text tower may need a second repository."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import open_clip
from open_clip.model import _build_vision_tower, resize_pos_embed
from torch import nn

from zsmil_core.encoders.checkpoints import filled, read_checkpoint
from zsmil_core.encoders.encoder import TextTower
from zsmil_core.encoders.open_clip_files import CONFIG
from zsmil_core.encoders.parts import Parts
from zsmil_core.encoders.sources import Folder

_TOKENIZER_ELSEWHERE = {"hf_tokenizer_name", "tiktoken_bpe_path"}


def image_tower(parts: Parts) -> nn.Module:
    config, state = parts.architecture, read_checkpoint(parts.weights)
    # CoCa's tower would return its tokens too.
    vision = config["vision_cfg"] | {"timm_model_pretrained": False, "output_tokens": False}
    tower = _build_vision_tower(config["embed_dim"], vision, config.get("quick_gelu", False))
    resize_pos_embed(state, nn.ModuleDict({"visual": tower}))
    return filled(state, visual=tower)["visual"]


def text_tower(parts: Parts) -> TextTower:
    config = dict(parts.architecture)
    with TemporaryDirectory() as folder, _without_open_clip_warnings():
        if parts.recipe.text:  # stands in for the repository that the configuration names
            Path(folder, "config.json").write_text(json.dumps(parts.recipe.text))
            config["text_cfg"] = config["text_cfg"] | {"hf_model_name": folder}
        Path(folder, CONFIG).write_text(json.dumps({"model_cfg": config}))
        model = open_clip.create_model(f"local-dir:{folder}", load_weights=False, pretrained_text=False)
    open_clip.load_checkpoint(model, str(parts.weights), strict=True, weights_only=True)
    model.visual = None
    model.eval()
    tokenize = open_clip.get_tokenizer(_tokenizer_name(parts))
    return lambda prompts: model.encode_text(tokenize(prompts))


def _tokenizer_name(parts: Parts) -> str:
    if parts.recipe.vocabulary:
        return f"local-dir:{parts.tokenizer_folder()}"
    if isinstance(parts.source, Folder) or not parts.architecture.get("text_cfg", {}).keys() & _TOKENIZER_ELSEWHERE:
        return f"local-dir:{parts.source.file(CONFIG).parent}"
    return f"hf-hub:{parts.source.id}"


@contextmanager
def _without_open_clip_warnings() -> Iterator[None]:
    """open_clip warns that the model is random, which it stays only until its checkpoint is loaded."""
    logger = logging.getLogger("open_clip.factory")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled
