"""The anchored head's `forward`: a few poolings by text, each with a linear classifier."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from zsmil_core.mil.networks import Outputs, beside_text, heat_of, outputs

EVEN, TEXT = range(2)
"""The poolings are: all tiles alike; by the probability of not being background; the least background-like."""
_FLOOR = 1e-3
"""What any tile weighs, so that a slide that is all background is pooled evenly."""
_SHARPEST_ONE_IN, _STEEPNESS = 50, 2.0
_STORED = (
    *("text_prototypes", "background", "logit_scale", "shares", "weight", "bias"),
    *("labelled", "seen", "warm_from", "kinds", "kind_heat"),
)


class TextAttention(nn.Module):
    """With prototypes of zeros, or with neither background nor a `negative` class, there is only the even pooling."""

    def __init__(self, prototypes: Tensor, background: Tensor, logit_scale: float, negative: int | None) -> None:
        super().__init__()
        order = [*(c for c in range(len(prototypes)) if c != negative), *([] if negative is None else [negative])]
        self.directions: Tensor
        self.register_buffer("directions", logit_scale * torch.cat([prototypes[order], background]), persistent=False)
        self.foreground = len(prototypes) - (negative is not None)
        self.poolings = 3 if len(self.directions) > self.foreground and prototypes.any() else 1

    def forward(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """From tiles' logits for `directions`, return weights [poolings, tiles] and log-odds of foreground."""
        if self.poolings == 1:
            odds = torch.full_like(logits[:, 0], 30.0)
            return odds.softmax(0)[None], odds
        odds = logits[:, : self.foreground].logsumexp(1) - logits[:, self.foreground :].logsumexp(1)
        edge = odds.topk((odds.shape[0] + _SHARPEST_ONE_IN - 1) // _SHARPEST_ONE_IN).values.amin(0)
        sharp = (_STEEPNESS * (odds - edge)).sigmoid()
        weights = torch.stack([torch.ones_like(odds), odds.sigmoid() + _FLOOR, sharp])
        return weights / weights.sum(1, keepdim=True), odds


class AnchoredHead(nn.Module):
    """Its logits are the sum over poolings of `shares` × (`weight` · pooled + `bias`), which splits by tile."""

    text_prototypes: Tensor
    shares: Tensor
    """[poolings]"""
    weight: Tensor
    """[poolings, classes, dim]"""
    bias: Tensor
    labelled: Tensor
    seen: Tensor
    """[slides, dim]: the labelled slides, pooled and of unit length."""
    warm_from: Tensor
    """The log-odds of foreground at which a tile is half as hot as it can be."""
    kinds: Tensor
    """[kinds, dim]: kinds of tissue, which give the heat where text cannot. There may be none."""
    kind_heat: Tensor
    """[kinds, classes]"""

    def __init__(self, tensors: dict[str, Tensor], negative: int | None) -> None:
        super().__init__()
        for name in _STORED:
            self.register_buffer(name, tensors[name].contiguous())
        prototypes, scale = tensors["text_prototypes"], float(tensors["logit_scale"])
        self.attention, self.negative = TextAttention(prototypes, tensors["background"], scale, negative), negative
        self.columns: Tensor
        self.to_columns: Tensor
        self.mixing: Tensor
        # Sums over the poolings are products with these, since ONNX Runtime is slow to sum along a short axis.
        poolings, classes = self.bias.shape
        self.register_buffer("to_columns", torch.eye(poolings).repeat_interleave(classes, 1), persistent=False)
        self.register_buffer("mixing", torch.kron(self.shares[:, None], torch.eye(classes)), persistent=False)
        columns = torch.cat([self.attention.directions, scale * prototypes, self.weight.flatten(0, 1)])
        self.register_buffer("columns", columns.T.contiguous(), persistent=False)

    def forward(self, features: Tensor) -> Outputs:
        poolings, classes = self.bias.shape
        lengths = torch.linalg.vector_norm(features, dim=1, keepdim=True).clamp_min(1e-12)
        sizes = [len(self.attention.directions), classes, poolings * classes]
        for_attention, text, trained = (features @ self.columns / lengths).split(sizes, 1)
        weights, odds = self.attention(for_attention)
        attention = self.shares @ weights
        trained = trained + self.bias.flatten()
        by_text = weights[min(TEXT, poolings - 1), :, None] * text
        evidence = (weights.T @ self.to_columns * trained) @ self.mixing
        logits = beside_text(evidence.sum(0), by_text.sum(0), self.labelled)
        evidence = torch.where(self.labelled, evidence + attention[:, None] * (logits - evidence.sum(0)), by_text)
        alone = heat_of(beside_text(trained @ self.mixing, text, self.labelled).softmax(1), logits, self.negative)
        pooled = normalize((attention / lengths[:, 0])[None] @ features, dim=1)
        distance = torch.linalg.vector_norm(self.seen - pooled, dim=1).amin(0)
        heat = (odds - self.warm_from).sigmoid() * alone
        if len(self.kinds):
            heat = heat_of(self.kind_heat[(features @ self.kinds.T).argmax(1)], logits, self.negative)
        return outputs(logits, attention, evidence, heat, distance)
