"""Each class's prototype: the normalised mean of its prompts' normalised embeddings."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from zsmil_core.encoders.encoder import Encoder
from zsmil_core.mil.task import Task
from zsmil_core.shared.entries import Floats
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.files import digest

PAPERS_LOGIT_SCALE = 56.35


@dataclass(frozen=True)
class Prototypes:
    """Unit `vectors` [classes, dim], the 1/τ that turns a cosine into a logit, and unit `background` [kinds, dim]."""

    vectors: Floats
    logit_scale: float
    background: Floats | None = None

    @property
    def background_or_empty(self) -> Floats:
        return self.vectors[:0] if self.background is None else self.background

    @property
    def id(self) -> str:
        return digest((self.vectors.tobytes(), self.logit_scale, self.background_or_empty.tobytes()))


def make_prototypes(task: Task, encoder: Encoder) -> Prototypes:
    vectors = embed(task.prompts.values(), encoder)
    if not np.isfinite(vectors).all() or len(np.unique(vectors, axis=0)) < len(vectors):
        raise RefusedError(
            f"{encoder.embedding.encoder} cannot tell the classes' prompts apart. "
            "Describe the classes in other words, and check that the model's tokenizer files are with it."
        )
    background = task.background_prompts
    return Prototypes(vectors, encoder.logit_scale(), embed(background, encoder) if background else None)


def embed(ensembles: Iterable[Sequence[str]], encoder: Encoder) -> Floats:
    """Return one unit vector for each ensemble of prompts."""
    return np.stack([unit(unit(encoder.encode_text(texts)).mean(0)) for texts in ensembles])


def mean_prototypes(bags: Sequence[Callable[[], Floats]], targets: Sequence[int]) -> Prototypes:
    """Return each class's mean bag, for classes that no words describe."""
    means, classes = unit(np.stack([bag().mean(0) for bag in bags])), np.array(targets)
    return Prototypes(
        unit(np.stack([means[classes == c].mean(0) for c in range(classes.max() + 1)])), PAPERS_LOGIT_SCALE
    )


def unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return scaled
