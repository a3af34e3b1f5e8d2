"""From an encoder's name to the encoder, and to what is known of it without its files."""

from pathlib import Path

from zsmil_core.encoders import open_clip_files, sources
from zsmil_core.encoders.encoder import Encoder
from zsmil_core.encoders.parts import Parts, find_parts
from zsmil_core.encoders.rows import OPEN_CLIP, ROWS, Row
from zsmil_core.encoders.sources import Folder, Hub, Source
from zsmil_core.encoders.timm_files import find_timm_parts, with_tag
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.names import column_key

DEFAULT = "keep"


def find_encoder(name: str, weights: Path | str | None = None) -> Encoder:
    """Return the encoder of this name. It is downloaded if need be, unless `weights` gives its file or folder."""
    canonical = canonical_name(name)
    if not canonical:
        raise RefusedError(
            f"--encoder {name} is not known. Give one of {', '.join(row.name for row in ROWS)}; "
            "an open_clip model as hf-hub:ID or local-dir:PATH; or timm:NAME."
        )
    given = _existing(Path(weights)) if weights else None
    return Encoder(_parts(canonical, given), given)


def canonical_name(name: str) -> str | None:
    """Return zsmil's name for an encoder, also from another tool's spelling. None if it is not known."""
    if row := row_of(name):
        return row.name
    scheme, place = _split(name)
    if scheme == "local-dir" and place:
        return f"local-dir:{Path(place).expanduser().resolve()}"
    return f"{scheme}:{place}" if scheme in ("hf-hub", "timm") and place else None


def row_of(name: str) -> Row | None:
    scheme, place = _split(name)
    if scheme in ("hf-hub", "timm", ""):
        for row in ROWS:
            spellings = () if scheme else map(column_key, (row.name, *row.aliases))
            if place.lower() == row.hub_id.lower() or column_key(place) in spellings:
                return row
    return None


def has_text(name: str) -> bool:
    row = row_of(name)
    return row.recipe.has_text if row else (canonical_name(name) or "").startswith(("hf-hub:", "local-dir:"))


def hides_projection(name: str) -> bool:
    """Return whether other tools save this encoder's features outside the text space."""
    row = row_of(name)
    return row is not None and row.hides_projection


def is_cached(row: Row) -> bool:
    names = open_clip_files.WEIGHTS if row.recipe.loader == "open_clip" else sources.WEIGHTS
    return Hub(row.name, row.hub_id).cached(*names) is not None


def _parts(name: str, weights: Path | None) -> Parts:
    def source(called: str, hub_id: str) -> Source:
        if weights:
            return Folder(called, weights if weights.is_dir() else weights.parent, weights)
        return Hub(called, hub_id)

    scheme, place = _split(name)
    if row := row_of(name):
        find = open_clip_files.find_open_clip_parts if row.recipe.loader == "open_clip" else find_parts
        return find(source(name, row.hub_id), row.recipe)
    if scheme == "timm":
        model = with_tag(place)
        return find_timm_parts(source(f"timm:{model}", model if "/" in model else f"timm/{model}"), model)
    found = Folder(name, Path(place), weights) if scheme == "local-dir" else source(name, place)
    return open_clip_files.find_open_clip_parts(found, OPEN_CLIP)


def _split(name: str) -> tuple[str, str]:
    """Return the scheme, which is empty for a plain name, and the rest."""
    scheme, colon, place = name.strip().partition(":")
    return (scheme.lower().replace("_", "-"), place.removeprefix("hf-hub:")) if colon else ("", scheme)


def _existing(weights: Path) -> Path:
    path = weights.expanduser()
    if not path.exists():
        raise RefusedError(f"--weights {weights} does not exist. Give the model's folder, or its file of weights.")
    # A file's own link is not followed: in the hub's cache it leads to a blob with no suffix and no neighbours.
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name
