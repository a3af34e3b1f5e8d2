"""Each class's prototype: the normalised mean of its prompts' normalised embeddings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from zsmil_core.encoders.encoder import Encoder
from zsmil_core.shared.entries import Floats
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.files import digest, write_whole
from zsmil_core.shared.provenance import Embedding

PAPERS_LOGIT_SCALE = 56.35


@dataclass(frozen=True)
class Prototypes:
    """Unit `vectors` [classes, dim], and the 1/τ that turns a cosine into a logit."""

    vectors: Floats
    logit_scale: float


def make_prototypes(prompts: Mapping[str, Sequence[str]], encoder: Encoder) -> Prototypes:
    vectors = np.stack([_unit(_unit(encoder.encode_text(texts)).mean(0)) for texts in prompts.values()])
    if not np.isfinite(vectors).all() or len(np.unique(vectors, axis=0)) < len(vectors):
        raise RefusedError(
            f"{encoder.embedding.encoder} cannot tell the classes' prompts apart. "
            "Describe the classes in other words, and check that the model's tokenizer files are with it."
        )
    return Prototypes(vectors, encoder.logit_scale())


def mean_prototypes(bags: Sequence[Callable[[], Floats]], targets: Sequence[int]) -> Prototypes:
    """Return each class's mean bag, for classes that no words describe."""
    means, classes = _unit(np.stack([_unit(bag()).mean(0) for bag in bags])), np.array(targets)
    return Prototypes(
        _unit(np.stack([means[classes == c].mean(0) for c in range(classes.max() + 1)])), PAPERS_LOGIT_SCALE
    )


def cached_prototypes(
    prompts: Mapping[str, Sequence[str]], embedding: Embedding, encoder: Callable[[], Encoder], folder: Path
) -> Prototypes:
    """Return the prototypes, calling `encoder` only if these prompts have not met this model before."""
    path = folder / f"{digest((list(prompts.values()), embedding.fingerprint))}.safetensors"
    if not path.exists():
        made = make_prototypes(prompts, encoder())
        write_whole(path, save({"vectors": made.vectors, "logit_scale": np.array([made.logit_scale])}))
    stored = load_file(path)
    return Prototypes(stored["vectors"], float(stored["logit_scale"][0]))


def _unit(vectors: Floats) -> Floats:
    unit: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return unit
