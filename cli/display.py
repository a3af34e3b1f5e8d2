"""Progress bars, notices and errors, all on standard error."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta

import typer
from rich import progress
from rich.console import Console
from rich.text import Text

from zsmil_core.shared.errors import RefusedError, ZsmilError, cause_of
from zsmil_core.shared.events import Event, Notice, OnEvent, Progress

_SECONDS_BETWEEN_LINES = float(os.environ.get("ZSMIL_PROGRESS_SECONDS", "30"))


@contextmanager
def reporting(*, debug: bool) -> Iterator[OnEvent]:
    """Yield the callback that shows events, and turn an error into a message and an exit status."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = "{task.description}", progress.BarColumn(), progress.TextColumn("{task.fields[figures]}")
    try:
        with progress.Progress(*columns, console=console, disable=not console.is_terminal) as bars:
            yield _Display(console, bars).show
    except KeyboardInterrupt:
        console.print("Stopped. Finished slides are kept; the same command carries on.")
        raise typer.Exit(130) from None
    except Exception as error:
        if debug:
            console.print_exception()
        text = str(error) if isinstance(error, ZsmilError) else _unexpected(error)
        console.print(Text.assemble(("Error: ", "bold red"), printable(text)))
        raise typer.Exit(2 if isinstance(error, RefusedError) else 1) from None


def say(*lines: str, aside: bool = False) -> None:
    """Print results on standard output, or an aside on standard error."""
    for line in lines:
        typer.echo(
            printable(line).encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding), err=aside
        )


def printable(text: str) -> str:
    """Keep a name from steering the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _unexpected(error: Exception) -> str:
    advice = "Mend that, and the same command carries on." if isinstance(error, OSError) else "--debug shows where."
    return f"{type(error).__name__}: {cause_of(error)}. Finished slides are kept. {advice}"


@dataclass
class _Stage:
    bar: progress.TaskID
    began: float
    done_at_start: int
    printed: float


@dataclass
class _Display:
    console: Console
    bars: progress.Progress
    stages: dict[str, _Stage] = field(default_factory=dict)

    def show(self, event: Event) -> None:
        if isinstance(event, Notice):
            self.console.print(Text.assemble(("Warning: " if event.warning else "", "yellow"), printable(event.text)))
        else:
            self._advance(event)

    def _advance(self, event: Progress) -> None:
        now = time.monotonic()
        if event.stage not in self.stages:
            self.stages[event.stage] = _Stage(self.bars.add_task(event.stage, figures=""), now, event.done, now)
        stage = self.stages[event.stage]
        figures = f"{event.done:,}/{event.total:,} {event.unit}" if event.total else "starting"
        if event.done > stage.done_at_start and now > stage.began:
            rate = (event.done - stage.done_at_start) / (now - stage.began)
            figures += (
                f", {rate:,.1f} {event.unit}/s, {timedelta(seconds=round((event.total - event.done) / rate))} left"
            )
        self.bars.update(stage.bar, completed=event.done, total=event.total or None, figures=figures)
        finished = event.unit == "tiles" and 0 < event.done == event.total
        if not self.console.is_terminal and now - stage.printed >= (0.1 if finished else _SECONDS_BETWEEN_LINES):
            stage.printed = now
            self.console.print(f"{event.stage}: {figures}")  # a log file gets a line now and then, in place of a bar
