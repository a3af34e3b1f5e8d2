"""All that a model is built from, gathered without PyTorch."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from zsmil_core.encoders.rows import Recipe
from zsmil_core.encoders.sources import WEIGHTS, Source
from zsmil_core.shared.entries import Slide
from zsmil_core.shared.errors import RefusedError, cause_of
from zsmil_core.shared.files import digest, fingerprint
from zsmil_core.slides.identity import Fingerprints

_REMEMBERED_FROM_BYTES = 50_000_000


@dataclass(frozen=True)
class Parts:
    source: Source
    recipe: Recipe
    weights: Path
    architecture: Mapping[str, Any]
    """What the model's own configuration says of it."""

    def tokenizer_folder(self) -> Path:
        return self.source.tokenizer(self.weights, self.recipe.vocabulary)

    def fingerprint(self) -> str:
        """The architecture counts too: the same weights under another activation are another model."""
        return f"xxh3:{digest((_fingerprint(self.weights), msgspec.json.encode(self.architecture, order='sorted')))}"


def find_parts(source: Source, recipe: Recipe) -> Parts:
    architecture = read_config(source, recipe.config, dict[str, Any]) if recipe.config else {}
    return Parts(source, recipe, source.weights(WEIGHTS, recipe.vocabulary), architecture)


def read_config(source: Source, file: str, kind: Any) -> Any:
    path = source.file(file)
    with loading(source, path):
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=kind)


@contextmanager
def loading(source: Source, file: Path) -> Iterator[None]:
    try:
        yield
    except RefusedError:
        raise
    except Exception as error:  # open_clip, timm and transformers share no base class
        raise RefusedError(
            f"{source.name} cannot be loaded from {file}: {cause_of(error).rstrip('.')}. "
            "Check that this file and those beside it are whole, and belong to that model."
        ) from error


def _fingerprint(weights: Path) -> str:
    from huggingface_hub import cached_assets_path

    if weights.stat().st_size >= _REMEMBERED_FROM_BYTES:
        with suppress(OSError, ValueError):  # a shared cache may be read-only
            return Fingerprints(cached_assets_path("zsmil", subfolder="fingerprints")).of(Slide(weights))
    return fingerprint([weights])
