"""Ways to pool a bag of tiles into one vector."""

import torch
from torch import Tensor, nn

from zsmil_core.encoders.cpu_kernels import HAS_BFLOAT16

_LARGE_BAG, _SIZE_STEP = 500, 256


class Pooling(nn.Module):
    """`forward` returns the pooled vector [dim], each tile's weight [tiles], and vectors that it is the mean of."""

    def pool(self, tiles: Tensor) -> Tensor:
        """Return the pooled vector alone, which is all that training needs."""
        pooled: Tensor = self(tiles)[0]
        return pooled


class Mean(Pooling):
    """BGAP."""

    def forward(self, tiles: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return tiles.mean(0), torch.zeros_like(tiles[:, 0]).softmax(0), tiles


class Maximum(Pooling):
    """BGMP. A tile's weight is the share of the dimensions in which it holds the maximum."""

    def pool(self, tiles: Tensor) -> Tensor:
        return tiles.amax(0)

    def forward(self, tiles: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        pooled = self.pool(tiles)
        holds = (tiles == pooled).to(tiles.dtype)
        shares = holds / holds.sum(0)
        attention = shares.mean(1)
        return pooled, attention, shares * tiles / attention.clamp_min(1e-30)[:, None]


class GatedAttention(Pooling):
    """ABMIL (Ilse et al., 2018). It pools the features themselves: a projection would leave the text space."""

    def __init__(self, dim: int, hidden: int = 384, dropout: float = 0.25) -> None:
        super().__init__()
        self.content = nn.Sequential(nn.Linear(dim, hidden), nn.Tanh())
        self.gate = nn.Sequential(nn.Linear(dim, hidden), nn.Sigmoid())
        # Dropout on each of two factors is one dropout on their product, which draws half as many random numbers.
        self.dropout = nn.Dropout(1 - (1 - dropout) ** 2)
        self.score = nn.Linear(hidden, 1)

    def forward(self, tiles: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        attention = self._scores(tiles).softmax(0)
        return attention @ tiles, attention, tiles

    def pool(self, tiles: Tensor) -> Tensor:
        in_half = self.training and tiles.is_cpu and HAS_BFLOAT16 and len(tiles) >= _LARGE_BAG
        scores = self._scores_in_half(tiles) if in_half else self._scores(tiles)
        if self.training:  # rows of zeros pad the bags of a batch to one length
            scores = scores.masked_fill(~tiles.any(-1), -torch.inf)
        return scores.softmax(0) @ tiles

    def _scores(self, tiles: Tensor) -> Tensor:
        scores: Tensor = self.score(self.dropout(self.content(tiles) * self.gate(tiles)))
        return scores[:, 0]

    def _scores_in_half(self, tiles: Tensor) -> Tensor:
        """Return what `_scores` does in training, in far less time. Dropout's noise dwarfs the rounding."""
        # oneDNN keeps megabytes for each shape that it meets, so bags are padded to few sizes.
        padded = nn.functional.pad(tiles.bfloat16(), (0, 0, 0, -len(tiles) % _SIZE_STEP))
        with torch.autocast("cpu", torch.bfloat16):
            scores: Tensor = self.score(dropout_by_bytes(self.content(padded) * self.gate(padded), self.dropout.p))
        return scores[: len(tiles), 0].to(tiles.dtype)


def dropout_by_bytes(values: Tensor, share: float) -> Tensor:
    """Drop a `share` that is a multiple of 1/256, as 7/16 is. PyTorch's dropout draws a whole number for each value."""
    drawn = torch.randint(-(2**63), 2**63 - 1, (values.numel() // 8,)).view(torch.uint8).view(values.shape)
    return values * drawn.ge_(round(256 * share)).to(values.dtype).div_(1 - share)
