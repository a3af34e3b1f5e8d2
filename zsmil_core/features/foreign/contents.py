"""What a reader finds in another tool's file."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.provenance import Box, Tiling


@dataclass(frozen=True)
class Positions:
    """The tiles' top-left `corners` [tiles, 2] and their `side`, in level-0 pixels or micrometres."""

    corners: NDArray[Any]
    side: float | None
    in_um: bool = False
    slide_size: tuple[int, int] | None = None
    bounds: Box | None = None


@dataclass(frozen=True)
class Contents:
    """An open file. Its arrays are read only if they are asked for."""

    tool: str
    shape: tuple[int, ...]
    features: Callable[[], NDArray[Any]]
    positions: Callable[[], Positions | None]
    encoder: str | None = None
    """In the tool's own spelling."""
    projects: bool | None = None
    """Whether this tool puts CONCH's features into the text space. None if the tool is not certain."""
    tiling: Tiling | None = None


def tiling_of(size_px: float | None, mpp: float | None) -> Tiling | None:
    """Return the tiling, if it is stated and is one that zsmil could cut too."""
    try:
        return Tiling(int(size_px), float(mpp)) if size_px and mpp else None
    except RefusedError:
        return None
