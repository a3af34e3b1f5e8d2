"""From an encoder's name to the encoder."""

from pathlib import Path

from zsmil_core.encoders.encoder import Encoder
from zsmil_core.encoders.open_clip_files import from_folder, from_hub
from zsmil_core.encoders.open_clip_model import OpenClipEncoder
from zsmil_core.shared.errors import RefusedError


def find_encoder(name: str) -> Encoder:
    """Return the encoder that `local-dir:PATH` or `hf-hub:ID` names, downloading it if need be."""
    scheme, _, place = name.partition(":")
    if scheme == "local-dir" and place:
        return OpenClipEncoder(from_folder(Path(place).expanduser().resolve()))
    if scheme == "hf-hub" and place:
        return OpenClipEncoder(from_hub(place))
    raise RefusedError(
        f"--encoder {name} is not known. Give an open_clip model as hf-hub:ID, or its folder as local-dir:PATH."
    )
