"""Heads: one `forward` from a bag's features to probabilities, attention and each tile's class scores."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from zsmil_core.mil.aggregators import GatedAttention, Maximum, Mean, Pooling
from zsmil_core.mil.transmil import TransMil
from zsmil_core.shared.choices import Aggregator

AGGREGATORS: dict[Aggregator, Callable[[int], Pooling]] = {
    "bgap": lambda _: Mean(),
    "bgmp": lambda _: Maximum(),
    "abmil": GatedAttention,
    "transmil": TransMil,
}
RANDOM_STARTS: dict[str, Callable[[Tensor], Tensor]] = {
    "kaiming-uniform": nn.init.kaiming_uniform_,
    "kaiming-normal": nn.init.kaiming_normal_,
    "xavier-uniform": nn.init.xavier_uniform_,
    "xavier-normal": nn.init.xavier_normal_,
}


class ZeroShotHead(nn.Module):
    """MI-Zero, the paper's baseline: the mean of the tiles' cosines to each prototype, or of its `top_k` highest."""

    text_prototypes: Tensor
    logit_scale: Tensor

    def __init__(self, text_prototypes: Tensor, logit_scale: float, top_k: int | None = None) -> None:
        super().__init__()
        self.register_buffer("text_prototypes", text_prototypes.clone())
        self.register_buffer("logit_scale", torch.tensor(logit_scale))
        self.top_k = top_k

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return probabilities [classes], attention [tiles] and tile scores [tiles, classes]."""
        logits, attention, tile_logits = self.logits(normalize(features, dim=-1))
        return logits.softmax(-1), attention, tile_logits.softmax(-1)

    def logits(self, tiles: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        tile_logits = self.logit_scale * (tiles @ self.text_prototypes.T)
        if self.top_k is None:
            return tile_logits.mean(0), torch.zeros_like(tile_logits[:, 0]).softmax(0), tile_logits
        highest = tile_logits.topk(torch.sym_min(self.top_k, tiles.shape[0]), 0).values
        counted = (tile_logits >= highest.amin(0)).to(tiles.dtype)
        return highest.mean(0), (counted / counted.sum(0)).mean(1), tile_logits


class ZsMilHead(ZeroShotHead):
    """ZS-MIL: an aggregator, and a cosine classifier whose prototypes start as the text's, or at random."""

    labelled: Tensor
    """Which classes had a labelled slide."""

    def __init__(
        self,
        text_prototypes: Tensor,
        logit_scale: float,
        labelled: Tensor,
        aggregator: Aggregator = "abmil",
        init: str = "zero-shot",
    ) -> None:
        super().__init__(text_prototypes, logit_scale)
        self.register_buffer("labelled", labelled.clone())
        self.aggregator = AGGREGATORS[aggregator](text_prototypes.shape[1])
        self.prototypes = nn.Parameter(text_prototypes.clone())
        if init in RANDOM_STARTS:
            RANDOM_STARTS[init](self.prototypes)

    def classify(self, vectors: Tensor) -> Tensor:
        return self.logit_scale * (normalize(vectors, dim=-1) @ normalize(self.prototypes, dim=-1).T)

    def pooled_logits(self, tiles: Tensor) -> Tensor:
        """Return the paper's logits. A class with no label has none."""
        return self.classify(self.aggregator.pool(tiles)).masked_fill(~self.labelled, -torch.inf)

    def logits(self, tiles: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        text, _, tile_text = super().logits(tiles)
        pooled, attention, vectors = self.aggregator(tiles)
        trained, tile_trained = self.classify(pooled), self.classify(vectors)
        return self._beside_text(trained, text), attention, self._beside_text(tile_trained, tile_text)

    def _beside_text(self, trained: Tensor, text: Tensor) -> Tensor:
        """Keep a class that had no label from being trained away: it is called exactly when zero-shot calls it.

        The labelled classes' logits move as one until their best equals their best from text. Softmax ignores such
        a move, so with every class labelled this is the paper's classifier.
        """

        def best(logits: Tensor) -> Tensor:
            return logits.masked_fill(~self.labelled, -torch.inf).amax(-1, keepdim=True)

        return torch.where(self.labelled, trained - best(trained) + best(text), text)
