"""The image tower on its device: resizing, normalising and encoding batches, in half precision where that agrees."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import torch
from huggingface_hub import cached_assets_path
from torch import Tensor, nn
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2.functional import center_crop, resize

from zsmil_core.encoders.class_token import trim_last_block
from zsmil_core.encoders.cpu_threads import CpuThreads
from zsmil_core.encoders.devices import fast_dtype, gpu_batch_size
from zsmil_core.encoders.encoder import Encoder
from zsmil_core.encoders.fusing import fuse_gelu
from zsmil_core.encoders.resampling import resample
from zsmil_core.shared.errors import ZsmilError, cause_of
from zsmil_core.shared.events import Notice, OnEvent
from zsmil_core.slides.stream import Block

MIN_AGREEMENT = 0.995
"""The mean cosine to float32 below which half precision is dropped."""
_CHECKED_TILES = 4
_GPU_SHAPES = 8


class Runner:
    """Encodes tiles of `tile_px`. Results stay on the device, so a GPU is waited for only when they are fetched."""

    def __init__(self, encoder: Encoder, tile_px: int, device: torch.device, on_event: OnEvent) -> None:
        assert encoder.embedding.preprocessing is not None
        self._preprocessing = encoder.embedding.preprocessing
        self._tile_px, self._on_event = tile_px, on_event
        self.device, self.dtype = device, torch.float32
        size_px = self._preprocessing.size_px
        self._threads = CpuThreads(size_px) if device.type == "cpu" else None
        self.batch_size = self._threads.batch_size if self._threads else gpu_batch_size(device, size_px)
        self._encoder = encoder
        self._tower = self._float32_tower()
        self._compiled: Callable[[Tensor], Tensor] | None = None
        self._precision_is_settled = self._compile_was_tried = False
        mean, std = (torch.tensor(v, device=device) for v in (self._preprocessing.mean, self._preprocessing.std))
        # A row's worth of each, so that the arithmetic runs along whole rows and not three channels at a time.
        self._gain, self._offset = (v.repeat(size_px) for v in (1 / (255 * std), -mean / std))

    def upload(self, block: Block) -> Tensor:
        """Return a copy of a block's tiles on the device, as bytes [n, 3, size, size] of the model's size."""
        shared, cut, on_cuda = torch.from_numpy(block.pixels), block.plan.cut, self.device.type == "cuda"
        tiles: Tensor = (shared.pin_memory() if on_cuda else shared).to(self.device, non_blocking=on_cuda)
        if cut.span_px is not None:
            tiles = resample(tiles, cut.offsets(block.plan.coords[block.rows]), cut.span_px, self._tile_px)
        tiles = resize(tiles.permute(0, 3, 1, 2), [self._tile_px] * 2, InterpolationMode.BICUBIC)
        tiles = self.fit(tiles)
        return tiles.clone() if tiles.untyped_storage().data_ptr() == shared.data_ptr() else tiles

    def fit(self, tiles: Tensor) -> Tensor:
        """Resize and crop square tiles [n, 3, side, side] to the model's input. The result may be a view of them."""
        wanted = self._preprocessing
        tiles = resize(tiles, [wanted.resized_px or wanted.size_px] * 2, InterpolationMode(wanted.interpolation))
        fitted: Tensor = center_crop(tiles, [wanted.size_px] * 2)
        return fitted

    def normalise(self, tiles: Tensor) -> Tensor:
        rows = tiles.permute(0, 2, 3, 1).flatten(2).float().mul_(self._gain).add_(self._offset)
        return torch.unflatten(rows, 2, (-1, 3)).permute(0, 3, 1, 2)

    @torch.no_grad()
    def encode(self, tiles: Tensor) -> Tensor:
        """Return unit-length float32 features for uploaded tiles. If the device runs out of memory, batches shrink."""
        try:
            return torch.cat([self._encode(part) for part in torch.split(tiles, self.batch_size)])
        except torch.OutOfMemoryError:
            if self.batch_size == 1:
                raise ZsmilError(
                    f"{self.device} has no memory left for one tile. Free it, or give another --device."
                ) from None
        self.batch_size, self._compiled = self.batch_size // 2, None
        self._on_event(Notice(f"{self.device} ran out of memory, so batches are now of {self.batch_size} tiles."))
        return self.encode(tiles)

    def _encode(self, tiles: Tensor) -> Tensor:
        if not self._precision_is_settled:
            self._settle_precision(tiles[:: max(1, len(tiles) // _CHECKED_TILES)][:_CHECKED_TILES])
        return self._forward(tiles)

    def compile(self) -> None:
        """Compile the tower when the next batch comes. If that cannot be done, it goes on uncompiled."""
        if self._precision_is_settled and not self._compile_was_tried:
            self._compile_was_tried = True
            self._on_event(Notice("Compiling the encoder for this large cohort, which can take a minute."))
            with self._or_uncompiled():
                _keep_compiled_code()
                self._compiled = torch.compile(self._tower, dynamic=False)

    def use_float32(self, reason: str) -> None:
        self._on_event(Notice(f"Encoding in float32: {reason}."))
        self._tower, self.dtype, self._compiled = self._float32_tower(), torch.float32, None

    def _forward(self, tiles: Tensor) -> Tensor:
        if self._compiled is not None:
            with self._or_uncompiled():
                return self._through(self._compiled, tiles, in_multiples_of=self.batch_size)
        if self._threads:
            return self._threads.map(partial(self._through, self._tower), tiles)
        return self._through(self._tower, tiles, in_multiples_of=max(1, self.batch_size // _GPU_SHAPES))

    def _through(self, tower: Callable[[Tensor], Tensor], tiles: Tensor, in_multiples_of: int = 1) -> Tensor:
        """Compiled code serves one shape, and cuDNN plans anew for each, so a slide's last batch is padded."""
        count = len(tiles)
        if (missing := min(-count % in_multiples_of, self.batch_size - count)) > 0:
            tiles = torch.cat([tiles, tiles[-1:].expand(missing, -1, -1, -1)])
        return nn.functional.normalize(tower(self.normalise(tiles).to(self.dtype))[:count].float(), dim=-1)

    @contextmanager
    def _or_uncompiled(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            self._compiled = None
            self._on_event(Notice(f"The encoder runs uncompiled: {cause_of(error)}"))

    def _settle_precision(self, tiles: Tensor) -> None:
        dtype = fast_dtype(self.device)
        exact = None if dtype == torch.float32 else self._forward(tiles)
        self._precision_is_settled = True
        if exact is None:
            return
        self._tower, self.dtype = self._tower.to(dtype), dtype
        agreement = float(torch.cosine_similarity(self._forward(tiles), exact).mean())
        if not agreement >= MIN_AGREEMENT:
            self.use_float32(f"half precision disagrees with it (cosine {agreement:.3f})")

    def _float32_tower(self) -> nn.Module:
        tower: nn.Module = self._encoder.image_tower().to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        trim_last_block(tower)
        fuse_gelu(tower)
        return tower


def _keep_compiled_code() -> None:
    """Move PyTorch's cache out of the temporary folder, which a restart or the end of a cluster job empties."""
    with suppress(ImportError, OSError, ValueError):  # the module is private, and a shared cache may be read-only
        from torch._inductor.runtime.cache_dir_utils import cache_dir, default_cache_dir

        # PyTorch sets the variable itself when it is imported, so only another value shows that the user chose one.
        if cache_dir() == default_cache_dir():
            folder = cached_assets_path("zsmil", subfolder="compiled")
            if os.access(folder, os.W_OK):
                os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder)
