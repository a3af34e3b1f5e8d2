"""Slides, what the user knows of them, and their features."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from zsmil_core.shared.events import Notice
from zsmil_core.shared.provenance import Imported, Origin
from zsmil_core.shared.view import View

if TYPE_CHECKING:
    from shapely.geometry.base import BaseGeometry
    from upath import UPath

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Pixels = NDArray[np.uint8]
Location: TypeAlias = "Path | UPath"
"""On a disk, or in object storage."""


@dataclass(frozen=True)
class Slide:
    """A slide file, or a folder of DICOM files, with what the user says of its pixel size."""

    path: Location
    mpp: float | tuple[float, float] | None = None
    """Overrides the file's own pixel size: one for both axes, or in x and y."""
    fallback_mpp: float | None = None
    """Used when the file states none, or an impossible one."""
    series: int | None = None
    """Which of its images, if it has several."""


@dataclass(frozen=True)
class FeatureFile:
    """Features that stand in for a slide. The pixel sizes are as for a `Slide`."""

    path: Path
    mpp: float | None = None
    fallback_mpp: float | None = None
    slide: Path | None = None
    """The slide that they were made from, if it is at hand."""
    patches: Path | None = None
    """CLAM's file of this slide's tile positions, which alone states their size."""


Role = Literal["label", "background", "ignore", "restrict", "unused"]


@dataclass(frozen=True)
class Region:
    """An annotation, in the coordinates of its entry's view."""

    names: tuple[str, ...]
    """The parts of its class: `Tumor: Positive` has two, and an unclassified annotation none."""
    shape: "BaseGeometry | None"
    """Its area, or None if it has none that can be used."""
    role: Role = "unused"
    label: str | None = None
    why_unused: str = ""


@dataclass(frozen=True)
class Entry:
    """What the user calls an image. Several may share a slide."""

    id: str
    source: Slide | FeatureFile
    label: str | None = None
    patient: str | None = None
    site: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    name: str | None = None
    """Its name in a QuPath project."""
    alias: str | None = None
    """One more name that it answers to."""
    view: View = field(default_factory=View)
    regions: tuple[Region, ...] | None = None
    """None until they are read, from an export or from the source."""
    fault: str | None = None
    """Why it cannot be used, if that is known before the slide is opened."""
    inherited: bool = False
    """Whether its label is its patient's, not its own."""

    @property
    def title(self) -> str:
        """What messages call it."""
        return self.name or self.id


@dataclass(frozen=True)
class Cohort:
    """The entries of one source, with what was noticed while reading it."""

    entries: tuple[Entry, ...]
    default_out: Path
    notices: tuple[Notice, ...] = ()
    read_regions: Callable[[Entry], tuple[Region, ...]] = lambda entry: entry.regions or ()
    """Returns an entry's annotations, with those that the source itself keeps. Raises `SlideError`."""


@dataclass(frozen=True)
class Sample:
    """What a bag that holds only some of its slide's tiles knows of the rest."""

    all_coords: Ints
    even: Ints
    """The bag's rows that cover the tissue evenly. Its other rows are there for the outlines."""


@dataclass(frozen=True)
class Bag:
    """One slide's tiles: unit-length `features` [tiles, dim] and level-0 top-left `coords` [tiles, 2] as x, y."""

    features: Floats
    coords: Ints | None
    """None for another tool's file that gives no positions in pixels."""
    origin: Origin | Imported
    sample: Sample | None = None

    def rows(self, rows: Ints) -> Floats:
        """Return the features of distinct rows in order, with no copy if they are all."""
        return self.features if len(rows) == len(self.features) else self.features[rows]


@dataclass(frozen=True)
class Failure:
    """An entry that got no result, and why."""

    slide_id: str
    reason: str
