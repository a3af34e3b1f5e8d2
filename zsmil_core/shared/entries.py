"""Slides, what the user knows of them, and their features."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from zsmil_core.shared.events import Notice
from zsmil_core.shared.provenance import Origin

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Pixels = NDArray[np.uint8]


@dataclass(frozen=True)
class Slide:
    """A slide file, or a folder of DICOM files, with what the user says of its pixel size."""

    path: Path
    mpp: float | None = None
    """Overrides the file's own pixel size."""
    fallback_mpp: float | None = None
    """Used when the file states none, or an impossible one."""


@dataclass(frozen=True)
class FeatureFile:
    """Features that stand in for a slide which is not at hand."""

    path: Path


@dataclass(frozen=True)
class Entry:
    """What the user calls an image."""

    id: str
    source: Slide | FeatureFile
    label: str | None = None
    patient: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Cohort:
    """The entries of one source, with what was noticed while reading it."""

    entries: tuple[Entry, ...]
    default_out: Path
    notices: tuple[Notice, ...] = ()


@dataclass(frozen=True)
class Bag:
    """One slide's tiles: unit-length `features` [tiles, dim] and level-0 top-left `coords` [tiles, 2] as x, y."""

    features: Floats
    coords: Ints
    origin: Origin


@dataclass(frozen=True)
class Failure:
    """An entry that got no result, and why."""

    slide_id: str
    reason: str
