"""Any timm model, less its classifier."""

import numpy as np
import timm
from torch import nn

from zsmil_core.encoders.checkpoints import read_checkpoint
from zsmil_core.encoders.parts import Parts


def image_tower(parts: Parts) -> nn.Module:
    classifiers = tuple(f"{name}." for name in np.ravel(parts.recipe.image.get("classifier", ())))
    state = {key: value for key, value in read_checkpoint(parts.weights).items() if not key.startswith(classifiers)}
    # timm loads leniently when it drops a classifier itself, so it is told that these weights never had one.
    headless = {"state_dict": state, "num_classes": 0, "label_offset": 0, "custom_load": False}
    nowhere_else = dict.fromkeys(("source", "url", "file", "hf_hub_id"))
    config = {**parts.recipe.image, **headless, **nowhere_else}
    return timm.create_model(**{**parts.architecture, "num_classes": 0}, pretrained=True, pretrained_cfg=config)
