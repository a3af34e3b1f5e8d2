"""What an exported head says of itself. Every value is JSON."""

from collections.abc import Mapping
from dataclasses import fields

import msgspec

from zsmil_core.mil.uncertainty import CLOSE, COLD, NEARLY
from zsmil_core.shared.prediction import HeadInfo, Predictor, Scores

FORMAT, VERSION = "zsmil-head", 1
INPUT, OUTPUTS = "features", [field.name for field in fields(Scores)]


def metadata_of(head: Predictor) -> dict[str, str]:
    values = {"format": FORMAT, "format_version": VERSION, "head": head.id, **msgspec.to_builtins(head.info)}
    values["abstention"] = {"nearly": NEARLY, "close": CLOSE, "cold": COLD}
    values["projection"] = None if head.projection is None else head.projection.astype("<f4").tobytes()
    return {key: msgspec.json.encode(value).decode() for key, value in values.items()}


def read_metadata(metadata: Mapping[str, str]) -> tuple[HeadInfo, str, bytes | None]:
    """Return the head's provenance, id and projection. Raises `ValueError` if this version cannot read it."""
    if metadata.get("format") != f'"{FORMAT}"':
        raise ValueError("zsmil did not export it")
    if int(metadata["format_version"]) > VERSION:
        raise ValueError("a newer zsmil exported it; upgrade zsmil")
    own = {f.name: msgspec.json.decode(metadata[f.name]) for f in fields(HeadInfo) if f.name in metadata}
    projection: bytes | None = msgspec.json.decode(metadata["projection"], type=bytes | None)
    return msgspec.convert(own, HeadInfo), msgspec.json.decode(metadata["head"], type=str), projection
