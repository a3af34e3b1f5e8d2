"""Cartoons of H&E-stained lung: glands, squamous sheets and air spaces, drawn at 0.5 µm per pixel."""

import cv2
import numpy as np

from zsmil_core.shared.entries import Pixels

GLASS = (244, 244, 244)
_NUCLEUS, _STROMA = (75, 40, 125), (232, 165, 200)
_Colour = tuple[int, int, int]


def draw_tissue(kind: str, side: int, rng: np.random.Generator) -> Pixels:
    """Return a square of `LUAD`, `LUSC` or `normal` tissue."""
    canvas = _Canvas(side, rng)
    {"LUAD": _glands, "LUSC": _squamous_sheet, "normal": _air_spaces}[kind](canvas)
    return np.asarray(cv2.GaussianBlur(canvas.pixels, (3, 3), 0), np.uint8)


class _Canvas:
    def __init__(self, side: int, rng: np.random.Generator) -> None:
        self.pixels = np.full((side, side, 3), _STROMA, np.uint8)
        self.rng = rng

    def spots(self, spacing: int) -> list[tuple[float, float]]:
        """Return points on a jittered grid."""
        steps = np.arange(-self.rng.uniform(0, spacing), len(self.pixels) + spacing, spacing)
        grid = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
        return [(x, y) for x, y in (grid + self.rng.uniform(-0.25, 0.25, grid.shape) * spacing).tolist()]

    def blob(self, x: float, y: float, radius: float, colour: _Colour) -> None:
        shade, squeeze, angle = self.rng.uniform((-10, 0.8, 0), (10, 1, 180)).tolist()
        axes = round(radius), round(radius * squeeze)
        cv2.ellipse(self.pixels, (round(x), round(y)), axes, angle, 0, 360, [c + shade for c in colour], -1)


def _glands(canvas: _Canvas) -> None:
    for x, y in canvas.spots(130):
        radius = canvas.rng.uniform(45, 62)
        canvas.blob(x, y, radius + 8, (185, 125, 195))
        canvas.blob(x, y, radius - 24, (240, 228, 240))
        for angle in np.linspace(0, 2 * np.pi, 18, endpoint=False):
            canvas.blob(x + (radius - 6) * np.cos(angle), y + (radius - 6) * np.sin(angle), 8, _NUCLEUS)


def _squamous_sheet(canvas: _Canvas) -> None:
    for x, y in canvas.spots(34):
        canvas.blob(x, y, 20, (208, 125, 180))
        canvas.blob(x, y, 7, _NUCLEUS)
    for x, y in canvas.spots(260):
        for ring, radius in enumerate(range(int(canvas.rng.uniform(35, 60)), 5, -8)):
            canvas.blob(x, y, radius, (240, 130, 160) if ring % 2 else (222, 85, 130))


def _air_spaces(canvas: _Canvas) -> None:
    for x, y in canvas.spots(44):
        canvas.blob(x, y, 4, _NUCLEUS)
    for x, y in canvas.spots(105):
        canvas.blob(x, y, canvas.rng.uniform(36, 50), (244, 238, 243))
