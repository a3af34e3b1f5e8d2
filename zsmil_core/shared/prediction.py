"""A head as the rest of the program sees it: NumPy in, NumPy out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from zsmil_core.shared.choices import Aggregator, Method
from zsmil_core.shared.entries import Floats
from zsmil_core.shared.errors import RefusedError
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
    held_out: str | None = None
    """The slide's call when its patient was left out."""
    chosen: str | None = None
    """`suggested` or `random`, if `zsmil suggest` named it."""


@dataclass(frozen=True)
class Figure:
    """A measure from 0 to 1, with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1%} (95% interval {self.low:.1%} to {self.high:.1%})"


@dataclass(frozen=True)
class Estimate:
    """How the head did on whole labelled slides, with one patient left out at a time."""

    by: str
    """`patient`, or `slide` if some had no patient id."""
    accuracy: Figure
    """Balanced."""
    zero_shot: Figure | None
    unlabelled: Figure | None
    """This head with no labels, if that differs from zero-shot: it has attention from text."""
    coverage: float
    least: tuple[float, ...]
    """For each class, the probability under which it is ruled out at that coverage."""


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
    background: tuple[str, ...] = ()
    attends_by_text: bool = False
    negative: str | None = None
    estimate: Estimate | None = None
    unlike_from: float | None = None
    """The `distance` beyond which a slide is unlike any labelled one."""

    @property
    def negative_index(self) -> int | None:
        return self.classes.index(self.negative) if self.negative else None


@dataclass(frozen=True)
class Scores:
    probabilities: Floats
    """[classes], summing to 1."""
    attention: Floats
    """[tiles], summing to 1: each tile's weight in the slide."""
    tile_scores: Floats
    """[tiles, classes]: how far each tile moved each class's logit, for it or against it. Rows sum to 0."""
    heat: Floats
    """[tiles], from 0 to 1: the heatmap's colour."""
    distance: Floats
    """[]: from the nearest labelled slide, or 0 if the head does not keep them."""


class Predictor(Protocol):
    @property
    def info(self) -> HeadInfo: ...

    @property
    def dim(self) -> int:
        """The dimensions of the features that it takes."""

    @property
    def projection(self) -> Floats | None:
        """What took its training features to the text space, so that more like them need no model."""

    @property
    def id(self) -> str:
        """A short digest of the head's weights and provenance."""

    def __call__(self, features: Floats) -> Scores:
        """Several threads may call at once."""


def check_features(features: Floats, dim: int) -> None:
    if features.ndim != 2 or features.shape[1] != dim or not len(features):
        raise RefusedError(f"The head takes features of shape [tiles, {dim}], not {list(features.shape)}.")


@dataclass(frozen=True)
class Result:
    """The call for one entry."""

    slide_id: str
    prediction: str
    probabilities: Mapping[str, float]
    trained_on: bool
    tiles: int
    possible: tuple[str, ...] = ()
    """The classes that cannot be ruled out, the likeliest first. Empty if the head cannot tell."""
    doubts: tuple[str, ...] = ()
    sampled_from: int | None = None
    """How many tiles the slide has, if the call rests on a sample of them."""

    @property
    def needs_review(self) -> bool:
        return bool(self.doubts)
