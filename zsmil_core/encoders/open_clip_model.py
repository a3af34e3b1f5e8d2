"""Any open_clip model, loaded strictly and with its own preprocessing."""

import copy
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import msgspec
import numpy as np

from zsmil_core.encoders.open_clip_files import ModelFiles
from zsmil_core.shared.entries import Floats
from zsmil_core.shared.errors import RefusedError, cause_of
from zsmil_core.shared.files import digest, fingerprint
from zsmil_core.shared.provenance import Embedding, Preprocessing

if TYPE_CHECKING:
    from torch import nn

_PROMPTS_AT_ONCE = 64


class _Preprocess(msgspec.Struct):
    """The defaults are open_clip's own. `_model` checks that they still are."""

    mean: tuple[float, float, float] | None = None
    std: tuple[float, float, float] | None = None
    interpolation: Literal["bicubic", "bilinear", "random"] | None = None

    def at_size(self, size_px: int) -> Preprocessing:
        mean = self.mean or (0.48145466, 0.4578275, 0.40821073)
        std = self.std or (0.26862954, 0.26130258, 0.27577711)
        return Preprocessing(size_px, mean, std, "bilinear" if self.interpolation == "bilinear" else "bicubic")


class _Config(msgspec.Struct):
    model_cfg: dict[str, Any]
    preprocess_cfg: _Preprocess = msgspec.field(default_factory=_Preprocess)


class OpenClipEncoder:
    def __init__(self, files: ModelFiles) -> None:
        self._files = files
        with self._loading():
            config = msgspec.json.decode(files.config.read_bytes(), type=_Config)
            size_px = int(np.min(config.model_cfg["vision_cfg"].get("image_size", 224)))
            # The architecture counts too: the same weights under another activation are another model.
            whole = digest((fingerprint([files.weights]), msgspec.json.encode(config.model_cfg, order="sorted")))
        self.embedding = Embedding(files.name, f"xxh3:{whole}", config.preprocess_cfg.at_size(size_px))

    def image_tower(self) -> "nn.Module":
        tower: nn.Module = copy.deepcopy(self._model.visual)
        if getattr(tower, "output_tokens", False):
            tower.output_tokens = False  # type: ignore[assignment]  # CoCa's tower would return its tokens too
        return tower

    def encode_text(self, prompts: Sequence[str]) -> Floats:
        import open_clip
        import torch

        model = self._model
        with self._loading():
            tokens = open_clip.get_tokenizer(self._files.name)(list(prompts))
        with torch.inference_mode():
            return torch.cat([model.encode_text(part) for part in tokens.split(_PROMPTS_AT_ONCE)]).numpy()

    def logit_scale(self) -> float:
        return float(self._model.logit_scale.detach().exp())

    @cached_property
    def _model(self) -> Any:
        import open_clip

        # Building and loading are two steps so that the file that was fingerprinted is the one that is loaded.
        with self._loading():
            with _without_open_clip_warnings():
                model = open_clip.create_model(self._files.name, load_weights=False, pretrained_text=False)
            open_clip.load_checkpoint(model, str(self._files.weights), strict=True, weights_only=True)
            theirs = open_clip.get_model_preprocess_cfg(model)
            sizes = {msgspec.convert(theirs, _Preprocess).at_size(int(side)) for side in np.ravel(theirs["size"])}
            if sizes != {self.embedding.preprocessing}:
                raise ValueError(f"its preprocessing, {theirs}, is not supported")
        return model.eval().requires_grad_(False)

    @contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # open_clip, timm and transformers share no base class
            raise RefusedError(
                f"{self._files.name} cannot be loaded: {cause_of(error)}. "
                f"Check that {self._files.config.name} and {self._files.weights.name} are whole and belong together."
            ) from error


@contextmanager
def _without_open_clip_warnings() -> Iterator[None]:
    """open_clip warns that the model is random, which it stays only until the next line."""
    logger = logging.getLogger("open_clip.factory")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled
