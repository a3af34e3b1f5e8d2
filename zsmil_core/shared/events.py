"""What the core tells its caller while it works. The core itself never prints."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """How far a stage has come. While tissue is still being found, `total` is an estimate."""

    stage: str
    done: int
    total: int
    unit: str


@dataclass(frozen=True)
class Notice:
    """Something that the user should read."""

    text: str
    warning: bool = False


Event = Progress | Notice
OnEvent = Callable[[Event], None]


def log_event(event: Event) -> None:
    """Pass notices to the `zsmil` logger, so that a caller without a callback still sees warnings."""
    if isinstance(event, Notice):
        logging.getLogger("zsmil").log(logging.WARNING if event.warning else logging.INFO, event.text)


def counted(number: int, noun: str) -> str:
    """Return `1 slide` or `1,200 slides`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some_of(names: Sequence[str], most: int = 5) -> str:
    """Return the first few names, and how many more there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
