"""How an image's coordinates in QuPath relate to its slide's level-0 pixels."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.provenance import Box, Scan

Size = tuple[int, int]


@dataclass(frozen=True)
class View:
    """The slide as a reader opens it, then cropped and turned. The default is that of QuPath.

    A point (x, y) of the opened image lies at `matrix` · (x, y, 1) in the view.
    """

    from_bounds: bool | None = True
    """Whether the opened image is the scanned area or the whole canvas. With None, `opened` tells which."""
    opened: Size | None = None
    """The size that QuPath found. A slide of another size is not the same picture."""
    matrix: tuple[tuple[int, int, int], tuple[int, int, int]] = ((1, 0, 0), (0, 1, 0))
    size: Size | None = None

    def cropped(self, box: Box) -> "View":
        (a, b, x), (c, d, y) = self.matrix
        return replace(self, matrix=((a, b, x - box.x), (c, d, y - box.y)), size=(box.width, box.height))

    def turned(self) -> "View":
        """Return the view a quarter turn clockwise: (x, y) goes to (height - y, x)."""
        assert self.size is not None
        (width, height), (across, (c, d, y)) = self.size, self.matrix
        return replace(self, matrix=((-c, -d, height - y), across), size=(height, width))

    def from_level0(self, points: NDArray[np.number], frame: Scan | Box | None) -> NDArray[np.float64]:
        """Return level-0 points [n, 2] in the view. Raises `SlideError` if the view is not of this slide."""
        area = self._opened_area(frame) if isinstance(frame, Scan) else frame
        corner, matrix = np.array([area.x, area.y] if area else [0, 0]), np.array(self.matrix, np.float64)
        return np.asarray((points - corner) @ matrix[:, :2].T + matrix[:, 2], np.float64)

    def _opened_area(self, scan: Scan) -> Box:
        whole = Box(0, 0, scan.width, scan.height)
        areas = {True: [scan.bounds], False: [whole], None: [whole, scan.bounds]}[self.from_bounds]
        for area in areas:
            if self.opened in (None, (area.width, area.height)):
                return area
        raise SlideError(
            f"QuPath has it as {' × '.join(map(str, self.opened or ()))} px, but the file is {areas[-1].width} × "
            f"{areas[-1].height} px, so a heatmap would lie in the wrong place. It is another file or series, or a "
            "label or overview picture."
        )
