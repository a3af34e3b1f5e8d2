"""An exported head as a `Predictor`, on ONNX Runtime."""

import ctypes
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from onnx_export.metadata import INPUT, OUTPUTS, read_metadata
from zsmil_core.shared.entries import Floats
from zsmil_core.shared.errors import RefusedError, cause_of
from zsmil_core.shared.prediction import Scores, check_features

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


class OnnxHead:
    """`device` is `auto`, `cpu`, `cuda` or `cuda:N`. With `mps`, which can serve the encoder, it is the CPU."""

    def __init__(self, path: str | Path, *, device: str = "auto") -> None:
        if not (asked := re.fullmatch(r"auto|cpu|mps|cuda(?::(\d+))?", device)):
            raise RefusedError(f"--device {device} is not known. Give auto, cpu, cuda or cuda:N.")
        onnxruntime.disable_telemetry_events()
        onnxruntime.set_default_logger_severity(4)
        try:
            # As bytes, a model cannot name other files to read its weights from.
            model = Path(path).read_bytes()
            self._session = _session(model, _CPU)
            self.info, self.id, matrix = read_metadata(self._session.get_modelmeta().custom_metadata_map)
            self.dim: int = self._session.get_inputs()[0].shape[1]
            self.projection = np.frombuffer(matrix, np.float32).reshape(-1, self.dim) if matrix else None
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise RefusedError(
                f"{path} cannot be read as a zsmil head ({cause_of(error)}). Make one with `zsmil export`."
            ) from error
        self.device = "cpu"
        fault = None if device in ("cpu", "mps") else self._move_to_cuda(model, int(asked[1] or 0))
        if fault and device != "auto":
            raise RefusedError(f"--device {device} is not available to ONNX Runtime: {fault}. Give --device cpu.")

    def __call__(self, features: Floats) -> Scores:
        """Return the scores of one bag's features [tiles, dim]. Several threads may call at once."""
        check_features(features, self.dim)
        return Scores(*self._session.run(OUTPUTS, {INPUT: np.asarray(features, np.float32)}))

    def _move_to_cuda(self, model: bytes, index: int) -> str | None:
        """Return why it cannot be done. ONNX Runtime itself would go on with the CPU."""
        if _CUDA not in onnxruntime.get_available_providers():
            return "its package was built without CUDA"
        if not _has_cuda_driver():
            return "there is no NVIDIA GPU with a driver"
        try:
            onnxruntime.preload_dlls()
            # TF32 would move probabilities by more than the export allows.
            session = _session(model, (_CUDA, {"device_id": index, "use_tf32": 0}))
        except Exception as error:
            return cause_of(error)
        if _CUDA not in session.get_providers():
            return "it cannot load CUDA and cuDNN"
        self._session, self.device = session, f"cuda:{index}"
        return None


def _session(model: bytes, provider: Any) -> Any:
    options = onnxruntime.SessionOptions()
    options.enable_mem_pattern = False  # it would keep a plan for every size of bag
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # other threads are reading
    return onnxruntime.InferenceSession(model, options, providers=[provider], enable_fallback=0)


def _has_cuda_driver() -> bool:
    try:
        return not ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1").cuInit(0)
    except OSError:
        return False
