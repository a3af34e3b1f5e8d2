"""Cutting tiles whose edges fall between the pixels that were read.

A tile of 507 level-0 pixels spans 253.5 at half scale. Rounding that moves it by a level-0 pixel, which is enough to
change a convolutional encoder's features, so the fraction is carried into the resize.
"""

from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_BAND_PX = 32
_AT_ONCE = {"cpu": 4}
"""A CPU does best with few enough tiles to stay in its caches."""


def resample(tiles: Tensor, offsets: NDArray[np.float64], span_px: float, size_px: int) -> Tensor:
    """Resize the square of `span_px` at each tile's offset (x, y) to `size_px`, as Pillow's bicubic filter does.

    Tiles come and go as bytes [n, side, side, 3].
    """
    side, device = tiles.shape[1], tiles.device
    out = torch.empty((len(tiles), size_px, size_px, 3), dtype=torch.uint8, device=device)
    bands = _bands(span_px / size_px, size_px)
    step = _AT_ONCE.get(device.type, len(tiles))
    for start in range(0, len(tiles), step):
        part = slice(start, start + step)
        across, down = (
            torch.stack([_weights(offset, span_px, side, size_px, device) for offset in axis])
            for axis in offsets[part].round(2).T.tolist()
        )
        planes = tiles[part].permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format)
        rows = planes.flatten(1, 2)
        narrow = torch.cat([rows[..., near] @ across[:, band, near].mT for band, near in bands], -1)
        narrow = narrow.view(-1, 3, side, size_px)
        small = torch.cat([down[:, None, band, near] @ narrow[:, :, near] for band, near in bands], -2)
        out[part] = small.round_().clamp_(0, 255).permute(0, 2, 3, 1)
    return out


def _bands(scale: float, size_px: int) -> list[tuple[slice, slice]]:
    """Return runs of output pixels with the input pixels that reach them. All other weights are zero."""
    reach = 2 * max(scale, 1) + 1
    return [
        (
            slice(first, first + _BAND_PX),
            slice(max(0, int(first * scale - reach)), int((first + _BAND_PX) * scale + reach)),
        )
        for first in range(0, size_px, _BAND_PX)
    ]


@lru_cache(maxsize=128)
def _weights(offset: float, span_px: float, side: int, size_px: int, device: torch.device) -> Tensor:
    """Return how much each of `side` pixels gives to each of `size_px`: Keys's cubic, widened when shrinking."""
    scale = span_px / size_px
    centres = offset + (torch.arange(size_px) + 0.5) * scale
    far = (torch.arange(side) + 0.5 - centres[:, None]).abs() / max(scale, 1)
    weights = torch.where(far < 1, (1.5 * far - 2.5) * far**2 + 1, ((2.5 - 0.5 * far) * far - 4) * far + 2) * (far < 2)
    return (weights / weights.sum(1, keepdim=True)).to(device)
