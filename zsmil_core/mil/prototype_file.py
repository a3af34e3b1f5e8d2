"""Prototypes as an `.npz` file, for use where the model is not."""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from zsmil_core.encoders.catalogue import canonical_name
from zsmil_core.mil.prototypes import PAPERS_LOGIT_SCALE, Prototypes, unit
from zsmil_core.mil.task import Task
from zsmil_core.shared.entries import Floats
from zsmil_core.shared.errors import RefusedError, cause_of
from zsmil_core.shared.provenance import Embedding

VERSION = 1


@dataclass(frozen=True)
class PrototypeFile:
    task: Task
    prototypes: Prototypes
    embedding: Embedding | None
    projection: Floats | None = None
    """For an encoder whose features other tools save outside the text space."""

    def to_bytes(self) -> bytes:
        arrays: dict[str, Any] = {
            "format_version": VERSION,
            "prototypes": self.prototypes.vectors,
            "classes": list(self.task.classes),
            "background": self.prototypes.background,
            "logit_scale": self.prototypes.logit_scale,
            "embedding": msgspec.json.encode(self.embedding).decode(),
            "task": msgspec.json.encode(self.task).decode(),
            "projection": self.projection,
        }
        content = io.BytesIO()
        np.savez(content, **{name: value for name, value in arrays.items() if value is not None})
        return content.getvalue()


def read_prototypes(path: Path) -> PrototypeFile:
    try:
        with zipfile.ZipFile(path), np.load(path, allow_pickle=False) as file:
            return _parse(file, path)
    except (OSError, KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile, msgspec.DecodeError) as error:
        cause = "it holds Python objects" if "allow_pickle" in str(error) else cause_of(error)
        raise RefusedError(
            f"{path} cannot be read as prototypes ({cause}). It needs the arrays `prototypes` [classes, dim] and "
            "`classes`, of strings. `zsmil prototypes` makes one."
        ) from error


def _parse(file: Any, path: Path) -> PrototypeFile:
    if file.get("format_version", VERSION) > VERSION:
        raise RefusedError(f"{path} was written by a newer zsmil. Upgrade zsmil to read it.")
    classes, vectors = [name.strip() for name in file["classes"].astype(str).tolist()], _rows(file["prototypes"])
    background = _rows(np.atleast_2d(file["background"])) if np.size(file.get("background", ())) else None
    scale = float(np.asarray(file.get("logit_scale", PAPERS_LOGIT_SCALE)).item())
    if not len(classes) == len(set(classes)) == len(vectors) == len(np.unique(vectors, axis=0)):
        raise ValueError(f"it has {len(classes)} classes and {len(vectors)} prototypes, or two of them are the same")
    if background is not None and background.shape[1] != vectors.shape[1]:
        raise ValueError("`background` has other dimensions than `prototypes`")
    if not 0 < scale < 1e4:
        raise ValueError(f"`logit_scale` is {scale:g}, where 1/τ, such as 56.35, is expected")
    task = msgspec.json.decode(file["task"].item(), type=Task) if "task" in file else None
    if task is None or list(task.classes) != classes:
        task = Task(dict.fromkeys(classes, ()))
    projection = file["projection"].astype(np.float32) if "projection" in file else None
    embedding = _embedding(file["embedding"].astype(str).item()) if "embedding" in file else None
    return PrototypeFile(task, Prototypes(vectors, scale, background), embedding, projection)


def _rows(array: Any) -> Floats:
    vectors = array.astype(np.float32)
    if vectors.ndim != 2 or not (np.isfinite(vectors).all() and vectors.any(1).all()):
        raise ValueError("each prototype must be a row of finite numbers, not all zero")
    return unit(vectors)


def _embedding(text: str) -> Embedding:
    """Take zsmil's own JSON, or an encoder's name."""
    if text.startswith("{"):
        return msgspec.json.decode(text, type=Embedding)
    return Embedding(canonical_name(text) or text, None, None)
