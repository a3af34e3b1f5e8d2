"""What runs in a worker process."""

import errno
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import cv2

from zsmil_core.shared.entries import Ints, Location, Slide
from zsmil_core.shared.errors import SlideError, cause_of
from zsmil_core.shared.provenance import Tiling
from zsmil_core.slides.identity import Fingerprints
from zsmil_core.slides.plan import Cut, plan_slide
from zsmil_core.slides.reader import Reader
from zsmil_core.slides.ring import Ring
from zsmil_core.slides.sampling import Wanted

_ring: Ring


def start(ring: Ring) -> None:
    global _ring
    _ring = ring
    cv2.setNumThreads(1)
    warnings.simplefilter("ignore")
    logging.disable()


def plan(slide: Slide, tiling: Tiling, fingerprints: Fingerprints, wanted: Wanted | None, slot: int) -> int:
    with _reading(slide) as reader:
        return _ring.put_plan(slot, plan_slide(slide, reader, tiling, fingerprints, wanted))


def read_block(slide: Slide, cut: Cut, corners_level0: Ints, slot: int) -> None:
    with _reading(slide) as reader:
        cut.fill(reader, corners_level0, _ring.tiles(slot, len(corners_level0), cut.side_px))


@contextmanager
def _reading(slide: Slide) -> Iterator[Reader]:
    """Yield the open slide, and turn whatever a reader raises into that slide's failure."""
    try:
        yield _open(slide.path, slide.series)
    except SlideError:
        raise
    except MemoryError as error:
        raise SlideError("memory ran out while it was read. Give fewer --workers.") from error
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise  # no fault of this slide
        raise SlideError(f"it cannot be read ({cause_of(error)}). Check that the file is whole.") from error


@lru_cache(maxsize=3)
def _open(path: Location, series: int | None) -> Reader:
    from zsmil_core.slides.opening import open_slide  # the parent imports this module, and needs no reader

    return open_slide(path, series)
