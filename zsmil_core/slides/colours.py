"""What the colours of a slide's overview show: the glass, the stain, and what is not tissue."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from zsmil_core.shared.entries import Pixels
from zsmil_core.shared.errors import SlideError
from zsmil_core.slides.reader import WHITE

BLACK = 32
"""Below this brightness, saturation is only compression noise."""
_LIGHT = 100
_STRONGEST_TINT = 20 / 255
"""The saturation up to which the brightest part of a slide is taken for tinted glass, and not for pale tissue."""
_SMOOTH = 1.5
"""The grain of ink and glass, which lie out of focus or have no structure, stays under this."""
_AROUND = (15, 15)
_BROWN = 215
"""The brightness under which orange is the brown of DAB."""
_LEAST_H_AND_E, _MOST_BROWN = 0.65, 0.1

Flags = NDArray[np.bool_]


def grain_of(overview: Pixels) -> Pixels:
    """Return by how many grey levels pixels differ from their neighbours, on average. A clean edge has no grain."""
    grey = cv2.cvtColor(overview, cv2.COLOR_RGB2GRAY)
    return np.asarray(cv2.blur(cv2.absdiff(grey, cv2.medianBlur(grey, 3)), (5, 5)), np.uint8)


def glass_of(pixels: Pixels, grain: Pixels) -> NDArray[np.float64]:
    """Return the colour of bare glass, or white if none shows."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    scanned = (grey >= _LIGHT) & (grey < WHITE - 1)
    if scanned.any():
        brightest = scanned & (grey >= np.percentile(grey[scanned], 90))
        glass = np.median(pixels[brightest], axis=0)
        is_pale_tissue = glass.argmin() == 1 and np.median(grain[brightest]) >= _SMOOTH  # on glass that is pure white
        if glass.min() >= (1 - _STRONGEST_TINT) * glass.max() and not (is_pale_tissue and grey.max() == WHITE):
            return np.asarray(glass)
    return np.full(3, float(WHITE))


@dataclass(frozen=True)
class Colours:
    """Pixels by hue, saturation and brightness, as they would be on white glass, and whether each is `smooth`."""

    hsv: Pixels
    smooth: Flags

    @classmethod
    def of(cls, pixels: Pixels, grain: Pixels, glass: NDArray[np.float64]) -> "Colours":
        balanced = cv2.transform(pixels, np.diag(WHITE / glass))
        balanced[cv2.inRange(pixels, (WHITE - 1,) * 3, (WHITE,) * 3) > 0] = WHITE
        return cls(np.asarray(cv2.cvtColor(balanced, cv2.COLOR_RGB2HSV), np.uint8), grain < _SMOOTH)

    def within(
        self,
        hue: tuple[int, int] = (0, 360),
        saturation: tuple[float, float] = (0, 1),
        value: tuple[int, int] = (0, 255),
    ) -> Flags:
        """Return the pixels in these ranges. Hues are degrees, from red through green (120) and blue (240)."""
        if hue[0] > hue[1]:
            return self.within((hue[0], 360), saturation, value) | self.within((0, hue[1]), saturation, value)
        low, high = ((h // 2, round(s * 255), v) for h, s, v in zip(hue, saturation, value, strict=True))
        return np.asarray(cv2.inRange(self.hsv, low, high) > 0)

    @cached_property
    def black(self) -> Flags:
        return self.within(value=(0, BLACK - 1))

    @cached_property
    def pink(self) -> Flags:
        """Eosin, however faint. The noise of bare glass has no grain, or has green as well as pink."""
        pink, green = (self.within(hue, (0.015, 1), (BLACK, 255)) for hue in ((270, 20), (80, 200)))
        pinks, greens = (cv2.boxFilter(flags.view(np.uint8), -1, _AROUND, normalize=False) for flags in (pink, green))
        return np.asarray(pink & ~self.smooth & (pinks // 4 > greens))

    @cached_property
    def h_and_e(self) -> Flags:
        """Eosin, which is pink or a light orange, and haematoxylin, which is violet, or bluer where nuclei crowd."""
        blue = self.within((238, 250), (0.2, 1)) | self.within((226, 238), (0.35, 1))
        orange = self.within((10, 24), (0.04, 1), (_BROWN, 255))
        return (self.within((250, 10), (0.04, 1)) | blue | orange) & ~self.black

    @cached_property
    def inky(self) -> Flags:
        """Colours that H&E does not have. Those that come near blood or crowded nuclei must also be smooth."""
        green_or_blue = self.within((70, 220), (0.15, 1)) | self.within((220, 240), (0.8, 1))
        grey = self.within(saturation=(0, 0.28), value=(0, 90)) | self.within(saturation=(0, 0.12), value=(0, 200))
        dark = self.within(saturation=(0, 0.5), value=(0, 75)) | self.within((318, 10), value=(0, 90))
        red_or_violet = self.within((348, 10), (0.7, 1)) | self.within((220, 242), (0.5, 1))
        return green_or_blue | grey | self.black | (dark | red_or_violet) & self.smooth

    @cached_property
    def faintly_inky(self) -> Flags:
        """What the thin rim of a stroke looks like, on glass or on tissue."""
        foreign = self.within((50, 226), (0.025, 1))
        return self.inky | foreign | (self.within((340, 10), (0.025, 1)) | self.within(value=(0, 130))) & self.smooth

    @cached_property
    def is_h_and_e(self) -> bool:
        some = Colours(np.ascontiguousarray(self.hsv[::2, ::2]), self.smooth[::2, ::2])
        stained = some.within(saturation=(0.06, 1), value=(BLACK, 255)) & ~(some.faintly_inky & some.smooth)
        brown = some.within((14, 50), (0.15, 1), (BLACK, _BROWN))
        count, usual, browned = (np.count_nonzero(stained & flags) for flags in (stained, some.h_and_e, brown))
        return bool(usual >= _LEAST_H_AND_E * count and browned <= _MOST_BROWN * count)


def check_brightfield(pixels: Pixels) -> None:
    """Refuse a picture that has next to nothing light in it, unless it is all dark H&E."""
    colours = Colours.of(pixels, np.zeros(pixels.shape[:2], np.uint8), np.full(3, float(WHITE)))
    lit = np.count_nonzero(~colours.black)
    light = np.count_nonzero(cv2.inRange(pixels, (_LIGHT,) * 3, (WHITE,) * 3))
    bright = np.count_nonzero(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) >= _LIGHT)
    on_black = light <= 0.05 * lit and colours.black.mean() >= 1 / 3
    dim = bright <= 0.05 * lit and np.count_nonzero(colours.h_and_e & colours.within(saturation=(0, 0.85))) <= lit / 2
    if pixels.any() and (on_black or dim):
        raise SlideError("it has a dark field, as a fluorescence scan has. zsmil reads brightfield slides only.")
