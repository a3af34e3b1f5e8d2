"""DINOv2 and Phikon-v2: the class token of transformers' model."""

from torch import nn
from transformers import Dinov2Config, Dinov2Model

from zsmil_core.encoders.checkpoints import read_checkpoint
from zsmil_core.encoders.loaders.pretrained import Output, built
from zsmil_core.encoders.parts import Parts


def image_tower(parts: Parts) -> nn.Module:
    model = built(Dinov2Model, Dinov2Config(**parts.architecture), read_checkpoint(parts.weights))
    return Output(model, "pooler_output")
