"""What every way of reading a slide offers."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from zsmil_core.shared.entries import Ints, Pixels
from zsmil_core.shared.provenance import Box
from zsmil_core.slides.pixel_size import StatedMpp

WHITE = 255
NOT_COLOUR = "it is not an 8-bit colour image. zsmil reads brightfield RGB slides only, and no fluorescence."
SHORTFALL = 0.94
"""A scale may give this share of the pixels asked for, so that 0.26 µm/px at half size serves 0.5 µm/px."""


@dataclass(frozen=True)
class Scale:
    """A pyramid level, decoded at 1/`shrink` of its size. One of its pixels spans `downsample` level-0 pixels."""

    level: int
    shrink: int
    downsample: float


class Reader(ABC):
    """An open slide. It serves one thread of one process."""

    width: int
    height: int
    bounds: Box
    downsamples: tuple[float, ...]
    stated_mpp: StatedMpp
    in_strips = False
    """Whether reading any of a row costs as much as reading all of it."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def region(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        """Return RGB pixels at a position in the level's own pixels. What was not scanned is white."""

    def shrinks(self, level: int) -> tuple[int, ...]:
        """Return the factors by which the decoder can shrink this level as it reads."""
        return (1,)

    def fill(self, scale: Scale, corners: Ints, out: Pixels) -> None:
        """Fill `out` [boxes, height, width, 3] from `corners` [boxes, 2], which are in the scale's pixels."""
        height, width = out.shape[1:3]
        rows: dict[int, list[tuple[int, Pixels]]] = defaultdict(list)
        for (x, y), box in zip(corners.tolist(), out, strict=True):
            rows[y].append((x, box))
        for y, boxes in rows.items():
            left, right = min(x for x, _ in boxes), max(x for x, _ in boxes) + width
            strip = self.region(scale.level, left, y, right - left, height)
            for x, box in boxes:
                box[:] = strip[:, x - left : x - left + width]

    def scale_for(self, downsample: float) -> Scale:
        """Return the cheapest scale that is as fine as `downsample`, or full resolution if none is."""
        level = max((n for n, step in enumerate(self.downsamples) if step * SHORTFALL <= downsample), default=0)
        step = self.downsamples[level]
        shrink = max((n for n in self.shrinks(level) if n * step * SHORTFALL <= downsample), default=1)
        return Scale(level, shrink, step * shrink)


@lru_cache(maxsize=1)
def decoded_once(decode: Callable[..., Pixels], *arguments: int) -> Pixels:
    """Keep the last large piece that any reader decoded, and no more."""
    return decode(*arguments)


def padded(box: Box, size: tuple[int, int], read: Callable[[Box], Pixels]) -> Pixels:
    """Return a box of a picture of `size`: what `read` gives of the part inside it, and white beyond."""
    left, top = max(box.x, 0), max(box.y, 0)
    right, bottom = min(box.x + box.width, size[0]), min(box.y + box.height, size[1])
    pixels = np.full((box.height, box.width, 3), WHITE, np.uint8)
    if left < right and top < bottom:
        inside = on_white(read(Box(left, top, right - left, bottom - top)))
        pixels[top - box.y :, left - box.x :][: inside.shape[0], : inside.shape[1]] = inside
    return pixels


def on_white(pixels: Pixels) -> Pixels:
    """Return RGB or RGBA pixels as RGB, with what is transparent laid on white."""
    colour = pixels[..., :3]
    if pixels.shape[-1] == 3 or pixels[..., 3].min() == WHITE:
        return colour
    ink = (WHITE - colour).astype(np.uint16) * pixels[..., 3:4] // WHITE
    return (WHITE - ink).astype(np.uint8)
