"""Which embedding and tiling a command works in."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from zsmil_core.encoders.catalogue import find_encoder
from zsmil_core.features.bag_file import read_origin
from zsmil_core.features.store import FeatureStore
from zsmil_core.features.supply import FeatureSupply
from zsmil_core.shared.entries import Entry, FeatureFile
from zsmil_core.shared.errors import RefusedError, SlideError
from zsmil_core.shared.provenance import Embedding, Origin, Tiling


def choose_supply(
    entries: Sequence[Entry],
    store: FeatureStore,
    *,
    encoder: str | None,
    mpp: float | None,
    tile_size: int | None,
    fixed_by_head: tuple[Embedding, Tiling] | None = None,
) -> FeatureSupply:
    """Settle the embedding and tiling.

    A head, or features given as the source, fix both, and an option that contradicts them is refused. Otherwise
    options count first, then the features already stored, and only then the default tiling.
    """
    model = find_encoder(encoder) if encoder else None
    fixed = {fixed_by_head: "the head"} if fixed_by_head else {}
    for entry, origin in _origins([e for e in entries if isinstance(e.source, FeatureFile)], store):
        fixed.setdefault((origin.embedding, origin.tiling), str(entry.source.path))
    stored = [] if fixed else [origin for _, origin in _origins(entries, store)] or store.origins()
    known = list(fixed) or [(origin.embedding, origin.tiling) for origin in stored]

    def settled(option: str, values: set[object]) -> None:
        if len(values) > 1 and not fixed:
            listed = " and ".join(sorted(map(str, values)))
            raise RefusedError(f"{store.folder} holds features of {listed}. Say which is meant with {option}.")

    if not model:
        if not known:
            raise RefusedError("No encoder is named. Give --encoder hf-hub:ID or --encoder local-dir:PATH.")
        settled("--encoder", {embedding for embedding, _ in known})
    if mpp is None or tile_size is None:
        settled("--mpp and --tile-size", {_with_options(tiling, tile_size, mpp) for _, tiling in known})
    embedding = model.embedding if model else known[0][0]
    tiling = _with_options(known[0][1] if known else Tiling(), tile_size, mpp)
    fixed.setdefault((embedding, tiling), "the options")
    if len(fixed) > 1:
        first, second = [f"{name}: {kind[0]}, {kind[1]}" for kind, name in fixed.items()][:2]
        raise RefusedError(
            f"Encoder and tiling must match, but these differ. From {first}. From {second}. "
            "Leave out the option that differs, or encode the slides again."
        )
    return FeatureSupply(store, embedding, tiling, model)


def _with_options(tiling: Tiling, tile_size: int | None, mpp: float | None) -> Tiling:
    return Tiling(tiling.size_px if tile_size is None else tile_size, tiling.mpp if mpp is None else mpp)


def _origins(entries: Sequence[Entry], store: FeatureStore) -> Iterator[tuple[Entry, Origin]]:
    for entry in entries:
        with suppress(SlideError):
            yield entry, read_origin(store.path_of(entry))
