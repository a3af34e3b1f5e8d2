"""A model whose files are at hand."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from zsmil_core.encoders.parts import Parts, loading
from zsmil_core.shared.entries import Floats
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.provenance import Embedding

if TYPE_CHECKING:
    from torch import Tensor, nn

TextTower = Callable[[list[str]], "Tensor"]
_PROMPTS_AT_ONCE = 64


class Encoder:
    """Each tower is built on first use, so a run pays only for the one that it needs."""

    def __init__(self, parts: Parts, given_weights: Path | None) -> None:
        self._parts, self._name = parts, parts.source.name
        with self._loading():
            fingerprint = parts.fingerprint()
        weights = str(given_weights) if given_weights else None
        self.embedding = Embedding(self._name, fingerprint, parts.recipe.preprocessing, weights=weights)

    def image_tower(self) -> "nn.Module":
        """Return a float32 module, the caller's to change, from normalised images to features [images, dim]."""
        with self._loading():
            tower: nn.Module = self._loader.image_tower(self._parts)
        return tower.eval().requires_grad_(False)

    def encode_text(self, prompts: Sequence[str]) -> Floats:
        """Return features [prompts, dim] in the images' space."""
        self._need_text()
        import torch

        from zsmil_core.encoders.cpu_kernels import CpuKernels

        tower, starts = self._text_tower, range(0, len(prompts), _PROMPTS_AT_ONCE)
        with self._loading(), torch.inference_mode(), CpuKernels():
            return torch.cat([tower(list(prompts[start : start + _PROMPTS_AT_ONCE])) for start in starts]).numpy()

    def logit_scale(self) -> float:
        """Return the model's own 1/τ."""
        self._need_text()
        from zsmil_core.encoders.checkpoints import read_checkpoint

        with self._loading():
            return float(read_checkpoint(self._parts.weights)["logit_scale"].float().exp())

    def projection(self) -> Floats:
        """Return the matrix [dim_in, dim] that takes an unprojected feature to the text space."""
        self._need_text()
        from zsmil_core.encoders.checkpoints import projection_in, read_checkpoint

        with self._loading():
            matrix = projection_in(read_checkpoint(self._parts.weights))
        if matrix is None:
            raise RefusedError(
                f"{self._name} has no linear projection that takes unprojected features to its text space. "
                "Use features that are projected already, or encode the slides with zsmil."
            )
        return matrix

    @cached_property
    def _text_tower(self) -> TextTower:
        with self._loading():
            tower: TextTower = self._loader.text_tower(self._parts)
        return tower

    @property
    def _loader(self) -> ModuleType:
        return import_module(f"zsmil_core.encoders.loaders.{self._parts.recipe.loader}")

    def _loading(self) -> AbstractContextManager[None]:
        return loading(self._parts.source, self._parts.weights)

    def _need_text(self) -> None:
        if not self._parts.recipe.has_text:
            raise RefusedError(
                f"{self._name} has no text tower, so it cannot match tiles to words. "
                "Label at least one slide of each class, or choose an encoder with text from `zsmil encoders`."
            )
