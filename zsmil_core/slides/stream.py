"""The tile stream: workers find tissue and decode blocks of tiles, running ahead of whoever reads them."""

from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice

from zsmil_core.shared.entries import Pixels, Slide
from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.provenance import Tiling
from zsmil_core.shared.workers import usable_cores, worker_pool
from zsmil_core.slides import worker
from zsmil_core.slides.identity import Fingerprints
from zsmil_core.slides.plan import Plan
from zsmil_core.slides.ring import Ring
from zsmil_core.slides.sampling import Wanted

MOST_WORKERS = 16


@dataclass(frozen=True)
class Block:
    """The tiles `plan.coords[rows]` as `pixels` [tiles, side, side, 3], valid until the next item is asked for."""

    slide: Slide
    plan: Plan
    rows: slice
    pixels: Pixels

    @property
    def is_last(self) -> bool:
        return bool(self.rows.stop == len(self.plan.coords))


@dataclass(frozen=True)
class Unread:
    """A slide that failed. Any of its blocks that came before are void."""

    slide: Slide
    reason: str


def stream_tiles(
    slides: Sequence[Slide],
    tiling: Tiling,
    fingerprints: Fingerprints,
    *,
    workers: int | None = None,
    wanted: Mapping[Slide, Wanted | None] | None = None,
) -> Generator[Block | Unread]:
    """Yield each slide's blocks in order, up to its last block or an `Unread`.

    When a worker dies, the unfinished slide starts again from its first block, alone. If a worker dies then too,
    that slide is the cause, and it fails.
    """
    workers = workers or min(usable_cores(), MOST_WORKERS)
    slots = 2 * workers + 1
    ring = Ring.with_slots(slots + workers)
    todo, alone = deque(slides), False
    while todo:
        try:
            with worker_pool(workers, start=partial(worker.start, ring)) as pool:
                due = [todo[0]] if alone else list(todo)
                planned = _plans(pool, ring, range(slots, slots + workers), due, tiling, fingerprints, wanted or {})
                for item in _blocks(pool, ring, slots, planned):
                    yield item
                    if isinstance(item, Unread) or item.is_last:
                        todo.popleft()
        except BrokenExecutor:
            if alone:
                yield Unread(todo.popleft(), "reading it crashed twice. The file is damaged, or memory ran out.")
            alone = not alone
        else:
            alone = False


def _plans(
    pool: Executor,
    ring: Ring,
    slots: range,
    slides: list[Slide],
    tiling: Tiling,
    fingerprints: Fingerprints,
    wanted: Mapping[Slide, Wanted | None],
) -> Iterator[tuple[Slide, Plan | SlideError]]:
    """Yield each slide's plan, with the next few under way so that finding tissue hides behind encoding."""
    submitted = (
        (slide, slot, pool.submit(worker.plan, slide, tiling, fingerprints, wanted.get(slide), slot))
        for slide, slot in zip(slides, cycle(slots))
    )
    waiting = deque(islice(submitted, len(slots)))
    while waiting:
        slide, slot, size = waiting.popleft()
        error = size.exception()
        yield slide, error if isinstance(error, SlideError) else ring.plan(slot, size.result())
        waiting.extend(islice(submitted, 1))


def _blocks(
    pool: Executor, ring: Ring, slots: int, planned: Iterator[tuple[Slide, Plan | SlideError]]
) -> Iterator[Block | Unread]:
    """Keep every slot of the ring in work, and yield the blocks in order as they are filled."""
    failed: list[Plan] = []

    def submitted() -> Iterator[Unread | tuple[Block, Future[None]]]:
        free = cycle(range(slots))
        for slide, plan in planned:
            if isinstance(plan, SlideError):
                yield Unread(slide, str(plan))
                continue
            for rows in plan.blocks:
                if failed and failed[0] is plan:
                    break
                slot, corners = next(free), plan.coords[rows]
                block = Block(slide, plan, rows, ring.tiles(slot, len(corners), plan.cut.side_px))
                yield block, pool.submit(worker.read_block, slide, plan.cut, corners, slot)

    work = submitted()
    pending = deque(islice(work, slots))
    while pending:
        item = pending.popleft()
        if isinstance(item, Unread):
            yield item
        else:
            block, filled = item
            error = filled.exception()  # waited for even when void: its slot is about to be used again
            if error is not None and not isinstance(error, SlideError):
                raise error
            if not (failed and failed[0] is block.plan):
                failed[:] = [block.plan] if error else []
                yield Unread(block.slide, str(error)) if error else block
        pending.extend(islice(work, 1))
