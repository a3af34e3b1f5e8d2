"""Encoding on a CPU: each core takes a few tiles through the whole model, so that none waits for another in a layer."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch
from torch import Tensor

from zsmil_core.encoders.cpu_kernels import CpuKernels

_TURNS = 4
"""A full batch gives each core this many parts, so that a slow or busy core can leave some to the others."""
_PART_PIXELS = 4 * 224**2
"""With fewer, reading the weights takes over; with more, the activations leave the caches."""


class CpuThreads:
    def __init__(self, input_px: int) -> None:
        self._cores, self._most = torch.get_num_threads(), max(1, _PART_PIXELS // input_px**2)
        self._pool = ThreadPoolExecutor(self._cores, initializer=_one_core)
        self.batch_size = self._cores * self._most * _TURNS

    def map(self, model: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
        parts = min(len(images), self._cores * math.ceil(len(images) / (self._cores * self._most)))
        try:
            return torch.cat(list(self._pool.map(partial(_encode, model), images.tensor_split(parts))))
        finally:
            torch.set_num_threads(self._cores)  # `_one_core` also sets the number that later threads start with


@torch.no_grad()
def _encode(model: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
    with CpuKernels():
        return model(images)


def _one_core() -> None:
    torch.get_num_threads()  # a thread's first call resets its number, so that must come before ours
    torch.set_num_threads(1)
