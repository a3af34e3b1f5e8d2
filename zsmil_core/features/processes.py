"""Stations on this machine: a process for each device."""

import multiprocessing
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from loky.backend import get_context

from zsmil_core.features.dealing import MOST_RESTARTS, Line, LostError
from zsmil_core.features.station import Lot, Report, Setup, Station
from zsmil_core.shared.workers import end_with_parent, usable_cores
from zsmil_core.slides.stream import MOST_WORKERS


def device_lines(setup: Setup, devices: Sequence[str], workers: int | None) -> list[Line]:
    """The devices share the cores, and the `workers`, evenly."""
    # A station is ended by a signal. loky's tracker then removes its semaphores, and inherits this so as not to warn.
    sys.warnoptions.append("ignore:resource_tracker")
    cores = max(1, usable_cores() // len(devices))
    readers = max(1, workers // len(devices)) if workers else min(cores, MOST_WORKERS)
    return [_Process(partial(Station, setup, device, cores, readers)) for device in devices]


class _Process:
    """It has a pipe of its own, not a pool's, so that a kill in the middle of a bag is seen and hangs nothing."""

    def __init__(self, station: partial[Station]) -> None:
        self._station, self._starts_left = station, 1 + MOST_RESTARTS
        self._lock, self._running = threading.Lock(), ExitStack()
        self._pipe: Connection | None = None

    def report(self, lot: Lot) -> Report:
        while True:
            pipe = self._pipe = self._pipe or self._start()
            try:
                pipe.send(lot)
                answer: Report | Exception = pipe.recv()
            except (EOFError, OSError):
                self._pipe = None
                continue
            if isinstance(answer, Exception):
                raise answer
            return answer

    def close(self) -> None:
        with self._lock:
            self._starts_left = 0
            self._running.close()

    def _start(self) -> Any:  # a Connection, or on Windows a PipeConnection
        with self._lock:
            self._running.close()
            if not self._starts_left:
                raise LostError
            self._starts_left -= 1
            (ours, theirs), (lifeline, held) = multiprocessing.Pipe(), multiprocessing.Pipe(duplex=False)
            process = get_context("loky").Process(target=_serve, args=(self._station, theirs, lifeline))
            with theirs, lifeline:
                process.start()
            for step in (process.join, held.close, process.terminate):  # they run from last to first
                self._running.callback(step)
            return ours


def _serve(make: partial[Station], pipe: Connection, lifeline: Connection) -> None:
    end_with_parent(lifeline)
    station = make()
    with suppress(EOFError, OSError):
        while lot := pipe.recv():
            try:
                answer: Report | Exception = station.report(lot)
            except Exception as error:  # raised again in the parent
                answer = error
            pipe.send(answer)
