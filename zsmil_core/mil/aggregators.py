"""Ways to pool a bag of tiles into one vector."""

from torch import Tensor, nn


class GatedAttention(nn.Module):
    """ABMIL (Ilse et al., 2018). It pools the features themselves: a projection would leave the text space."""

    def __init__(self, dim: int, hidden: int = 384, dropout: float = 0.25) -> None:
        super().__init__()
        self.content = nn.Sequential(nn.Linear(dim, hidden), nn.Tanh())
        self.gate = nn.Sequential(nn.Linear(dim, hidden), nn.Sigmoid())
        # Dropout on each of two factors is one dropout on their product, which draws half as many random numbers.
        self.dropout = nn.Dropout(1 - (1 - dropout) ** 2)
        self.score = nn.Linear(hidden, 1)

    def forward(self, tiles: Tensor) -> tuple[Tensor, Tensor]:
        """Return the pooled vector [dim] and each tile's weight [tiles]."""
        attention = self.score(self.dropout(self.content(tiles) * self.gate(tiles)))[:, 0].softmax(0)
        return attention @ tiles, attention
