"""The `.pt` files of CLAM and TRIDENT. Nothing but arrays is unpickled."""

from typing import Any

import numpy as np
import torch

from zsmil_core.encoders.checkpoints import load_arrays
from zsmil_core.features.foreign.contents import Contents, Positions
from zsmil_core.features.foreign.hdf5 import read_patches, trident_encoder
from zsmil_core.shared.entries import FeatureFile

_REBUILD = np.empty(0).__reduce__()[0]
_ARRAYS: list[Any] = [
    *((_REBUILD, f"numpy.{core}.multiarray._reconstruct") for core in ("core", "_core")),
    *(np.ndarray, np.dtype, *(type(np.dtype(code)) for code in ("f2", "f4", "f8", "i4", "i8"))),
]
torch.serialization.add_safe_globals(_ARRAYS)  # TRIDENT saves a NumPy array, not a tensor


def read_torch_file(source: FeatureFile) -> Contents:
    saved = load_arrays(source.path)
    parts = saved if isinstance(saved, dict) else {"features": saved}
    features = parts.get("features", parts.get("feats"))
    if not isinstance(features, torch.Tensor | np.ndarray):
        raise ValueError("it holds no array of features")
    positions, tiling = read_patches(source.patches) if source.patches else (None, None)
    if "coords" in parts:
        positions, tiling = Positions(np.asarray(parts["coords"]), None), None
    elif positions and positions.corners.shape[:1] != features.shape[:1]:
        positions, tiling = None, None
    encoder = trident_encoder(source.path)
    return Contents(
        "TRIDENT" if encoder else "CLAM",
        tuple(features.shape),
        lambda: torch.as_tensor(features).detach().to(torch.float32, copy=True).numpy(),
        lambda: positions,
        encoder,
        False if encoder else None,
        tiling,
    )
