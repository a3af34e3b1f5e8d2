"""Which embedding and tiling a command works in."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

from zsmil_core.encoders import catalogue
from zsmil_core.encoders.encoder import Encoder
from zsmil_core.features.encoded_supply import EncodedSupply
from zsmil_core.features.importing import Declared, space_of
from zsmil_core.features.store import FeatureStore
from zsmil_core.features.supply import FeatureSupply, FileSupply
from zsmil_core.shared.choices import check_range
from zsmil_core.shared.entries import Entry, FeatureFile
from zsmil_core.shared.errors import RefusedError, SlideError
from zsmil_core.shared.events import some_of
from zsmil_core.shared.provenance import Embedding, Space, Tiling


class FeatureOptions(TypedDict, total=False):
    encoder: str | None
    weights: str | Path | None
    features_from: str | None
    mpp: float | None
    tile_size: int | None
    max_tiles: int | None
    ray: str | None


def choose_supply(
    entries: Sequence[Entry],
    store: FeatureStore,
    options: FeatureOptions,
    *,
    head: Space | None = None,
    suggested: Embedding | None = None,
) -> FeatureSupply:
    """Settle the embedding and tiling.

    A head, or features given as the source, fix both, and an option that contradicts them is refused. Otherwise
    options count first, then the features already stored, then the prototypes' `suggested` embedding, then defaults.
    """
    check_range("--max-tiles", options.get("max_tiles"), 1)
    if isinstance(entries[0].source, FeatureFile):
        if options.get("max_tiles"):
            raise RefusedError("--max-tiles saves encoding, and the source holds features already. Leave it out.")
        return _of_files(entries, options, head)
    if options.get("features_from"):
        raise RefusedError("--features-from is for a folder of features. For slides, give --encoder.")
    if head and not head.embedding:
        raise RefusedError(
            "The head was trained on features of unknown origin, so slides cannot be encoded for it. Give features "
            "made in the same way, or train again with --features-from."
        )
    if head and not head.tiling and None in (options.get("mpp"), options.get("tile_size")):
        raise RefusedError("The head's features did not state their tiling. Give it with --mpp and --tile-size.")
    stored = [] if head else list(filter(None, (store.origin(entry.id) for entry in entries))) or store.origins()
    known = [head] if head else [Space(origin.embedding, origin.tiling) for origin in stored]

    def settled(option: str, values: set[object]) -> None:
        if len(values) > 1:
            listed = " and ".join(sorted(map(str, values)))
            raise RefusedError(f"{store.folder} holds features of {listed}. Say which is meant with {option}.")

    if not options.get("encoder"):
        settled("--encoder", {space.embedding for space in known})
    tilings = {_with_options(space.tiling or Tiling(), options) for space in known or [Space(None, None)]}
    settled("--mpp and --tile-size", set(tilings))
    embedding, tiling = known[0].embedding if known else suggested, tilings.pop()
    model = _named_model(options, embedding)
    if model or not (embedding and embedding.preprocessing):
        model = model or catalogue.find_encoder(embedding.encoder if embedding else catalogue.DEFAULT)
        embedding = model.embedding
    _check_match({"the head": head, "the options": Space(embedding, tiling)})
    return EncodedSupply(store, embedding, tiling, model, options.get("max_tiles"), options.get("ray"))


def _of_files(entries: Sequence[Entry], options: FeatureOptions, head: Space | None) -> FileSupply:
    declared = Declared(name) if (name := options.get("features_from")) else None
    spaces, faults = dict[Space, Path](), {}
    for entry in entries:
        assert isinstance(entry.source, FeatureFile)
        try:
            space = space_of(entry.source, declared)
        except SlideError as error:
            faults[entry.id] = str(error)
            continue
        spaces.setdefault(space, entry.source.path)
    if not spaces:
        raise RefusedError(f"No feature file can be used. {some_of(list(faults.values()), 2)}")
    kinds = {space.embedding: f"From {path}: {space}." for space, path in spaces.items()}
    if len(kinds) > 1:
        raise RefusedError(f"Encoders must match, but differ. {' '.join(list(kinds.values())[:2])} Keep one kind.")
    _check_match({str(path): space for space, path in spaces.items()})
    space, path = max(spaces.items(), key=lambda item: (item[0].tiling is not None, item[0].dim is not None))
    model = _named_model(options, space.embedding)
    if space.embedding is None and (model or (head and head.embedding)):
        wanted = model.embedding if model else head and head.embedding
        raise unknown_origin(f"they may not be those of {wanted}")
    if space.tiling is None and None not in (options.get("mpp"), options.get("tile_size")):
        space = replace(space, tiling=_with_options(Tiling(), options))
    asked = Space(model.embedding if model else None, space.tiling and _with_options(space.tiling, options))
    supply = FileSupply(space, model, declared, faults)
    _check_match({str(path): supply.space, "the head": head, "the options": asked})
    return supply


def unknown_origin(consequence: str, other_way: str = "") -> RefusedError:
    return RefusedError(
        f"The features do not say which encoder made them, so {consequence}; a matching dimension proves nothing. "
        f"Name it with --features-from ENCODER, adding :unprojected for CONCH features from CLAM.{other_way}"
    )


def _named_model(options: FeatureOptions, otherwise: Embedding | None) -> Encoder | None:
    name, weights = options.get("encoder"), options.get("weights")
    if not name and not weights:
        return None
    name = name or (otherwise.encoder if otherwise else catalogue.DEFAULT)
    return catalogue.find_encoder(name, weights)


def _check_match(spaces: dict[str, Space | None]) -> None:
    known = [(name, space) for name, space in spaces.items() if space]
    for number, (name, space) in enumerate(known):
        for other_name, other in known[:number]:
            if not space.agrees_with(other):
                raise RefusedError(
                    f"Encoder, tiling and dimensions must match, but these differ. From {other_name}: {other}. "
                    f"From {name}: {space}. Leave out what differs, or encode the slides again."
                )


def _with_options(tiling: Tiling, options: FeatureOptions) -> Tiling:
    tile_size, mpp = options.get("tile_size"), options.get("mpp")
    return Tiling(tiling.size_px if tile_size is None else tile_size, tiling.mpp if mpp is None else mpp)
