"""Which of a folder's files hold a slide's tile features."""

from collections.abc import Sequence
from pathlib import Path

from zsmil_core.features.foreign.hdf5 import kind_of
from zsmil_core.shared.entries import Entry, FeatureFile, Location
from zsmil_core.slides.formats import HDF5, slide_id


def is_store(path: Location) -> bool:
    return path.suffix.lower() == ".zarr"


def feature_entries(files: Sequence[Path]) -> tuple[list[Entry], list[Path]]:
    """Return an entry for each bag, and the HDF5 files that hold neither features nor tile positions."""
    files = [file for file in files if not file.parent.name.startswith("slide_features_")]
    kinds = {file: kind_of(file) for file in files if file.suffix.lower() in HDF5}
    patches = {file.stem.removesuffix("_patches"): file for file, kind in kinds.items() if kind == "patches"}
    bags = [file for file, kind in kinds.items() if kind == "bag"]
    # CLAM saves each bag twice, side by side or in h5_files/ and pt_files/. Only the HDF5 file has positions.
    doubled = {(_run_of(file), file.stem) for file in bags}
    bags += [f for f in files if is_store(f) or (f.suffix.lower() == ".pt" and (_run_of(f), f.stem) not in doubled)]
    entries = [
        Entry(slide_id(bag.stem) or bag.stem, FeatureFile(bag, patches=_beside(bag) or patches.get(bag.stem)))
        for bag in bags
    ]
    return entries, [file for file, kind in kinds.items() if kind == "other"]


def _run_of(file: Path) -> Path:
    return file.parent.parent if file.parent.name in ("h5_files", "pt_files") else file.parent


def _beside(bag: Path) -> Path | None:
    folder = bag.absolute().parent.parent / "patches"
    files = folder / f"{bag.stem}_patches.h5", folder / f"{bag.stem}.h5"
    return next((file for file in files if file.is_file() and kind_of(file) == "patches"), None)
