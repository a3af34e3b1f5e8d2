"""Where results go besides the working folder."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from zsmil_core.results.heatmap import Heatmap
from zsmil_core.shared.entries import Entry, Failure
from zsmil_core.shared.events import OnEvent
from zsmil_core.shared.prediction import Predictor, Result


@dataclass(frozen=True)
class Drawn:
    """A heatmap, its file, and a key for all that it was made from."""

    heatmap: Heatmap
    file: Path
    key: str


Deliver = Callable[[Entry, Result | Failure, Drawn | None], None]
"""Takes one entry's outcome. It raises `SlideError` if it cannot, and that entry fails."""


class Sink(Protocol):
    def opened(self, head: Predictor, out: Path, on_event: OnEvent) -> AbstractContextManager[Deliver]:
        """Return the receiver of one run's outcomes."""
