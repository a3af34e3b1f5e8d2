"""The paper's heads: one `forward` from a bag's features to the fields of `Scores`."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from zsmil_core.mil.aggregators import GatedAttention, Maximum, Mean, Pooling
from zsmil_core.mil.transmil import TransMil
from zsmil_core.shared.choices import Aggregator

Outputs = tuple[Tensor, Tensor, Tensor, Tensor, Tensor]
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
        self.negative: int | None = None

    def forward(self, features: Tensor) -> Outputs:
        text, weights = self._by_text(normalize(features, dim=-1))
        evidence = weights * text
        logits = evidence.sum(0)
        return outputs(logits, weights.mean(1), evidence, heat_of(text.softmax(1), logits, self.negative))

    def logits(self, tiles: Tensor) -> Tensor:
        text, weights = self._by_text(tiles)
        return (weights * text).sum(0)

    def _by_text(self, tiles: Tensor) -> tuple[Tensor, Tensor]:
        """Return each tile's logits, and its weight in each class's mean."""
        text = self.logit_scale * (tiles @ self.text_prototypes.T)
        counted = torch.ones_like(text)
        if self.top_k:
            top = text.topk(torch.sym_min(self.top_k, tiles.shape[0]), 0).indices
            counted = torch.zeros_like(text).scatter(0, top, 1.0)
        return text, counted / counted.sum(0)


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

    def forward(self, features: Tensor) -> Outputs:
        tiles = normalize(features, dim=-1)
        text, weights = self._by_text(tiles)
        pooled, attention, vectors = self.aggregator(tiles)
        trained, by_text = self._classify(normalize(pooled, dim=0)), weights * text
        logits, alone = beside_text(trained, by_text.sum(0), self.labelled), self._classify(vectors) / pooled.norm()
        evidence = torch.where(self.labelled, attention[:, None] * (alone + logits - trained), by_text)
        if isinstance(self.aggregator, Mean):
            heat = heat_of(beside_text(alone, text, self.labelled).softmax(1), logits, self.negative)
        else:  # the paper's picture: attention from the slide's lowest to its highest, on a log scale
            log_attention = (attention / attention.amax(0)).clamp_min(1e-30).log()
            heat = 1 - log_attention / log_attention.amin(0).clamp_max(-1e-6)
        return outputs(logits, attention, evidence, heat)

    def pooled_logits(self, tiles: Tensor) -> Tensor:
        """Return the paper's logits. A class with no label has none."""
        return self._classify(normalize(self.aggregator.pool(tiles), dim=0)).masked_fill(~self.labelled, -torch.inf)

    def _classify(self, vectors: Tensor) -> Tensor:
        return self.logit_scale * (vectors @ normalize(self.prototypes, dim=-1).T)


def beside_text(trained: Tensor, text: Tensor, labelled: Tensor) -> Tensor:
    """Keep a class that had no label from being trained away: it is called exactly when the text calls it.

    The labelled classes' logits move as one until their best equals their best from text. Softmax ignores such a move,
    so with every class labelled nothing changes.
    """

    def best(logits: Tensor) -> Tensor:
        return logits.masked_fill(~labelled, -torch.inf).amax(-1, keepdim=True)

    return torch.where(labelled, trained - best(trained) + best(text), text)


def heat_of(by_class: Tensor, logits: Tensor, negative: int | None) -> Tensor:
    """From each tile's share for each class, return that for the slide's call, or in detection for any lesion."""
    if negative is None:
        return by_class.index_select(1, logits.argmax()[None])[:, 0]
    return by_class.sum(1) - by_class[:, negative]


def outputs(
    logits: Tensor, attention: Tensor, evidence: Tensor, heat: Tensor, distance: Tensor | None = None
) -> Outputs:
    signed = evidence - evidence.mean(1, keepdim=True)
    return logits.softmax(0), attention, signed, heat, logits.new_zeros(()) if distance is None else distance
