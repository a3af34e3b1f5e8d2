"""Sizes beyond which a slide is refused at once, and not after it has used up the memory."""

from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.provenance import Box

MOST_SIDE_PX = 2_000_000
MOST_AREA_CM2 = 150
"""A whole glass slide has 19."""
MOST_TILES = 1_000_000
MOST_PLACES = 100 * MOST_TILES
"""Tiles of the grid, on tissue or not."""
MOST_PIECE_PX = 16384 * 16384
"""What has to be decoded in one piece: a PNG or JPEG file, or one tile or strip of a TIFF."""


def check_extent(bounds: Box, mpp: float) -> None:
    width_cm, height_cm = bounds.width * mpp / 1e4, bounds.height * mpp / 1e4
    if max(bounds.width, bounds.height) > MOST_SIDE_PX or width_cm * height_cm > MOST_AREA_CM2:
        raise SlideError(
            f"it measures {bounds.width:,} × {bounds.height:,} px, or {width_cm:.1f} × {height_cm:.1f} cm at {mpp:.4g} "
            f"µm/px. The limits are {MOST_SIDE_PX:,} px a side and {MOST_AREA_CM2} cm². Check its pixel size, or save "
            "it in parts."
        )


def check_tiles(count: int, most: int, where: str) -> None:
    if count > most:
        raise SlideError(
            f"it has {count:,} tiles {where}, and the limit is {most:,}. Check its pixel size, or give a larger "
            "--tile-size or --mpp."
        )


def check_piece(width: int, height: int) -> None:
    if width * height > MOST_PIECE_PX:
        raise SlideError(
            f"it stores {width:,} × {height:,} px in one piece, and the limit is {MOST_PIECE_PX:,} px. Save it as a "
            "tiled TIFF."
        )
