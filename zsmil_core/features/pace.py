"""Telling the user early that encoding will take long."""

import time

from zsmil_core.shared.events import Event, Notice, OnEvent, Progress

MEASURED_SECONDS, LONG_SECONDS = 10.0, 600.0


def with_forecast(on_event: OnEvent, *, sampling: bool) -> OnEvent:
    """Return a callback that adds one notice, as soon as the rate shows that the run is a long one."""
    first: tuple[float, int] | None = None
    told = False

    def watch(event: Event) -> None:
        nonlocal first, told
        on_event(event)
        if told or not isinstance(event, Progress) or not event.done:
            return
        first = first or (time.monotonic(), event.done)
        spent, done = time.monotonic() - first[0], event.done - first[1]
        if (
            done > 0
            and spent >= MEASURED_SECONDS
            and (left := spent / done * (event.total - event.done)) > LONG_SECONDS
        ):
            told, length = True, f"{left / 3600:.1f} hours" if left > 5400 else f"{left / 60:.0f} minutes"
            quicker = "a smaller --max-tiles" if sampling else "--max-tiles 200"
            text = f"Encoding will take about {length}. For a first look, stop and give {quicker}"
            on_event(Notice(f"{text}; what is done is kept for the full run."))

    return watch
