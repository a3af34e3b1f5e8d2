"""Heads: one `forward` from a bag's features to probabilities, attention and each tile's class scores."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from zsmil_core.mil.aggregators import GatedAttention


class ZeroShotHead(nn.Module):
    """The paper's baseline: the mean over tiles of each tile's cosine to each text prototype."""

    text_prototypes: Tensor
    logit_scale: Tensor

    def __init__(self, text_prototypes: Tensor, logit_scale: float) -> None:
        super().__init__()
        self.register_buffer("text_prototypes", text_prototypes.clone())
        self.register_buffer("logit_scale", torch.tensor(logit_scale))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return probabilities [classes], attention [tiles] and tile scores [tiles, classes]."""
        logits, attention, tile_logits = self.logits(normalize(features, dim=-1))
        return logits.softmax(-1), attention, tile_logits.softmax(-1)

    def logits(self, tiles: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        tile_logits = self.logit_scale * (tiles @ self.text_prototypes.T)
        return tile_logits.mean(0), torch.zeros_like(tile_logits[:, 0]).softmax(0), tile_logits


class ZsMilHead(ZeroShotHead):
    """ZS-MIL: an aggregator, and a cosine classifier whose prototypes start as the text's."""

    labelled: Tensor
    """Which classes had a labelled slide."""

    def __init__(self, text_prototypes: Tensor, logit_scale: float, labelled: Tensor) -> None:
        super().__init__(text_prototypes, logit_scale)
        self.register_buffer("labelled", labelled.clone())
        self.aggregator = GatedAttention(text_prototypes.shape[1])
        self.prototypes = nn.Parameter(text_prototypes.clone())

    def classify(self, unit_vectors: Tensor) -> Tensor:
        return self.logit_scale * (unit_vectors @ normalize(self.prototypes, dim=-1).T)

    def pooled_logits(self, tiles: Tensor) -> tuple[Tensor, Tensor]:
        pooled, attention = self.aggregator(tiles)
        return self.classify(normalize(pooled, dim=-1)), attention

    def logits(self, tiles: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        text, _, tile_text = super().logits(tiles)
        trained, attention = self.pooled_logits(tiles)
        return self._beside_text(trained, text), attention, self._beside_text(self.classify(tiles), tile_text)

    def _beside_text(self, trained: Tensor, text: Tensor) -> Tensor:
        """Keep a class that had no label from being trained away: it is called exactly when zero-shot calls it.

        The labelled classes' logits move as one until their best equals their best from text. Softmax ignores such
        a move, so with every class labelled this is the paper's classifier.
        """

        def best(logits: Tensor) -> Tensor:
            return logits.masked_fill(~self.labelled, -torch.inf).amax(-1, keepdim=True)

        return torch.where(self.labelled, trained - best(trained) + best(text), text)
