"""Dealing slides out to several stations, and gathering what they report into one stream."""

import threading
from collections import deque
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from queue import Full, Queue
from typing import Protocol

from zsmil_core.features.station import Lot, Report, Underway
from zsmil_core.shared.entries import Bag, Slide
from zsmil_core.shared.events import Notice, OnEvent, Progress
from zsmil_core.shared.workers import interrupt_held
from zsmil_core.slides.sampling import Wanted

MOST_RESTARTS = 3
_MOST_IN_A_LOT = 32
_LOST = "the worker that had it was lost, and did not come back. Check that machine's memory, and run again."


class LostError(Exception):
    """A station is gone for good."""


class Line(Protocol):
    """The way to a `Station` in another process. Closing it ends the station, and any call that waits for it."""

    def report(self, lot: Lot) -> Report: ...

    def close(self) -> None: ...


def lots_of(slides: Mapping[Slide, Wanted | None], stations: int) -> list[Lot]:
    """Deal half of what is left in each round: long lots keep a stream busy, and short ones let all end together."""
    left, lots = list(slides), list[Lot]()
    while left:
        each = max(len(left) // (2 * stations), 1) if stations > 1 else len(left)
        size = stations * min(each, _MOST_IN_A_LOT)
        now, left = left[:size], left[size:]
        hands = filter(None, (now[first::stations] for first in range(stations)))
        lots += [Lot({slide: slides[slide] for slide in hand}, len(left) // stations) for hand in hands]
    return lots


def encode_on(
    lines: Sequence[Line], slides: Mapping[Slide, Wanted | None], on_event: OnEvent
) -> Generator[tuple[Slide, Bag | str]]:
    """Yield each slide with its bag or the reason that it has none, as the stations finish them."""
    left = {replace(slide, path=slide.path.absolute()): slide for slide in slides}  # a node has its own directory
    lots = deque(lots_of({sent: slides[own] for sent, own in left.items()}, len(lines)))
    inbox, stopped = Queue[tuple[Line, Report | Exception | None]](len(lines)), threading.Event()

    def tell(line: Line, news: Report | Exception | None) -> None:
        while not stopped.is_set():
            with suppress(Full):
                inbox.put((line, news), timeout=0.1)
                break

    def serve(line: Line) -> None:
        try:
            with closing(line):  # closed at once, which makes room for a lost one to start again
                while lot := _next(lots):
                    while lot.slides and not stopped.is_set():
                        tell(line, report := line.report(lot))
                        lot = lot.without(report[0]) if isinstance(report, tuple) else lot
        except LostError:  # the slide that it was on may be the cause; the others go to whoever is left
            if lot and (rest := lot.without(next(iter(lot.slides)))).slides:
                lots.append(rest)
        except Exception as error:  # raised again below
            tell(line, error)
        tell(line, None)

    threads = [threading.Thread(target=serve, args=(line,), daemon=True) for line in lines]
    working, finished, underway, told = len(lines), 0, dict[Line, Underway](), set[Notice]()
    on_event(Progress("Encoding", 0, 0, "tiles"))
    try:
        with interrupt_held():
            for thread in threads:
                thread.start()
        while working:
            line, news = inbox.get()
            if isinstance(news, Exception):
                raise news
            if news is None:
                working -= 1
            elif isinstance(news, Underway):
                underway[line] = news
                on_event(_progress(finished, list(underway.values()), len(left)))
            elif isinstance(news, tuple):
                finished += 0 if isinstance(news[1], str) else len(news[1].features)
                underway.pop(line, None)
                yield left.pop(news[0]), news[1]
            elif news not in told:
                told.add(news)
                on_event(news)
    finally:
        stopped.set()
        for line in lines:
            line.close()
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join()
    on_event(Progress("Encoding", finished, finished, "tiles"))
    yield from ((slide, _LOST) for slide in left.values())


def _next(lots: deque[Lot]) -> Lot | None:
    with suppress(IndexError):  # another thread may take the last one at any time
        return lots.popleft()
    return None


def _progress(finished: int, underway: list[Underway], slides_left: int) -> Progress:
    done = finished + sum(news.tiles_done for news in underway)
    expected = finished + slides_left * sum(news.tiles_a_slide for news in underway) // len(underway)
    return Progress("Encoding", done, max(done + 1, expected), "tiles")
