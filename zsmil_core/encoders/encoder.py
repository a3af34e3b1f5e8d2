"""What every way of loading a model offers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from zsmil_core.shared.entries import Floats
from zsmil_core.shared.provenance import Embedding

if TYPE_CHECKING:
    from torch import nn


class Encoder(Protocol):
    """A model whose files are at hand. It is built on first use, so a run that needs no tower never pays for it."""

    @property
    def embedding(self) -> Embedding: ...

    def image_tower(self) -> "nn.Module":
        """Return a float32 module, the caller's to change, from normalised images to features [images, dim]."""

    def encode_text(self, prompts: Sequence[str]) -> Floats:
        """Return features [prompts, dim] in the images' space."""

    def logit_scale(self) -> float:
        """Return the model's own 1/τ."""
