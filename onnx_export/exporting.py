"""From a head to an ONNX file that was shown to give the same answers."""

import logging
import warnings
from pathlib import Path

import numpy as np
import torch

from onnx_export.metadata import INPUT, OUTPUTS, metadata_of
from onnx_export.runtime import OnnxHead
from zsmil_core.mil.head import Head, load_head
from zsmil_core.shared.entries import Floats
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.files import replacing

TOLERANCE = 1e-4
CHECKED_TILES = 1, 2, 257, 3000
_OPSET = 18


def export_head(head: Head | str | Path, out: str | Path) -> float:
    """Write the head to `out`. Return the largest difference from PyTorch that was seen in a probability."""
    head, path = head if isinstance(head, Head) else load_head(head), Path(out)
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise RefusedError(f"--out {path} must be a file that ends in .onnx.")
    with replacing(path) as partial:
        partial.write_bytes(_graph(head))
        return _compare(head, OnnxHead(partial, device="cpu"))


def _graph(head: Head) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            head.module,
            (torch.from_numpy(_bag(head, 700)).to(head.device),),
            input_names=[INPUT],
            output_names=OUTPUTS,
            dynamic_shapes=({0: "tiles"},),
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.model.metadata_props.update(metadata_of(head))
    return bytes(program.model_proto.SerializeToString())


def _compare(head: Head, exported: OnnxHead) -> float:
    worst = 0.0
    for tiles in CHECKED_TILES:
        ours, theirs = (vars(one(_bag(head, tiles))) for one in (head, exported))
        gaps = {name: float(np.abs(theirs[name] - ours[name]).max()) for name in OUTPUTS}
        allowed = {name: 100 * TOLERANCE * (float(np.abs(ours[name]).max()) + TOLERANCE) for name in OUTPUTS}
        for name, most in (allowed | {"probabilities": TOLERANCE}).items():
            if theirs[name].shape != ours[name].shape or not gaps[name] <= most:
                raise RefusedError(
                    f"The exported head's {name} differ from PyTorch's by {gaps[name]:.2g} at {tiles:,} tiles, so it "
                    "was not kept. Use the .safetensors head, and report this with `zsmil doctor`'s output."
                )
        worst = max(worst, gaps["probabilities"])
    return worst


def _bag(head: Head, tiles: int) -> Floats:
    rng = np.random.default_rng(tiles)
    return (rng.normal(size=head.dim) + rng.normal(size=(tiles, head.dim))).astype(np.float32)
