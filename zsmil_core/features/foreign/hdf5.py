"""The HDF5 files of CLAM, TRIDENT and STAMP."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import h5py
import numpy as np
from numpy.typing import NDArray

from zsmil_core.features.bag_file import open_hdf5
from zsmil_core.features.foreign.contents import Contents, Positions, tiling_of
from zsmil_core.shared.entries import FeatureFile
from zsmil_core.shared.provenance import Tiling


def kind_of(path: Path) -> Literal["bag", "patches", "other"]:
    """Return what a file is for. One that cannot be opened counts as a bag, so that it fails aloud."""
    try:
        with open_hdf5(path) as file:
            if (features := file.get("features", file.get("feats"))) is None:
                return "patches" if list(file) == ["coords"] else "other" if len(file) else "bag"
            is_one_vector = len(getattr(features, "shape", ())) == 1 and features.size
            return "other" if is_one_vector or file.attrs.get("feat_type", "tile") != "tile" else "bag"
    except (OSError, RuntimeError, KeyError):
        return "bag"


def read_hdf5(file: h5py.File, source: FeatureFile) -> Contents:
    if "feats" in file:
        return _read_stamp_file(file)
    features, coords = file["features"], file.get("coords")
    stated = dict(coords.attrs) if coords is not None else {}
    encoder = _text(features.attrs.get("encoder")) or trident_encoder(source.path)

    def positions() -> Positions | None:
        if coords is None:
            return None
        if source.patches and not stated:
            return _placed_by_patches(coords[()], source.patches)
        return _positions(coords[()], stated)

    is_trident = "target_magnification" in stated or "savetodir" in features.attrs
    tool, projects = ("TRIDENT", False) if is_trident else ("CLAM", None)
    return Contents(tool, features.shape, lambda: features[()], positions, encoder, projects, _tiling(stated))


def read_patches(path: Path) -> tuple[Positions, Tiling | None]:
    """Return what CLAM's or TRIDENT's file of tile positions holds."""
    with open_hdf5(path) as file:
        stated = dict(file["coords"].attrs)
        return _positions(file["coords"][()], stated), _tiling(stated)


def trident_encoder(path: Path) -> str | None:
    """Return the encoder that TRIDENT named a file's folder after."""
    folder = path.absolute().parent
    is_trident = re.fullmatch(r"[\d.]+x_\d+px_\d+px_overlap", folder.parent.name)
    return folder.name.removeprefix("features_") if is_trident and folder.name.startswith("features_") else None


def _placed_by_patches(corners: NDArray[Any], patches: Path) -> Positions:
    """Return the tiles with the size that their file of positions states, if it is of these tiles."""
    planned, _ = read_patches(patches)
    if len(corners) < len(planned.corners) and np.array_equal(corners, planned.corners[: len(corners)]):
        raise ValueError(f"it has {len(corners):,} of the {len(planned.corners):,} tiles in {patches}")
    return planned if np.array_equal(corners, planned.corners) else Positions(corners, None)


def _positions(corners: NDArray[Any], stated: Mapping[str, Any]) -> Positions:
    side = stated.get("patch_size_level0")
    if side is None and "patch_size" in stated and "downsample" in stated:
        side = stated["patch_size"] * np.ravel(stated["downsample"])[0]
    size = (int(stated["level0_width"]), int(stated["level0_height"])) if "level0_width" in stated else None
    return Positions(corners, side, slide_size=size)


def _tiling(stated: Mapping[str, Any]) -> Tiling | None:
    power = stated.get("target_magnification")
    return tiling_of(stated.get("patch_size"), power and 10 / power)


def _read_stamp_file(file: h5py.File) -> Contents:
    features, stated = file["feats"], dict(file.attrs)
    side_um, size_px = stated.get("tile_size_um", stated.get("tile_size")), stated.get("tile_size_px")

    def positions() -> Positions | None:
        if "coords" not in file:
            return None
        corners = file["coords"][()].astype(np.float64)
        if side_um is not None:
            return Positions(corners, side_um, in_um=True)
        # Version 1 counts in its own pixels, of which a tile of 256 µm has 224.
        return None if (corners % 224).any() else Positions(corners * 256 / 224, 256, in_um=True)

    named = _text(stated.get("extractor"))
    encoder = named and re.sub(r"-[0-9a-f]{8}$", "", named)
    tiling = tiling_of(size_px, side_um and size_px and side_um / size_px)
    return Contents("STAMP", features.shape, lambda: features[()], positions, encoder, False, tiling)


def _text(value: object) -> str | None:
    return value.decode() if isinstance(value, bytes) else value if isinstance(value, str) else None
