"""The bounded shared memory through which tile pixels and plans leave the workers."""

import ctypes
import multiprocessing
import pickle
import zlib
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler

import numpy as np

from zsmil_core.shared.entries import Pixels
from zsmil_core.slides.plan import BLOCK_BYTES, Plan


class Ring:
    """Slots of one block each. The memory has no name, so a kill leaves nothing behind, and it moves to the
    temporary folder when /dev/shm is too small."""

    def __init__(self, memory: "ctypes.Array[ctypes.c_uint8]") -> None:
        self._memory = memory
        self._slots = np.frombuffer(memoryview(memory), np.uint8).reshape(-1, BLOCK_BYTES)

    @classmethod
    def with_slots(cls, slots: int) -> "Ring":
        return cls(multiprocessing.RawArray(ctypes.c_uint8, slots * BLOCK_BYTES))

    def tiles(self, slot: int, count: int, side_px: int) -> Pixels:
        """Return a slot as [count, side_px, side_px, 3]."""
        pixels: Pixels = self._slots[slot, : count * side_px * side_px * 3].reshape(count, side_px, side_px, 3)
        return pixels

    def put_plan(self, slot: int, plan: Plan) -> int:
        """Return its size. As a result, it would fill the pool's pipe, where a kill midway hangs the reading end."""
        data = zlib.compress(pickle.dumps(plan), 1)
        self._slots[slot, : len(data)] = np.frombuffer(data, np.uint8)
        return len(data)

    def plan(self, slot: int, size: int) -> Plan:
        plan: Plan = pickle.loads(zlib.decompress(self._slots[slot, :size].data))
        return plan

    def __reduce__(self) -> tuple[Callable[[bytes], "Ring"], tuple[bytes]]:
        # Only multiprocessing's own pickler can hand its shared memory to a process that is starting.
        return _attach, (bytes(ForkingPickler.dumps(self._memory)),)


def _attach(handle: bytes) -> Ring:
    return Ring(pickle.loads(handle))
