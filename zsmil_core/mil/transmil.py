"""TransMIL (Shao et al., 2021) with no input layer, on Nyström attention (Xiong et al., 2021)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention

from zsmil_core.mil.aggregators import Pooling

HEADS, LANDMARKS = 8, 256
_INVERSE_STEPS, _RESIDUAL_REACH = 6, 16


class TransMil(Pooling):
    """A tile's weight is the class token's attention to it in the last layer, averaged over the heads.

    The pooled vector is no mean of the tiles' own, so their evidence is only a guide.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.class_token = nn.Parameter(torch.randn(1, dim))
        self.first, self.last = NystromLayer(dim), NystromLayer(dim)
        self.position = nn.ModuleList(nn.Conv2d(dim, dim, size, padding=size // 2, groups=dim) for size in (7, 5, 3))
        self.norm = nn.LayerNorm(dim)

    def pool(self, tiles: Tensor) -> Tensor:
        pooled: Tensor = self.norm(self.last(self._before_last(tiles), wanted=1)[0][0])
        return pooled

    def forward(self, tiles: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        tokens, attention = self.last(self._before_last(tiles))
        tokens, own = self.norm(tokens), torch.arange(tiles.shape[0], device=tiles.device) + 1
        return tokens[0], attention[:, own].softmax(-1).mean(0), tokens[own]

    def _before_last(self, tiles: Tensor) -> Tensor:
        count = tiles.shape[0]
        # Through a tensor, and with no branch, or an export would fix the number of tiles.
        side: Any = torch.full((), count, dtype=torch.float64).sqrt().ceil().long().item()
        torch._check(side >= 1)
        places = torch.arange(side * side, device=tiles.device)
        square = tiles[torch.where(places < count, places, places - count)]
        tokens = self.first(torch.cat([self.class_token, square]))[0]
        grid = tokens[1:].reshape(1, side, side, -1).permute(0, 3, 1, 2)
        return torch.cat([tokens[:1], self._ppeg(grid).permute(0, 2, 3, 1).flatten(0, 2)])

    def _ppeg(self, grid: Tensor) -> Tensor:
        """Add three convolutions to the grid, as one whose kernel is their sum."""
        kernels, biases = ([conv.get_parameter(name) for conv in self.position] for name in ("weight", "bias"))
        kernel = torch.stack([pad(one, [(7 - one.shape[-1]) // 2] * 4) for one in kernels]).sum(0)
        return grid + torch.conv2d(grid, kernel, torch.stack(tuple(biases)).sum(0), padding=3, groups=grid.shape[1])


class NystromLayer(nn.Module):
    """Attention through 256 landmarks, each the mean of a run of tokens.

    The published layer puts zeros before the tokens until the runs come out even. Runs of zeros alone are all alike,
    so one stands for them here, and is counted that many times. The result is the same, and a small bag inverts a
    small matrix.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        inner = HEADS * max(1, dim // HEADS)
        self.norm = nn.LayerNorm(dim)
        self.qkv = nn.Linear(dim, 3 * inner, bias=False)
        self.residual = nn.Conv2d(
            HEADS, HEADS, (2 * _RESIDUAL_REACH + 1, 1), padding=(_RESIDUAL_REACH, 0), groups=HEADS, bias=False
        )
        self.out = nn.Sequential(nn.Linear(inner, dim), nn.Dropout(0.1))

    def forward(self, tokens: Tensor, wanted: int | None = None) -> tuple[Tensor, Tensor]:
        """Return the new tokens, or the first `wanted`, and the first one's attention logits [heads, tokens]."""
        count = tokens.shape[0]
        run = (count + LANDMARKS - 1) // LANDMARKS
        runs = (count + run - 1) // run + 1
        for size in (count, runs, runs * run):
            torch._check(size > 1)
        q, k, v = self.qkv(self.norm(tokens)).reshape(1, count, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        padded_q, padded_k, padded_v = (pad(x, (0, 0, runs * run - count, 0)) for x in (q, k, v))
        q_marks, k_marks = (x.reshape(1, HEADS, runs, run, -1).mean(3) for x in (padded_q, padded_k))
        times = torch.where(torch.arange(runs, device=tokens.device) == 0, LANDMARKS + 1 - runs, 1).to(tokens.dtype)
        scale, bias = q.shape[-1] ** -0.5, times.log()[None]

        token_bias = torch.where(torch.arange(runs * run, device=tokens.device) < run, bias[:, :1], 0)
        summary = scaled_dot_product_attention(q_marks, padded_k, padded_v, token_bias)
        mixed = _inverse(scale * q_marks[0] @ k_marks[0].mT, times) @ summary
        attended = scaled_dot_product_attention(q[:, :, :wanted], k_marks, mixed, bias)
        near = v if wanted is None else v[:, :, : wanted + _RESIDUAL_REACH]
        heads = attended + self.residual(near)[:, :, :wanted]
        return tokens[:wanted] + self.out(heads[0].transpose(0, 1).flatten(1)), scale * (q[0, :, :1] @ k[0].mT)[:, 0]


def _inverse(logits: Tensor, times: Tensor) -> Tensor:
    """Return the iterated pseudo-inverse of softmax(logits) [heads, n, n], with each row and column there `times`."""
    each = (logits - (logits + times.log()).logsumexp(-1, keepdim=True)).exp()
    matrix, eye = each * times, torch.eye(times.shape[0], dtype=times.dtype, device=times.device)
    inverse = each.mT * times / ((times @ each) * (times > 0)).amax((0, 1))
    for _ in range(_INVERSE_STEPS):
        product = matrix @ inverse
        inverse = 0.25 * inverse @ (13 * eye - product @ (15 * eye - product @ (7 * eye - product)))
    return inverse
