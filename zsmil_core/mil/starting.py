"""Where a classifier starts: from ready prototypes, from text, or from the labelled bags' means."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from zsmil_core.encoders import catalogue
from zsmil_core.features.file_supply import unknown_origin
from zsmil_core.features.supply import FeatureSupply
from zsmil_core.mil.labelling import classes_taught
from zsmil_core.mil.lesson import Lesson, NothingToGoByError
from zsmil_core.mil.prototypes import Prototypes, embed, make_prototypes
from zsmil_core.mil.task import TEMPLATES
from zsmil_core.shared.entries import Floats
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import Notice, OnEvent
from zsmil_core.shared.files import digest, write_whole
from zsmil_core.shared.provenance import Embedding, Space


def choose_start(lesson: Lesson, supply: FeatureSupply, cache: Path, on_event: OnEvent) -> Prototypes | None:
    """Return prototypes in the features' space, or None if the classes are to start from their means."""
    embedding = supply.space.embedding
    if ready := lesson.ready:
        _check_fit(ready.prototypes, ready.embedding, supply.space)
        if ready.embedding and not embedding:
            text = f"The prototypes are of {ready.embedding}, and the features do not say what made them"
            way_out = "Say with --features-from, adding :unprojected for CONCH features from CLAM"
            on_event(Notice(f"{text}. Outside its text space, the calls are noise. {way_out}.", warning=True))
        return ready.prototypes
    if not lesson.task.has_words:
        return None
    if embedding and catalogue.has_text(embedding.encoder):
        task = lesson.task
        asked = list(task.prompts.values()), task.background_prompts
        prototypes = _remembered(asked, lambda: make_prototypes(task, supply.encoder), supply, cache)
        _check_fit(prototypes, embedding, supply.space)
        return prototypes
    if not embedding and lesson.task_was_given:
        raise unknown_origin("text prompts cannot be trusted on them", " Or leave out the task, to learn from labels.")
    why = f"zsmil has no text tower for {embedding.encoder}" if embedding else "The features' encoder is not known"
    taught = {name for entry in lesson.labelled for name in classes_taught(entry)}
    if missing := [name for name in lesson.task.classes if name not in taught]:
        raise NothingToGoByError(
            f"{why}, so there is no zero-shot, and each class needs a label: {', '.join(missing)} has none to learn "
            "from. Label slides and leave out --method zero-shot, or use a vision-language encoder."
        )
    on_event(Notice(f"{why}, so the prompts are not used: the classes are learnt from the labelled tiles alone."))
    return None


def phrase_vector(text: str, supply: FeatureSupply, cache: Path) -> Floats:
    """Return a phrase's unit vector in the features' space."""
    if (embedding := supply.space.embedding) is None:
        raise unknown_origin("a phrase cannot be matched to them", " Or search with --like.")
    if not catalogue.has_text(embedding.encoder):
        raise RefusedError(f"zsmil has no text tower for {embedding.encoder}. Search with --like SLIDE:X,Y.")
    prompts = [template.replace("{}", text) for template in TEMPLATES]
    phrase = _remembered(prompts, lambda: Prototypes(embed([prompts], supply.encoder), 1), supply, cache)
    return phrase.vectors.ravel()


def _remembered(prompts: object, make: Callable[[], Prototypes], supply: FeatureSupply, folder: Path) -> Prototypes:
    """Call `make`, which loads the text tower, only if these prompts have not met this model before."""
    model = (supply.space.embedding and supply.space.embedding.fingerprint) or supply.encoder.embedding.fingerprint
    path = folder / f"{digest((prompts, model))}.safetensors"
    with suppress(OSError, KeyError, SafetensorError):
        stored = load_file(path)
        return Prototypes(stored["vectors"], float(stored["logit_scale"][0]), stored.get("background"))
    made = make()
    arrays = {"vectors": made.vectors, "logit_scale": np.array([made.logit_scale], float)}
    write_whole(path, save(arrays if made.background is None else arrays | {"background": made.background}))
    return made


def _check_fit(prototypes: Prototypes, embedding: Embedding | None, features: Space) -> None:
    theirs = Space(embedding, None, prototypes.vectors.shape[1])
    if not theirs.agrees_with(features):
        raise RefusedError(
            f"The prototypes ({theirs}) do not fit the features ({features}). Make both with one encoder."
        )
