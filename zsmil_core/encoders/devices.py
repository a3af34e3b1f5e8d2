"""Which device to compute on, and what suits it."""

import torch

from zsmil_core.encoders.cpu_kernels import HAS_BFLOAT16
from zsmil_core.shared.errors import RefusedError


def pick_device(names: str) -> torch.device:
    """Return the first of the devices, for work that uses one."""
    return pick_devices(names)[0]


def pick_devices(names: str) -> list[torch.device]:
    """Return every GPU for `auto`, or a comma list of `cpu`, `cuda`, `cuda:N` and `mps`. An absent one is refused."""
    cuda = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    present = [*cuda, *(["mps"] if torch.backends.mps.is_available() else []), "cpu"]
    given = (cuda or present[:1]) if names == "auto" else [name.strip() for name in names.split(",")]
    wanted = ["cuda:0" if name == "cuda" else name for name in given]
    if not set(wanted) <= set(present):
        raise RefusedError(f"--device {names} is not available. PyTorch finds: {', '.join(present)}.")
    return list(map(torch.device, wanted))


def occupy(device: torch.device, cores: int) -> None:
    """Keep this thread to its share of the cores, and its pinned memory off the other GPUs."""
    torch.set_num_threads(min(cores, torch.get_num_threads()))
    if device.type == "cuda":
        torch.cuda.set_device(device)


def fast_dtype(device: torch.device) -> torch.dtype:
    """Return half precision where the hardware has it. Where it is emulated, float32 is faster."""
    if device.type != "cpu":
        return torch.float16
    return torch.bfloat16 if HAS_BFLOAT16 else torch.float32


def gpu_batch_size(device: torch.device, input_px: int) -> int:
    at_224_px = 256 if device.type == "cuda" else 64
    return max(1, min(1024, at_224_px * 224**2 // input_px**2))
