"""A head as the rest of the program sees it: NumPy in, NumPy out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from zsmil_core.shared.choices import Aggregator, Method
from zsmil_core.shared.entries import Floats
from zsmil_core.shared.provenance import Embedding, Tiling


@dataclass(frozen=True)
class TrainingSlide:
    """A labelled bag that a head was trained on: a slide, or an outline on it."""

    slide_id: str
    patient: str | None
    label: str
    fingerprint: str
    mpp: float | None
    site: str | None = None
    outline: bool = False
    rows: str = ""
    """A digest of which of the slide's tiles the bag holds."""


@dataclass(frozen=True)
class Recipe:
    """How a head is trained. The defaults are those of the paper's authors."""

    aggregator: Aggregator = "abmil"
    init: str = "zero-shot"
    epochs: int = 20
    learning_rate: float = 1e-3
    weight_decay: float = 1e-5
    seed: int = 0


@dataclass(frozen=True)
class HeadInfo:
    """A head's classes and provenance."""

    task: str
    classes: tuple[str, ...]
    prompts: Mapping[str, tuple[str, ...]]
    embedding: Embedding | None
    tiling: Tiling | None
    method: Method
    recipe: Recipe | None
    training: tuple[TrainingSlide, ...]
    top_k: int | None = None
    start: str = ""
    """A digest of the prototypes that it started from."""


@dataclass(frozen=True)
class Scores:
    probabilities: Floats
    """[classes], summing to 1."""
    attention: Floats
    """[tiles], summing to 1: each tile's weight in the slide."""
    tile_scores: Floats
    """[tiles, classes]: the probabilities that each tile would get alone."""


class Predictor(Protocol):
    @property
    def info(self) -> HeadInfo: ...

    @property
    def dim(self) -> int:
        """The dimensions of the features that it takes."""

    @property
    def id(self) -> str:
        """A short digest of the head's weights and provenance."""

    def __call__(self, features: Floats) -> Scores: ...


@dataclass(frozen=True)
class Result:
    """The call for one entry."""

    slide_id: str
    prediction: str
    probabilities: Mapping[str, float]
    trained_on: bool
    tiles: int
