"""Finding an open_clip model's configuration and weights, without importing open_clip."""

from dataclasses import replace
from typing import Any, Literal

import msgspec
import numpy as np

from zsmil_core.encoders.parts import Parts, loading, read_config
from zsmil_core.encoders.rows import Recipe
from zsmil_core.encoders.sources import Source
from zsmil_core.shared.provenance import Preprocessing

CONFIG = "open_clip_config.json"
WEIGHTS = ("open_clip_model.safetensors", "open_clip_pytorch_model.safetensors", "open_clip_pytorch_model.bin")


class _Preprocess(msgspec.Struct):
    mean: tuple[float, float, float] | None = None
    std: tuple[float, float, float] | None = None
    interpolation: Literal["bicubic", "bilinear", "random"] | None = None


class _Config(msgspec.Struct):
    model_cfg: dict[str, Any]
    preprocess_cfg: _Preprocess = msgspec.field(default_factory=_Preprocess)


def find_open_clip_parts(source: Source, recipe: Recipe) -> Parts:
    config, usual = read_config(source, CONFIG, _Config), recipe.preprocessing
    with loading(source, source.file(CONFIG)):
        sides = np.unique(config.model_cfg["vision_cfg"].get("image_size", usual.size_px))
        if len(sides) > 1:
            raise ValueError("its input is not square")
    own = config.preprocess_cfg
    interpolation = "bilinear" if own.interpolation == "bilinear" else usual.interpolation
    preprocessing = Preprocessing(int(sides[0]), own.mean or usual.mean, own.std or usual.std, interpolation)
    weights = source.weights(WEIGHTS, recipe.vocabulary)
    return Parts(source, replace(recipe, preprocessing=preprocessing), weights, config.model_cfg)
