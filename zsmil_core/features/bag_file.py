"""The feature file: one slide's bag in HDF5, in the datasets that CLAM and TRIDENT read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import msgspec
import numpy as np

from zsmil_core.shared.entries import Bag, Floats, Ints, Sample
from zsmil_core.shared.errors import RefusedError, SlideError, cause_of
from zsmil_core.shared.files import replacing
from zsmil_core.shared.provenance import Embedding, Origin, Scan, Tiling

FORMAT, VERSION = "zsmil-features", 1


class ForeignFileError(RefusedError):
    """A whole file that another program, or a newer zsmil, wrote. It is neither used nor replaced."""


def open_hdf5(path: str | Path) -> h5py.File:
    """Open a file to read, without HDF5's locks, which fail on many network drives."""
    return h5py.File(path, "r", locking=False)


def lengths_of(features: Floats) -> Floats:
    """Return each row's length. Raises `ValueError` unless all can be scaled to 1."""
    lengths: Floats = np.sqrt(np.vecdot(features, features))
    if not (np.isfinite(lengths).all() and lengths.all()):
        raise ValueError("some of its features are zero or not finite")
    return lengths


def write_bag(path: Path, bag: Bag) -> None:
    origin = bag.origin
    assert isinstance(origin, Origin)
    # Through a file object, a full disk raises OSError. HDF5's own errors bury the cause.
    with replacing(path) as partial, partial.open("w+b") as raw, h5py.File(raw, "w") as file:
        file["features"], file["coords"] = bag.features, bag.coords
        file["coords"].attrs.update(patch_size=origin.tiling.size_px, patch_size_level0=origin.side_level0)
        if bag.sample:
            file["all_coords"], file["even"] = bag.sample.all_coords, bag.sample.even
        file.attrs.update(
            format=FORMAT,
            format_version=VERSION,
            total_tiles=len(bag.sample.all_coords if bag.sample else bag.features),
            slide_fingerprint=origin.scan.fingerprint,
            slide=msgspec.json.encode(origin.scan).decode(),
            embedding=msgspec.json.encode(origin.embedding).decode(),
            tiling=msgspec.json.encode(origin.tiling).decode(),
        )


def read_origin(path: Path) -> Origin:
    """Return what made a feature file, without reading its features. Raises `SlideError` if it is damaged."""
    with _opened(path) as (_, origin):
        return origin


def read_bag(path: str | Path) -> Bag:
    """Return a stored bag. Raises `SlideError` if the file is damaged."""
    with _opened(path) as (file, origin):
        features = np.asarray(file["features"], np.float32)
        lengths_of(features)
        return Bag(features, np.asarray(file["coords"], np.int64), origin, _sample(file) if origin.is_sample else None)


def read_sample(path: Path) -> tuple[Ints, Sample]:
    """Return the positions in a file that holds a sample, without reading its features."""
    with _opened(path) as (file, _):
        return file["coords"][()], _sample(file)


def _sample(file: h5py.File) -> Sample:
    return Sample(file["all_coords"][()], file["even"][()])


@contextmanager
def _opened(path: str | Path) -> Iterator[tuple[h5py.File, Origin]]:
    try:
        with open_hdf5(path) as file:
            attributes = file.attrs
            if attributes.get("format") != FORMAT:
                raise ForeignFileError(f"{path} was not written by zsmil. Move it away, or give another folder.")
            if attributes["format_version"] > VERSION:
                raise ForeignFileError(f"{path} was written by a newer zsmil. Upgrade zsmil to read it.")
            tiles, _ = file["features"].shape
            is_sample = tiles != attributes["total_tiles"]
            if not tiles or (is_sample and "all_coords" not in file) or file["coords"].shape != (tiles, 2):
                raise ValueError("it does not hold all of the slide's tiles")
            origin = Origin(
                msgspec.json.decode(attributes["slide"], type=Scan),
                msgspec.json.decode(attributes["embedding"], type=Embedding),
                msgspec.json.decode(attributes["tiling"], type=Tiling),
                bool(is_sample),
            )
            yield file, origin
    except (OSError, KeyError, ValueError, RuntimeError, msgspec.DecodeError) as error:
        raise SlideError(f"{path} is damaged ({cause_of(error)}). Run again, with the slide as the source.") from error
