"""Which device to compute on, and what suits it."""

import torch

from zsmil_core.shared.errors import RefusedError


def pick_device(name: str) -> torch.device:
    """Return the device for `auto`, `cpu`, `cuda`, `cuda:N` or `mps`. One that is absent is refused."""
    cuda = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    present = [*cuda, *(["mps"] if torch.backends.mps.is_available() else []), "cpu"]
    wanted = {"auto": present[0], "cuda": "cuda:0"}.get(name, name)
    if wanted not in present:
        raise RefusedError(f"--device {name} is not available. PyTorch finds: {', '.join(present)}.")
    return torch.device(wanted)


def fast_dtype(device: torch.device) -> torch.dtype:
    """Return half precision where the hardware has it. Where it is emulated, float32 is faster."""
    if device.type != "cpu":
        return torch.float16
    has = torch.cpu.get_capabilities()
    return torch.bfloat16 if has.get("avx512_bf16") or has.get("amx_bf16") else torch.float32


def batch_size(device: torch.device, input_px: int) -> int:
    """Return how many tiles to encode at once. A CPU does best with a batch that stays in its caches."""
    at_224_px = {"cuda": 256, "mps": 64}.get(device.type, max(8, torch.get_num_threads()))
    return max(1, min(1024, at_224_px * 224**2 // input_px**2))
