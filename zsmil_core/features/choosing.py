"""Which embedding and tiling a command works in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypedDict

from zsmil_core.encoders import catalogue
from zsmil_core.encoders.encoder import Encoder
from zsmil_core.features.encoded_supply import EncodedSupply
from zsmil_core.features.file_supply import FileSupply, SourceFiles, unknown_origin
from zsmil_core.features.store import FeatureStore
from zsmil_core.features.supply import FeatureSupply
from zsmil_core.shared.choices import check_range
from zsmil_core.shared.entries import Entry, FeatureFile, Floats
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.provenance import Embedding, Space, Tiling, check_match


class FeatureOptions(TypedDict, total=False):
    encoder: str | None
    weights: str | Path | None
    features_from: str | None
    mpp: float | None
    tile_size: int | None
    max_tiles: int | None
    ray: str | None


@dataclass(frozen=True)
class Needs:
    """What the head or the prototypes ask of the features."""

    head: Space | None = None
    suggested: Embedding | None = None
    """The prototypes' embedding."""
    text_space: bool = False
    projection: Floats | None = None


def choose_supply(
    entries: Sequence[Entry],
    store: FeatureStore,
    options: FeatureOptions,
    needs: Needs,
) -> FeatureSupply:
    """Settle the embedding and tiling.

    A head, or features given as the source, fix both, and an option that contradicts them is refused. Otherwise
    options count first, then the features already stored, then the prototypes' embedding, then defaults.
    """
    check_range("--max-tiles", options.get("max_tiles"), 1)
    if isinstance(entries[0].source, FeatureFile):
        if options.get("max_tiles"):
            raise RefusedError("--max-tiles saves encoding, and the source holds features already. Leave it out.")
        return _of_files(entries, options, needs)
    head = needs.head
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
    embedding, tiling = known[0].embedding if known else needs.suggested, tilings.pop()
    model = _named_model(options, embedding)
    if model or not (embedding and embedding.preprocessing):
        model = model or catalogue.find_encoder(embedding.encoder if embedding else catalogue.DEFAULT)
        embedding = model.embedding
    check_match({"the head": head, "the options": Space(embedding, tiling)})
    return EncodedSupply(store, embedding, tiling, model, options.get("max_tiles"), options.get("ray"))


def _of_files(entries: Sequence[Entry], options: FeatureOptions, needs: Needs) -> FileSupply:
    files, head = SourceFiles(entries, options.get("features_from")), needs.head
    space, model = files.space, _named_model(options, files.space.embedding)
    if space.embedding is None and (wanted := model.embedding if model else head and head.embedding):
        raise unknown_origin(f"they may not be those of {wanted}")
    if space.tiling is None and None not in (options.get("mpp"), options.get("tile_size")):
        files.space = replace(space, tiling=_with_options(Tiling(), options))
    supply = FileSupply(files, model, in_text_space=needs.text_space or bool(model), projection=needs.projection)
    asked = Space(model.embedding if model else None, space.tiling and _with_options(space.tiling, options))
    check_match({str(files.example): supply.space, "the head": head, "the options": asked})
    return supply


def _named_model(options: FeatureOptions, otherwise: Embedding | None) -> Encoder | None:
    name, weights = options.get("encoder"), options.get("weights")
    if not name and not weights:
        return None
    name = name or (otherwise.encoder if otherwise else catalogue.DEFAULT)
    return catalogue.find_encoder(name, weights)


def _with_options(tiling: Tiling, options: FeatureOptions) -> Tiling:
    tile_size, mpp = options.get("tile_size"), options.get("mpp")
    return Tiling(tiling.size_px if tile_size is None else tile_size, tiling.mpp if mpp is None else mpp)
