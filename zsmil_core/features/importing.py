"""Features given as the source: zsmil's own files, or another tool's."""

from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import xxhash

from zsmil_core.encoders import catalogue
from zsmil_core.encoders.rows import ROWS
from zsmil_core.features.bag_file import FORMAT, lengths_of, open_hdf5, read_bag, read_origin
from zsmil_core.features.foreign.contents import Contents
from zsmil_core.features.foreign.hdf5 import read_hdf5
from zsmil_core.features.foreign.placing import place
from zsmil_core.shared.entries import Bag, FeatureFile, Floats
from zsmil_core.shared.errors import RefusedError, SlideError, ZsmilError, cause_of
from zsmil_core.shared.provenance import Embedding, Imported, Space

_CLASS_TOKEN_DIMS = {"virchow2": 1280}
"""Some tools keep only the class token."""


class DeclaredEncoder:
    """What `--features-from ENCODER[:unprojected|:projected]` says."""

    def __init__(self, option: str) -> None:
        name, _, suffix = option.rpartition(":")
        self.projected = {"projected": True, "unprojected": False}.get(suffix)
        self.spelling = option if self.projected is None else name
        self.name = catalogue.canonical_name(self.spelling) or self.spelling
        near = get_close_matches(self.name.lower(), [row.name for row in ROWS], 1, cutoff=0.8)
        if not self.name or (near and not catalogue.canonical_name(self.name) and catalogue.has_text(near[0])):
            raise RefusedError(f"--features-from {option} is not known. Is {(near or ['conch'])[0]} meant?")
        # A folder may move, so its model is known by its weights.
        is_folder = self.name.startswith("local-dir:")
        self.fingerprint = catalogue.find_encoder(self.name).embedding.fingerprint if is_folder else None

    def names(self, stated: str) -> bool:
        return stated == self.spelling or catalogue.canonical_name(stated) == self.name


def space_of(source: FeatureFile, declared: DeclaredEncoder | None) -> Space:
    """Return what made a file's features. Raises `SlideError` if it is empty or damaged."""
    with _opened(source, declared) as contents:
        if contents:
            return Space(_embedding(contents, declared, source.path), contents.tiling, contents.shape[-1])
    origin = read_origin(source.path)
    if declared and not origin.embedding.agrees_with(Embedding(declared.name, declared.fingerprint, None, True)):
        raise RefusedError(f"{source.path} was made with {origin.embedding}. Leave out --features-from.")
    return Space(origin.embedding, origin.tiling)


def read_features(source: FeatureFile, declared: DeclaredEncoder | None, projection: Floats | None) -> Bag:
    """Return a file's bag, through `projection` if there is one. Raises `SlideError` if it is empty or damaged."""
    with _opened(source, declared) as contents:
        if contents:
            features = np.ascontiguousarray(contents.features(), np.float32).reshape(contents.shape[-2:])
            fingerprint = f"xxh3:{xxhash.xxh3_128_hexdigest(features.data)}"
            coords, side, bounds, mpp = place(source, contents.positions())
            if coords is not None and len(coords) != len(features):
                raise ValueError(f"it has {len(features):,} tiles but {len(coords):,} positions")
            origin = Imported(fingerprint, side, bounds, mpp)
            if projection is not None and len(projection) != features.shape[1]:
                raise RefusedError(f"{source.path} is not unprojected: that would be {len(projection)} dimensions.")
            return Bag(_unit(features if projection is None else features @ projection), coords, origin)
    return read_bag(source.path)


@contextmanager
def _opened(source: FeatureFile, declared: DeclaredEncoder | None) -> Iterator[Contents | None]:
    """Yield another tool's file, or None for one of ours."""
    path = source.path
    try:
        _check_finished(path)
        if path.is_dir():
            from zsmil_core.features.foreign.lazyslide import read_lazyslide

            yield _checked(read_lazyslide(path, declared.names if declared else None))
        elif path.suffix.lower() == ".pt":
            from zsmil_core.features.foreign.torch_file import read_torch_file

            yield _checked(read_torch_file(source))
        else:
            with open_hdf5(path) as file:
                yield None if file.attrs.get("format") == FORMAT else _checked(read_hdf5(file, source))
    except (ZsmilError, ImportError, MemoryError):
        raise
    except Exception as error:  # on a damaged file, each of these libraries raises whatever the fault happens to cause
        raise SlideError(f"{path} cannot be used: {cause_of(error)}. Extract its features again.") from error


def _check_finished(path: Path) -> None:
    if path.with_name(f"{path.name}.lock").exists():
        raise ValueError("a .lock file marks it as unfinished")
    tensors = path.parent.parent / "pt_files"
    is_clam = path.parent.name == "h5_files" and tensors.is_dir() and any(tensors.glob("*.pt"))
    if is_clam and not (tensors / f"{path.stem}.pt").exists():
        raise ValueError(f"CLAM writes {tensors / path.stem}.pt last, and without it this file may be cut short")


def _checked(contents: Contents) -> Contents:
    if 0 in contents.shape:
        raise ValueError("it has no tiles")
    if len(contents.shape) < 2 or contents.shape[:-2] not in ((), (1,)):
        raise ValueError(f"its features have the shape {list(contents.shape)}, not [tiles, dimensions]")
    return contents


def _embedding(contents: Contents, declared: DeclaredEncoder | None, path: Path) -> Embedding | None:
    known = catalogue.canonical_name(contents.encoder) if contents.encoder else None
    # A tool names a model that it does not know as its user pleases, so an id or a folder may correct the name.
    if (
        declared
        and contents.encoder
        and not declared.names(contents.encoder)
        and (known or ":" not in declared.spelling)
    ):
        raise RefusedError(
            f"{path} says that it was made with {known or contents.encoder}, not {declared.name}. Leave out "
            "--features-from, or, if that is the same model, name it as hf-hub:ID or local-dir:PATH."
        )
    if (name := known or (declared.name if declared else contents.encoder)) is None:
        return None
    if (row := catalogue.row_of(name)) and contents.shape[-1] not in (row.dim, _CLASS_TOKEN_DIMS.get(name)):
        raise RefusedError(f"{path} has {contents.shape[-1]} dimensions, but {name} gives {row.dim}.")
    projected = declared.projected if declared else None
    if projected is False and contents.projects:
        raise RefusedError(f"{contents.tool} has projected the features in {path} already. Leave out :unprojected.")
    if projected is None:
        projected = contents.projects if catalogue.hides_projection(name) else True
    if projected is None:
        raise RefusedError(
            f"{path} does not say whether its features are in the text space of {name}. If CLAM wrote it, they are "
            f"not: give --features-from {name}:unprojected. If they are, give --features-from {name}:projected."
        )
    return Embedding(name, declared.fingerprint if declared else None, None, projected)


def _unit(features: Floats) -> Floats:
    lengths = lengths_of(features)
    if np.abs(lengths - 1).max() > 1e-6:
        features /= lengths[:, None]
    return features
