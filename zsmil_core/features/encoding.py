"""From slides to bags: the tile stream, gathered into batches and encoded."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import closing

import numpy as np
import torch
from torch import Tensor

from zsmil_core.encoders.runner import Runner
from zsmil_core.shared.entries import Bag, Floats, Sample, Slide
from zsmil_core.shared.events import OnEvent, Progress, counted
from zsmil_core.shared.provenance import Embedding, Origin, Tiling
from zsmil_core.slides.identity import Fingerprints
from zsmil_core.slides.sampling import Wanted
from zsmil_core.slides.stream import Block, Unread, stream_tiles

COMPILE_FROM_TILES = 1_000_000
"""With this many tiles still to do, compiling for CUDA should win back the time that it takes."""


def encode_slides(
    slides: Sequence[Slide],
    runner: Runner,
    embedding: Embedding,
    tiling: Tiling,
    fingerprints: Fingerprints,
    *,
    workers: int | None,
    on_event: OnEvent,
    wanted: Mapping[Slide, Wanted | None] | None = None,
    later: int = 0,
) -> Generator[tuple[Slide, Bag | str]]:
    """Yield each slide with its bag or the reason that it has none.

    The bag of a slide in `wanted` has only the tiles that were missing; `completed` joins it to the others. `later` is
    how many slides this runner will get after these.
    """
    slides_left, bags, tiles_done = len(slides), 0, 0
    overflowed = []
    on_event(Progress("Encoding", 0, 0, "tiles"))
    with closing(stream_tiles(slides, tiling, fingerprints, workers=workers, wanted=wanted)) as stream:
        for item in stream:
            if isinstance(item, Unread):
                slides_left -= 1
                yield item.slide, item.reason
                continue
            if item.rows.start == 0:
                batches = _Batches(runner, len(item.plan.coords))
                known = tiles_done + len(item.plan.coords)
                expected = known + (slides_left - 1) * known // (bags + 1)
                ahead = expected - tiles_done + later * known // (bags + 1)
            if runner.device.type == "cuda" and ahead >= COMPILE_FROM_TILES:
                runner.compile()
            for done in batches.add(item):
                on_event(Progress("Encoding", tiles_done + done, expected, "tiles"))
            if item.is_last:
                features = batches.features()
                slides_left, bags, tiles_done = slides_left - 1, bags + 1, known
                if np.isfinite(features.sum()):
                    plan, is_part = item.plan, len(features) < len(item.plan.all_coords)
                    sample = Sample(plan.all_coords, np.arange(0)) if is_part else None
                    yield item.slide, Bag(features, plan.coords, Origin(plan.scan, embedding, tiling, is_part), sample)
                elif runner.dtype != torch.float32:
                    overflowed.append(item.slide)
                else:
                    yield item.slide, "the encoder gave features that are not finite. Check its weights."
    on_event(Progress("Encoding", tiles_done, tiles_done, "tiles"))
    if overflowed:
        runner.use_float32(f"half precision overflowed on {counted(len(overflowed), 'slide')}")
        yield from encode_slides(
            overflowed, runner, embedding, tiling, fingerprints, workers=workers, on_event=on_event, wanted=wanted
        )


class _Batches:
    """One slide's tiles in full batches. No batch spans two slides, so no slide's features depend on another's."""

    def __init__(self, runner: Runner, tiles: int) -> None:
        self._runner, self._tiles, self._done = runner, tiles, 0
        self._waiting: list[Tensor] = []
        self._features: Tensor

    def add(self, block: Block) -> Generator[int]:
        """Encode the batches that this block completes, and yield the number of tiles done after each."""
        self._waiting.append(self._runner.upload(block))
        if block.rows.stop - self._done < self._runner.batch_size and not block.is_last:
            return
        batches, self._waiting = torch.split(torch.cat(self._waiting), self._runner.batch_size), []
        for batch in batches:
            if len(batch) < self._runner.batch_size and not block.is_last:
                self._waiting.append(batch)
                return
            features = self._runner.encode(batch)
            if not self._done:
                self._features = torch.empty(self._tiles, features.shape[1], device=features.device)
            self._features[self._done : self._done + len(batch)] = features
            self._done += len(batch)
            yield self._done

    def features(self) -> Floats:
        return self._features.cpu().numpy()
